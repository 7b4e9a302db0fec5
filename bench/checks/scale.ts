/** The result and the traffic of `wide` as executors are added. They share this machine's cores, so nothing is timed. */
import * as tf from '@tensorflow/tfjs';
import { Cluster, MaxIteration, SGD } from 'shardfit';
import { keepOnSockets, watchBlocks } from '../harness/calls.ts';
import { makeDataset } from '../harness/dataset.ts';
import { printTable } from '../harness/markdown.ts';
import { estimatorOf, fitOptions, shardsOf } from '../harness/training.ts';
import { printVerdicts } from '../harness/verdicts.ts';
import { workloads } from '../workloads.ts';

const STEPS = 20;
const COUNTS = [1, 2, 4, 8, 16];

async function train(name: string, executors: number, initial: tf.Tensor[]) {
  const workload = { ...workloads[name], stepsPerEpoch: STEPS };
  const cluster = await Cluster.local({ executors });
  await keepOnSockets(cluster);
  const blockBytes: number[] = [];
  await watchBlocks(cluster, ({ bytes }) => blockBytes.push(bytes / executors));
  const data = await (await shardsOf(cluster, workload, makeDataset(workload))).repartition(Math.max(...COUNTS));
  const estimator = estimatorOf(workload, { optimizer: new SGD({ learningRate: 0.01, momentum: 0.9 }) });
  const model = estimator.getModel();
  model.setWeights(initial);
  const { epochs } = await estimator.fit(data, { ...fitOptions(workload), endTrigger: new MaxIteration(STEPS) });
  await cluster.stop();
  const weights = Float32Array.from(model.getWeights().flatMap((weight) => [...weight.dataSync()]));
  return { weights, sent: epochs[0].bytesSent / STEPS / weights.byteLength, driver: Math.max(...blockBytes) };
}

tf.enableProdMode();
const names = ['mlp', 'wide'];
const runs = [];
for (const name of names) {
  const initial = workloads[name].model(tf).getWeights();
  let alone: Float32Array | undefined;
  for (const executors of COUNTS) {
    const { weights, ...traffic } = await train(name, executors, initial);
    alone ??= weights;
    const gap = alone.reduce((most, value, index) => Math.max(most, Math.abs(value - weights[index])), 0);
    runs.push({ name, executors, gap, ...traffic });
  }
}
printTable(
  `${STEPS} steps of SGD with momentum`,
  [
    'Workload',
    'Executors',
    'Largest gap to the weights of one',
    "Sent a step, over the model's size",
    "Driver's bytes a block and executor",
  ],
  runs.map(({ name, executors, gap, sent, driver }) => [
    name,
    String(executors),
    gap.toExponential(1),
    sent.toFixed(2),
    driver.toFixed(0),
  ]),
);
const [gap, sent, driver] = (['gap', 'sent', 'driver'] as const).map((key) => Math.max(...runs.map((run) => run[key])));
printVerdicts('Scale', [
  ['Weights within 1e-4 of one executor', gap.toExponential(1), gap < 1e-4],
  ["An executor sends at most twice the model's size", sent.toFixed(2), sent <= 2],
  ['The driver needs under 2 kB a block and executor', driver.toFixed(0), driver < 2000],
]);
