/** The floors that shardfit must keep on two cores. Those whose workloads or contenders did not run are left out. */
import { unlikeWorkloads } from '../unlike-workloads.ts';
import { workloads } from '../workloads.ts';
import { PEERS } from './contenders.ts';
import { geometricMean, type Results, speedup } from './statistics.ts';
import type { Verdict } from './verdicts.ts';

const ALL = Object.keys(workloads);
const DENSE = ['mlp', 'wide', 'ncf'];
const DEEP = ['lenet', 'resnet', 'lstm', 'transformer'];

const LAYOUTS = {
  default: '`Cluster.local()`',
  'two-executors': '2 executors',
  bfloat16: '`Cluster.local()` in bfloat16',
};
type Layout = keyof typeof LAYOUTS;

const RIVALS = {
  'the fastest peer': PEERS,
  'the fastest of PyTorch eager, DDP and JAX': ['pytorch', 'ddp', 'jax'],
  'PyTorch DDP': ['ddp'],
  'PyTorch eager': ['pytorch'],
  '1 executor with 2 threads': ['two-threads'],
  float32: ['default'],
};

type SpeedFloor = readonly [
  layout: Layout,
  floor: number,
  rival: keyof typeof RIVALS,
  over: 'each' | 'mean',
  workloads: readonly string[],
];

const SPEED_FLOORS: readonly SpeedFloor[] = [
  ['default', 2, 'the fastest of PyTorch eager, DDP and JAX', 'each', ['mlp', 'ncf']],
  ['default', 1.1, 'the fastest of PyTorch eager, DDP and JAX', 'each', ['wide']],
  ['default', 1.5, 'the fastest peer', 'each', DEEP],
  ['default', 1.8, 'the fastest peer', 'mean', ALL],
  ['default', 1, 'PyTorch eager', 'each', Object.keys(unlikeWorkloads)],
  ['two-executors', 2, 'PyTorch DDP', 'each', DENSE],
  ['two-executors', 4, 'PyTorch DDP', 'mean', DENSE],
  ['two-executors', 1.5, 'PyTorch DDP', 'each', DEEP],
  ['two-executors', 2.5, 'PyTorch DDP', 'mean', ALL],
  // A step may take 20% longer.
  ['two-executors', 1 / 1.2, '1 executor with 2 threads', 'each', ['wide', 'ncf']],
  ['bfloat16', 1.4, 'float32', 'each', ['wide']],
];

/** In seconds from the call of `fit`. The clock stops at the end of that step, which only errs on the safe side. */
export const FIRST_STEP_LIMITS = { dense: 1, deep: 1.5 };

const quoted = (names: readonly string[]): string => names.map((name) => `\`${name}\``).join(', ');

function speedVerdicts(results: Results, [layout, floor, rival, over, names]: SpeedFloor): Verdict[] {
  const ratios = names.map((name) => speedup(results, name, layout, RIVALS[rival]));
  const scope = names === ALL ? 'all workloads' : quoted(names);
  const measured: [string, number][] =
    over === 'mean'
      ? [[`as the geometric mean of ${scope}`, geometricMean(ratios)]]
      : names.map((name, index) => [`on ${quoted([name])}`, ratios[index]]);
  return measured
    .filter(([, ratio]) => Number.isFinite(ratio))
    .map(([where, ratio]) => [
      `${LAYOUTS[layout]}: ${Number(floor.toFixed(2))}× ${rival} ${where}`,
      `${ratio.toFixed(2)}×`,
      ratio >= floor,
    ]);
}

/** Judges the workload on which `measure` is highest. */
function ceilingVerdicts(
  target: string,
  ceiling: number,
  unit: string,
  names: readonly string[],
  measure: (workload: string) => number,
): Verdict[] {
  const [worst] = names.filter((name) => Number.isFinite(measure(name))).toSorted((a, b) => measure(b) - measure(a));
  if (worst === undefined) return [];
  return [[target, `${measure(worst).toFixed(2)}${unit} on ${quoted([worst])}`, measure(worst) <= ceiling]];
}

function costVerdicts(results: Results, layout: Layout): Verdict[] {
  const read = (workload: string, contender: string, field: 'firstStepSeconds' | 'peakMegabytes'): number =>
    results.get(workload)?.get(contender)?.[field] ?? Number.NaN;
  const firstStep = (limit: number, names: readonly string[]): Verdict[] =>
    ceilingVerdicts(
      `${LAYOUTS[layout]}: first step within ${limit} s of \`fit\` on ${quoted(names)}`,
      limit,
      ' s',
      names,
      (name) => read(name, layout, 'firstStepSeconds'),
    );
  const memoryRatio = (name: string): number =>
    read(name, layout, 'peakMegabytes') / read(name, 'ddp', 'peakMegabytes');
  return [
    ...firstStep(FIRST_STEP_LIMITS.dense, DENSE),
    ...firstStep(FIRST_STEP_LIMITS.deep, DEEP),
    ...ceilingVerdicts(`${LAYOUTS[layout]}: peak memory no higher than PyTorch DDP's`, 1, '×', ALL, memoryRatio),
  ];
}

export function floors(results: Results): Verdict[] {
  return [
    ...SPEED_FLOORS.flatMap((floor) => speedVerdicts(results, floor)),
    ...(Object.keys(LAYOUTS) as Layout[]).flatMap((layout) => costVerdicts(results, layout)),
  ];
}
