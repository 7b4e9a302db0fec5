/** The run as JSON Lines: every event but the steps, for programs to read. */
import { appendFileSync, existsSync, readFileSync, truncateSync } from 'node:fs';
import type { FitEvent } from './events.ts';
import type { TargetReached } from './target.ts';

const VERSION = 1;

type Happening = Exclude<FitEvent, { kind: 'steps' }> | ({ readonly kind: 'target' } & TargetReached);

/** What a resumed run takes over from its log. */
export interface LoggedRun {
  elapsed: number;
  targets: TargetReached[];
}

export function logEvent(path: string, happening: Happening, elapsed: number): void {
  const { kind, ...details } = happening;
  const line = {
    event: kind,
    time: new Date().toISOString(),
    elapsed,
    ...(kind === 'start' && { version: VERSION }),
    ...(happening.kind === 'epoch' ? happening.record : details),
  };
  appendFileSync(path, `${JSON.stringify(line)}\n`);
}

/** Reads a log that is about to grow, and removes the half line that a kill may have left. */
export function reopenLog(path: string): LoggedRun {
  const run: LoggedRun = { elapsed: 0, targets: [] };
  if (!existsSync(path)) return run;
  const bytes = readFileSync(path);
  const wholeLines = bytes.subarray(0, bytes.lastIndexOf('\n') + 1);
  for (const line of wholeLines.toString().split('\n').filter(Boolean)) {
    const { event, version, elapsed, iteration, target, value } = JSON.parse(line);
    if (version > VERSION) {
      throw new Error(`${path} has version ${version}, and this shardfit knows up to ${VERSION}. Upgrade shardfit.`);
    }
    run.elapsed = elapsed;
    if (event === 'start') run.targets = run.targets.filter((reached) => reached.iteration <= iteration);
    if (event === 'target') run.targets.push({ target, iteration, value, elapsed });
  }
  truncateSync(path, wholeLines.length);
  return run;
}
