import { geometricMean, type Results, speedup } from './statistics.ts';
import type { Verdict } from './verdicts.ts';

const CORE = ['mlp', 'wide', 'ncf', 'lenet'];

/** The floors that two executors must keep on two cores. Those whose contenders did not run are left out. */
export function floors(results: Results): Verdict[] {
  const against = (rival: string, workloads: string[]): number[] =>
    workloads.map((workload) => speedup(results, workload, 'two-executors', [rival]));
  const ratios: [string, number, number][] = [
    ['PyTorch DDP, on each of the first four workloads', 1.25, Math.min(...against('ddp', CORE))],
    ['PyTorch DDP, as their geometric mean', 2.5, geometricMean(against('ddp', CORE))],
    ['tfjs-node, as their geometric mean', 4, geometricMean(against('tfjs-node', CORE))],
    ['tfjs WASM on `mlp`', 10, against('tfjs-wasm', ['mlp'])[0]],
    ['one executor of one thread on `lenet`', 1.7, against('one-thread', ['lenet'])[0]],
  ];
  const verdicts = ratios
    .filter(([, , ratio]) => Number.isFinite(ratio))
    .map(([rival, floor, ratio]): Verdict => [`${floor}× ${rival}`, `${ratio.toFixed(2)}×`, ratio >= floor]);
  const waits = [...results.values()].flatMap(
    (byContender) => byContender.get('two-executors')?.firstStepSeconds ?? [],
  );
  if (waits.length === 0) return verdicts;
  const longest = Math.max(...waits);
  return [...verdicts, ['Every first step done within 2 s of `fit`', `${longest.toFixed(2)} s`, longest <= 2]];
}
