import { contenders, PEERS } from './contenders.ts';
import { figure, printTable } from './markdown.ts';
import type { Result } from './race.ts';
import { geometricMean, median, type Results, speedup, stepTimes } from './statistics.ts';

function printByContender(results: Results, title: string, cell: (result: Result, workload: string) => string): void {
  const rows = Object.entries(contenders).map(([name, contender]) => [
    contender.title,
    ...[...results].map(([workload, byContender]) => {
      const result = byContender.get(name);
      return result ? cell(result, workload) : '';
    }),
  ]);
  printTable(
    title,
    ['', ...results.keys()],
    rows.filter((row) => row.slice(1).some(Boolean)),
  );
}

/** Each compares a layout of shardfit with the fastest of some rivals. */
const comparisons: readonly (readonly [title: string, subject: string, rivals: readonly string[]])[] = [
  ['`Cluster.local()` against the fastest peer', 'default', PEERS],
  ['2 executors against the fastest peer', 'two-executors', PEERS],
  ['2 executors against PyTorch DDP', 'two-executors', ['ddp']],
  ['2 executors against 1 executor, 2 threads', 'two-executors', ['two-threads']],
  ['2 executors against 1 executor, 1 thread', 'two-executors', ['one-thread']],
  ['`Cluster.local()` against 1 executor, 2 threads', 'default', ['two-threads']],
  ['`Cluster.local()` against itself on ONNX Runtime', 'default', ['onnx']],
  ['`Cluster.local()` in bfloat16 against float32', 'bfloat16', ['default']],
  ['`Cluster.local()` against tfjs-node', 'default', ['tfjs-node']],
  ['`Cluster.local()` against tfjs WASM', 'default', ['tfjs-wasm']],
];

function printSpeedups(results: Results): void {
  const rows = comparisons.flatMap(([title, subject, rivals]) => {
    const ratios = [...results.keys()].map((workload) => speedup(results, workload, subject, rivals));
    const known = ratios.filter(Number.isFinite);
    if (known.length === 0) return [];
    const mean = geometricMean(known);
    return [[title, ...[...ratios, mean].map((ratio) => (Number.isFinite(ratio) ? `${ratio.toFixed(2)}×` : ''))]];
  });
  if (rows.length > 0)
    printTable('Speed-up: above 1, shardfit is faster', ['', ...results.keys(), 'geometric mean'], rows);
}

function printPhases(results: Results): void {
  const measured = [...results.values()].map((byContender) => byContender.get('two-executors')?.phases ?? {});
  const rows = Object.keys(measured[0]).map((phase) => [
    phase,
    ...measured.map((phases) => figure(1000 * phases[phase])),
  ]);
  if (rows.length > 0)
    printTable('Mean milliseconds a step on 2 executors, by phase, warm-up included', ['', ...results.keys()], rows);
}

export function printResults(results: Results): void {
  printByContender(results, 'Milliseconds a step: median (fastest–slowest round)', (result) => {
    const times = stepTimes(result);
    return `${figure(median(times))} (${figure(Math.min(...times))}–${figure(Math.max(...times))})`;
  });
  printSpeedups(results);
  printPhases(results);
  printByContender(results, 'Seconds to the end of the first step', (result) => result.firstStepSeconds.toFixed(2));
  printByContender(results, 'Peak memory of all processes, MB', (result) => result.peakMegabytes.toFixed(0));
  printByContender(results, 'Training loss at the end (after so many timed steps)', ({ rounds }) => {
    const steps = rounds.reduce((total, round) => total + round.steps, 0);
    return `${rounds[rounds.length - 1].loss.toFixed(2)} (${steps})`;
  });
}

/** `flops` has the operations of one step of each workload, and `peak` those of all cores in a second. */
export function printShareOfPeak(results: Results, flops: ReadonlyMap<string, number>, peak: number): void {
  const limitOf = (workload: string): number => (1000 * (flops.get(workload) ?? Number.NaN)) / peak;
  printTable(
    `Products and convolutions, at the measured peak of ${figure(peak / 1e9)} GFLOP/s`,
    ['', ...flops.keys()],
    [
      ['MFLOP a step', ...[...flops.values()].map((flop) => figure(flop / 1e6))],
      ['Milliseconds a step at the peak', ...[...flops.keys()].map((workload) => figure(limitOf(workload)))],
    ],
  );
  printByContender(
    results,
    'Share of the measured peak',
    (result, workload) => `${((100 * limitOf(workload)) / median(stepTimes(result))).toFixed(0)}%`,
  );
}
