/** The run as JSON Lines: every event but the steps, for programs to read. */
import { type Log, openLog, readIfPresent } from '../storage/index.ts';
import type { EndEvent, FitEvent } from './events.ts';
import { type ExecutorStatus, FitStatus } from './fit-status.ts';
import type { TargetReached } from './target.ts';

const VERSION = 1;

type LogEntry =
  | Exclude<FitEvent, { kind: 'steps' }>
  | (EndEvent & { readonly work: readonly ExecutorStatus[] })
  | ({ readonly kind: 'target' } & TargetReached);

/** What a resumed run restores from its log. */
export interface LoggedRun {
  elapsed: number;
  targets: TargetReached[];
  /** The status of the latest fit. */
  status?: FitStatus;
}

export function logEvent(log: Log, entry: LogEntry, elapsed: number): void {
  const { kind, ...details } = entry;
  const line = {
    event: kind,
    time: new Date().toISOString(),
    elapsed,
    ...(kind === 'start' && { version: VERSION }),
    ...(entry.kind === 'epoch' ? entry.record : details),
  };
  log.append(`${JSON.stringify(line)}\n`);
}

/** Reads an existing log and reopens it for appending, dropping any partial line that a killed process left. */
export async function reopenLog(path: string): Promise<{ log: Log; run: LoggedRun }> {
  const run: LoggedRun = { elapsed: 0, targets: [] };
  const bytes = await readIfPresent(path);
  if (!bytes) return { log: await openLog(path), run };
  const wholeLines = bytes.subarray(0, bytes.lastIndexOf('\n') + 1);
  for (const line of wholeLines.toString().split('\n').filter(Boolean)) {
    // JSON stored each non-finite number as null.
    const { event, ...details } = JSON.parse(line, (_, value) => value ?? Number.NaN);
    const { version, elapsed, iteration, target, value, work = [] } = details;
    if (version > VERSION) {
      throw new Error(`${path} has version ${version}, and this shardfit knows up to ${VERSION}. Upgrade shardfit.`);
    }
    run.elapsed = elapsed;
    if (event === 'start') run.targets = run.targets.filter((reached) => reached.iteration <= iteration);
    if (event === 'target') run.targets.push({ target, iteration, value, elapsed });
    if (event === 'start') run.status = new FitStatus(details, run.status);
    else run.status?.add(event === 'epoch' ? { kind: event, record: details } : { kind: event, ...details }, elapsed);
    for (const executor of work) run.status?.executors.set(executor.name.id, executor);
  }
  return { log: await openLog(path, wholeLines.length), run };
}
