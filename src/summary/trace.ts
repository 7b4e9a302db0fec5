import type { ExecutorName, TraceSpan } from './events.ts';
import { executorName } from './wording.ts';

/** Spans in the Trace Event Format, which Perfetto and chrome://tracing open. Each executor is a process. */
export function traceJson(spans: readonly TraceSpan[], executors: Iterable<ExecutorName>): string {
  // Times are relative, because microseconds since 1970 leave a double too few digits for fractions.
  const origin = spans.reduce((earliest, { start }) => Math.min(earliest, start), Infinity);
  // Perfetto treats process 0 as the kernel's idle task.
  const track = (executor: number): object => ({ pid: executor + 1, tid: executor + 1 });
  const names = [...executors].map((executor) => ({
    ph: 'M',
    name: 'process_name',
    ...track(executor.id),
    args: { name: executorName(executor) },
  }));
  const endOfLast = new Map<number, number>();
  const slices = spans
    .toSorted((a, b) => a.start - b.start)
    .map(({ executor, iteration, phase, start, duration }) => {
      // Perfetto drops a slice that overlaps the one before it, if only by rounding.
      const ts = Math.max(Math.round(start - origin), endOfLast.get(executor) ?? 0);
      const end = Math.max(ts, Math.round(start - origin + duration));
      endOfLast.set(executor, end);
      return { ph: 'X', cat: 'step', name: phase, ...track(executor), ts, dur: end - ts, args: { step: iteration } };
    });
  return JSON.stringify({ traceEvents: [...names, ...slices] });
}
