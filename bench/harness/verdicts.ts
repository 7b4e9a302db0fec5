import { printTable } from './markdown.ts';

export type Verdict = readonly [target: string, measured: string, isMet: boolean];

/** Prints how figures stand against their targets. One that is missed fails the command. */
export function printVerdicts(title: string, verdicts: readonly Verdict[]): void {
  if (verdicts.length === 0) return;
  printTable(
    title,
    ['Target', 'Measured', 'Met'],
    verdicts.map(([target, measured, isMet]) => [target, measured, isMet ? 'yes' : '**no**']),
  );
  if (verdicts.some(([, , isMet]) => !isMet)) process.exitCode = 1;
}
