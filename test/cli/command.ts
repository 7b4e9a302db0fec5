import { spawn } from 'node:child_process';
import { copyFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';

const { resolve } = createRequire(import.meta.url);

export function withSample(folder: string, name: 'penguins.csv' | 'diamonds.csv') {
  copyFileSync(resolve(`@observablehq/sample-datasets/${name}`), join(folder, name));
  return folder;
}

/** Starts the built command. `line` is split at spaces. */
export function launch(cwd: string, line: string, { nodeArgs = [], env = {} } = {}) {
  const args = [...nodeArgs, resolve('#dist/src/cli/main.js'), ...line.split(' ')];
  const child = spawn(process.execPath, args, { cwd, env: { ...process.env, ...env } });
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
  const done = new Promise<{ code: number; stdout: string; stderr: string }>((settle) => {
    child.on('close', (code) => settle({ code, ...output }));
  });
  const said = (pattern: RegExp) =>
    new Promise<RegExpExecArray>((found, fail) => {
      const look = () => pattern.test(output.stderr) && found(pattern.exec(output.stderr));
      child.stderr.on('data', look);
      done.then(({ stderr }) => fail(new Error(`The command ended without saying ${pattern}:\n${stderr}`)));
      look();
    });
  return { child, done, said };
}

export const shardfit = (cwd: string, line: string) => launch(cwd, line).done;

/** The result of a command that must succeed. */
export async function resultOf(cwd: string, line: string) {
  const { code, stdout, stderr } = await shardfit(cwd, `${line} --json`);
  if (code !== 0) throw new Error(`shardfit ${line} ended with ${code}:\n${stderr}`);
  return JSON.parse(stdout);
}
