/** What each pass gains on ONNX Runtime: one executor's forward and backward pass, with and without it. */
import * as tf from '@tensorflow/tfjs';
import { graphFor } from '../src/backends/onnx/choice.ts';
import { type Graph, graphOf } from '../src/backends/onnx/graph.ts';
import { openTraining } from '../src/backends/onnx/runners.ts';
import { type OnnxPasses, onnxPasses, specialise } from '../src/backends/onnx/specialise.ts';
import type { CompiledProgram } from '../src/backends/programs.ts';
import { compile } from '../src/compiler/compile.ts';
import { type Passes as CompilerPasses, passes as compilerPasses } from '../src/compiler/passes/index.ts';
import { readWeights } from '../test/compiler/weights.ts';
import { makeDataset } from './harness/dataset.ts';
import { figure, printTable } from './harness/markdown.ts';
import { median } from './harness/statistics.ts';
import { type Workload, workloads } from './workloads.ts';

type Step = () => Promise<unknown>;
type Passes = CompilerPasses & OnnxPasses;

interface Specialised {
  readonly program: CompiledProgram;
  readonly graph: Graph;
}

const passes = { ...compilerPasses, ...onnxPasses };
const SECONDS_A_VARIANT = 1;
const variants: [title: string, use: Passes, nchwc: boolean][] = [
  ['any pass', {}, false],
  ['NCHWc layout', passes, false],
  ...Object.keys(passes).map((name): [string, Passes, boolean] => [
    `\`${name}\``,
    { ...passes, [name]: undefined },
    true,
  ]),
];

async function programOf(model: tf.LayersModel, use: Passes, nchwc: boolean): Promise<Specialised> {
  const compiled = await compile({
    model,
    mode: 'train',
    engine: 'compiled',
    losses: ['sparseCategoricalCrossentropy'],
    passes: use,
  });
  const program = compiled.program as CompiledProgram;
  const graph = nchwc ? await graphFor(program, use) : graphOf(specialise(program.plan, undefined, use));
  return { program, graph };
}

async function stepOf(workload: Workload, model: tf.LayersModel, { program, graph }: Specialised): Promise<Step> {
  const rows = workload.batchSize / 2;
  const [weights, gradients] = [0, 1].map(() => new Float32Array(model.countParams()));
  readWeights(model, program.signature, weights);
  const runner = await openTraining(program, { threads: 1, maxRows: rows, weights, gradients }, graph);
  const { inputs, labels } = makeDataset({ ...workload, batchSize: rows, stepsPerEpoch: 1 });
  for (const [index, values] of inputs.entries()) runner.inputs[index].set(values);
  runner.labels[0].set(labels);
  runner.rowWeights.fill(1 / rows);
  return () => runner.step({ rows, penaltyScale: 1, seed: 1, step: 0 });
}

/** Steps alternate, and each is compared with its neighbour, so that the machine's changing speed cancels out. */
async function compare(full: Step, reduced: Step): Promise<{ milliseconds: number; ratio: number }> {
  const time = async (step: Step): Promise<number> => {
    const start = performance.now();
    await step();
    return performance.now() - start;
  };
  const pairs: number[][] = [];
  const end = performance.now() + 1000 * SECONDS_A_VARIANT;
  while (performance.now() < end) pairs.push([await time(full), await time(reduced)]);
  return { milliseconds: median(pairs.map(([own]) => own)), ratio: median(pairs.map(([own, other]) => other / own)) };
}

tf.enableProdMode();
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(workloads);
const columns: string[][] = [];
for (const name of names) {
  const workload = workloads[name];
  if (!workload) throw new Error(`There is no workload "${name}". Choose from ${Object.keys(workloads).join(', ')}.`);
  const model = workload.model(tf);
  const program = await programOf(model, passes, true);
  const full = await stepOf(workload, model, program);
  const figures = [];
  for (const [, use, nchwc] of variants) {
    const reduced = await programOf(model, use, nchwc);
    const isSame = Buffer.compare(reduced.graph.onnx, program.graph.onnx) === 0;
    figures.push(isSame ? undefined : await compare(full, await stepOf(workload, model, reduced)));
  }
  const milliseconds = median(figures.flatMap((found) => found?.milliseconds ?? []));
  columns.push([`${figure(milliseconds)} ms`, ...figures.map((found) => (found ? `${found.ratio.toFixed(2)}×` : ''))]);
}
const titles = ['With every pass', ...variants.map(([title]) => `Without ${title}`)];
printTable(
  'Forward and backward pass of half a batch, on one thread',
  ['', ...names],
  titles.map((title, row) => [title, ...columns.map((column) => column[row])]),
);
