/** Results go to stdout. Progress and warnings go to stderr. */

import { fstatSync, writeFileSync } from 'node:fs';
import { relative } from 'node:path';
import { isRemote, writeFailure } from '../storage/index.ts';
import type { Scores } from '../summary/events.ts';
import { figure, scalarScores } from '../summary/wording.ts';
import { printable } from './failure.ts';

export interface OutputFlags {
  readonly json?: boolean;
  readonly quiet?: boolean;
}

const NAMES_LISTED = 12;

/** Pass `{}` for a notice that --quiet must not silence. */
export function say({ quiet }: OutputFlags, ...lines: string[]): void {
  if (!quiet) console.error(lines.map(printable).join('\n'));
}

export function asJson(result: object): string {
  return JSON.stringify(result, (_, value) => (typeof value === 'bigint' ? String(value) : value), 2);
}

export function printResult({ json }: OutputFlags, result: object, lines: readonly string[]): void {
  print(json ? asJson(result) : lines.map(printable).join('\n'));
}

export function print(text: string): void {
  const { fd } = process.stdout;
  try {
    // For a file, Node's stream makes one write call and ignores a short write.
    if (fstatSync(fd).isFile()) writeFileSync(fd, `${text}\n`);
    else process.stdout.write(`${text}\n`);
  } catch (error) {
    throw writeFailure('The standard output', error);
  }
}

/** Lines of aligned columns. The first `textColumns` are left-aligned, and the others right-aligned. */
export function aligned(rows: readonly (readonly string[])[], textColumns = 1): string[] {
  const cells = rows.map((row) => row.map(printable));
  const widths = cells[0].map((_, column) => cells.reduce((most, row) => Math.max(most, row[column].length), 0));
  const pad = (cell: string, column: number): string =>
    column < textColumns ? cell.padEnd(widths[column]) : cell.padStart(widths[column]);
  return cells.map((row) => row.map(pad).join('  ').trimEnd());
}

/** A row for each score of the model, beside the baseline's. */
export function scoreTable(scores: Scores, baseline: Scores): string[] {
  const trivial = new Map(scalarScores(baseline).map(([name, value]) => [name, figure(value)]));
  const rows = scalarScores(scores).map(([name, value]) => [`  ${name}`, figure(value), trivial.get(name) ?? '']);
  return aligned([['', 'model', 'baseline'], ...rows]);
}

export function shortPath(path: string): string {
  if (isRemote(path)) return path;
  return [relative('.', path) || '.', path].sort((a, b) => a.length - b.length)[0];
}

export function listed(names: readonly unknown[]): string {
  const more = names.length - NAMES_LISTED;
  return names.slice(0, NAMES_LISTED).join(', ') + (more > 0 ? ` and ${more} more` : '');
}
