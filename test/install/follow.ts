/**
 * Follows a page of the manual as its reader would. A block marked `file=NAME` is saved, an `sh` block is run, and a
 * `text` block is what the command before it prints. A block marked `sh background` runs in a second terminal.
 */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, vi } from 'vitest';
import { freePort } from '../ports.ts';

const PORTS = ['8080', '7077'];
const SCORE = /\b(?:accuracy|auc|hitRatio|ndcg|mae) +(\d+\.\d+)/g;

/** Times and last digits vary, and so the width of columns. */
const wordsOf = (line) =>
  line
    .replace(/-?\d[\d,]*(\.\d+)?(e-\d+)?( m?s\b)?/g, '#')
    .replace(/\s+/g, ' ')
    .trim();

/** Each line that the page shows must be printed, in that order and with about its scores. "…" stands for lines left out. */
function expectShown(printed: string, shown: string) {
  const scoresOf = (line) => [...line.matchAll(SCORE)].map(([, score]) => Number(score));
  const isNear = (scores, wanted) => wanted.every((score, index) => Math.abs(scores[index] / score - 1) < 0.1);
  let rest = printed.split('\n');
  for (const line of shown.split('\n').filter((each) => !['', '…'].includes(each))) {
    const found = rest.findIndex((each) => wordsOf(each) === wordsOf(line) && isNear(scoresOf(each), scoresOf(line)));
    expect(found, `This line is missing:\n${line}\nThe command printed:\n${printed}`).not.toBe(-1);
    rest = rest.slice(found + 1);
  }
}

/** Returns what each command printed. */
export async function follow(page: string, cwd: string, env) {
  let text = readFileSync(page, 'utf8');
  for (const port of PORTS) text = text.replaceAll(port, String(await freePort()));
  const commands = [];
  try {
    for (const [, language, mark, code] of text.matchAll(/^```(\w+) ?(.*?)\n(.*?)^```$/gms)) {
      if (mark.startsWith('file=')) writeFileSync(join(cwd, mark.slice('file='.length)), code);
      else if (language === 'sh') {
        const child = spawn('bash', ['-ec', code], { cwd, env, detached: true, stdio: ['ignore', 'pipe', 'pipe'] });
        const command = { child, printed: '', timeout: mark === 'background' ? 60_000 : 1 };
        commands.push(command);
        for (const stream of [child.stdout, child.stderr]) {
          stream.setEncoding('utf8').on('data', (more) => (command.printed += more));
        }
        if (mark !== 'background') expect((await once(child, 'close'))[0], `${code}\n${command.printed}`).toBe(0);
      } else if (language === 'text') {
        const command = commands.at(-1);
        await vi.waitFor(() => expectShown(command.printed, code), { timeout: command.timeout });
      }
    }
  } finally {
    for (const { child } of commands) if (child.exitCode === null) process.kill(-child.pid, 'SIGKILL');
  }
  return commands.map(({ printed }) => printed);
}
