/** Times each kernel of the workloads' forward and backward pass, and gives its share of the measured peak. */
import { availableParallelism } from 'node:os';
import { parseArgs } from 'node:util';
import * as tf from '@tensorflow/tfjs';
import { nativeBackend } from '../src/backends/native/backend.ts';
import { describeWork } from '../src/backends/native/describe.ts';
import { detectProcessor } from '../src/backends/native/detect.ts';
import type { Kernel } from '../src/backends/native/graph/kernel.ts';
import { divisionOf } from '../src/backends/native/graph/schedule.ts';
import { addressOf } from '../src/backends/native/system/libc.ts';
import { load } from '../src/backends/native/system/processor.ts';
import { Threads } from '../src/backends/native/system/threads.ts';
import { at, Routine } from '../src/backends/native/vector/language.ts';
import { compile } from '../src/compiler/compile.ts';
import { elementCount, shapeAt } from '../src/plan/shapes.ts';
import { flatSize } from '../src/training/aggregation/slices.ts';
import { readWeights } from '../test/compiler/weights.ts';
import { makeDataset } from './harness/dataset.ts';
import { printTable } from './harness/markdown.ts';
import { measurePeak } from './harness/peak.ts';
import { median } from './harness/statistics.ts';
import { everyWorkload } from './unlike-workloads.ts';
import { type Workload, workloads } from './workloads.ts';

const { values } = parseArgs({
  options: {
    workload: { type: 'string', default: Object.keys(workloads).join() },
    threads: { type: 'string', default: String(availableParallelism()) },
    seconds: { type: 'string', default: '1.5' },
    least: { type: 'string', default: '0.005' },
  },
});
const threads = Number(values.threads);
const processor = detectProcessor();
const peakOfACore = measurePeak() / availableParallelism();

function ticksPerMillisecond(): number {
  const ticks = new BigInt64Array(1);
  const code = new Routine(processor.instructionSet);
  code.storeScalar(at(code.assign(addressOf(ticks))), code.clock());
  const [thread, loaded] = [new Threads(processor, 1), load(processor, [code])];
  const read = (): number => {
    thread.run(loaded.addressOf(code));
    return Number(ticks[0]);
  };
  const [first, start] = [read(), performance.now()];
  while (performance.now() < start + 100);
  const rate = (read() - first) / (performance.now() - start);
  thread.close();
  return rate;
}

/** Those that the first thread does. */
function flopOf(kernel: Kernel, rows: number): number {
  if (!kernel.product) return 0;
  const { depth, acrossThreads } = kernel.product;
  const all = elementCount(shapeAt([...kernel.shape, ...depth], acrossThreads ? rows : rows / threads));
  return (2 * all * (kernel.loop?.iterations ?? 1)) / (divisionOf(kernel) === 'by loops' ? threads : 1);
}

async function profile(name: string, workload: Workload, perMillisecond: number): Promise<void> {
  const rows = workload.batchSize;
  const model = workload.model(tf);
  const { program } = await compile({
    model,
    mode: 'train',
    engine: 'compiled',
    losses: ['sparseCategoricalCrossentropy'],
  });
  let [kernels, ticks]: [Kernel[], BigInt64Array] = [[], new BigInt64Array(0)];
  const backend = nativeBackend(processor, {
    profile({ phases }) {
      kernels = phases.flat(2);
      ticks = new BigInt64Array(kernels.length);
      return ticks;
    },
  });
  const workspace = backend.open({ threads, floats: 0 });
  const [weights, gradients] = [0, 1].map(() => workspace.arena.floats(flatSize(program.signature)));
  readWeights(model, program.signature, weights);
  const opening = performance.now();
  const runner = await workspace.openTraining(program, { maxRows: rows, weights, gradients });
  const generating = performance.now() - opening;
  const { inputs, labels } = makeDataset({ ...workload, stepsPerEpoch: 1 });
  for (const [index, input] of inputs.entries()) runner.inputs[index].set(input);
  runner.labels[0].set(labels);
  runner.rowWeights.fill(1 / rows);

  const [steps, samples]: [number[], number[][]] = [[], kernels.map(() => [])];
  for (const end = performance.now() + 1000 * Number(values.seconds); performance.now() < end; ticks.fill(0n)) {
    const start = performance.now();
    await runner.step({ rows, penaltyScale: 1, seed: 1, step: steps.length });
    steps.push(performance.now() - start);
    for (const [index, count] of ticks.entries()) samples[index].push(Number(count) / perMillisecond);
  }
  await runner.dispose();
  workspace.dispose();

  const step = median(steps);
  const timed = kernels.map((kernel, index) => ({ kernel, time: median(samples[index]) }));
  const total = (some: typeof timed): string => some.reduce((sum, { time }) => sum + time, 0).toPrecision(3);
  const isListed = ({ time }: { time: number }): boolean => time >= step * Number(values.least);
  const others = timed.filter((entry) => !isListed(entry));
  printTable(
    `${name}: ${step.toPrecision(3)} ms, of which products ${total(timed.filter(({ kernel }) => kernel.product))}; ` +
      `generated in ${generating.toFixed(0)} ms`,
    ['Kernel, on the first thread', 'Milliseconds', 'Share of peak'],
    [
      ...timed
        .filter(isListed)
        .map(({ kernel, time }) => [
          `${describeWork(kernel)} (${kernel.origins.join(', ')})`,
          time.toPrecision(3),
          kernel.product ? `${((100_000 * flopOf(kernel, rows)) / time / peakOfACore).toFixed(0)}%` : '',
        ]),
      [`${others.length} others`, total(others), ''],
    ],
  );
}

tf.enableProdMode();
console.log(
  `${processor.instructionSet.name}, ${threads} threads, a peak of ${(peakOfACore / 1e9).toFixed(0)} GFLOP/s a core\n`,
);
const perMillisecond = ticksPerMillisecond();
for (const name of values.workload.split(',')) await profile(name, everyWorkload[name], perMillisecond);
