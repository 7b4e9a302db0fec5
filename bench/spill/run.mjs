// One epoch over data four times the executors' budget, beside the same epoch in memory: npm run bench:spill [-- MB]
import * as tf from '@tensorflow/tfjs';
import { Cluster, Estimator, SGD, XShards } from '#dist/src/index.js';

const EXECUTORS = 2;
const BUDGET_MB = Number(process.argv[2] ?? 128);
const PARTITION_MB = 8;
const MB = 2 ** 20;

/** Exactly 8 MB: rows of 255 features and a label, four bytes each. */
function makePartition(partition) {
  const rows = [];
  let state = partition + 1;
  for (let row = 0; row < 8192; row++) {
    const x = new Float32Array(255);
    for (let i = 0; i < x.length; i++) {
      state = (Math.imul(state, 1664525) + 1013904223) | 0;
      x[i] = state / 2 ** 31;
    }
    rows.push(x);
  }
  return { x: rows, y: Int32Array.from(rows, (x) => Number(x[0] + x[1] > 0)) };
}

function makeModel() {
  const dense = (units, activation, rest) =>
    tf.layers.dense({ units, activation, kernelInitializer: tf.initializers.glorotUniform({ seed: 1 }), ...rest });
  return tf.sequential({ layers: [dense(32, 'relu', { inputShape: [255] }), dense(2, 'softmax')] });
}

async function runEpoch(partitions, memoryMb) {
  const cluster = await Cluster.local({ executors: EXECUTORS, memory: memoryMb * MB });
  const data = await XShards.generate(makePartition, { cluster, partitions });
  const optimizer = new SGD({ learningRate: 0.05 });
  const estimator = Estimator.fromModel({
    model: makeModel(),
    loss: 'sparseCategoricalCrossentropy',
    optimizer,
    seed: 1,
  });
  const start = performance.now();
  await estimator.fit(data, { featureCols: ['x'], labelCols: ['y'], epochs: 1, batchSize: 1024, verbose: false });
  const seconds = (performance.now() - start) / 1000;
  const peaks = await XShards.generate(() => ({ kb: [process.resourceUsage().maxRSS] }), {
    cluster,
    partitions: EXECUTORS,
  });
  const peakMb = Math.max(...(await peaks.collect()).getChild('kb')) / 1024;
  await cluster.stop();
  const weights = Buffer.concat(
    estimator
      .getModel()
      .getWeights()
      .map((weight) => Buffer.from(Float32Array.from(weight.dataSync()).buffer)),
  );
  const figures = {
    'data, MB': partitions * PARTITION_MB,
    'budget of each, MB': memoryMb,
    'peak of an executor, MB': Math.round(peakMb),
    'fit, s': Number(seconds.toFixed(1)),
  };
  return { figures, weights };
}

const partitions = Math.ceil((4 * EXECUTORS * BUDGET_MB) / PARTITION_MB);
const runs = {
  'one partition each': await runEpoch(EXECUTORS, BUDGET_MB),
  streamed: await runEpoch(partitions, BUDGET_MB),
  'in memory': await runEpoch(partitions, 12 * BUDGET_MB),
};
console.table(Object.fromEntries(Object.entries(runs).map(([name, { figures }]) => [name, figures])));
const same = runs.streamed.weights.equals(runs['in memory'].weights);
console.log(`The weights are ${same ? 'the same, bit for bit' : 'DIFFERENT'}.`);
process.exitCode = same ? 0 : 1;
