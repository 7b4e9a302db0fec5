/** Whether what a step sends follows the rows that it touches, and what the size of a table costs in time. */
import { Adam, Cluster } from 'shardfit';
import { keepOnSockets } from '../harness/calls.ts';
import { makeDataset } from '../harness/dataset.ts';
import { figure, printTable } from '../harness/markdown.ts';
import { median } from '../harness/statistics.ts';
import { estimatorOf, fitOptions, shardsOf } from '../harness/training.ts';
import { printVerdicts } from '../harness/verdicts.ts';
import { learningRate, recommender } from '../workloads.ts';

const stepsPerEpoch = 50;
const cluster = await Cluster.local({ executors: 2 });
await keepOnSockets(cluster);
const runs = [];
for (const lazy of [false, true]) {
  for (const ids of [1000, 100_000, 300_000]) {
    const workload = { ...recommender(ids, ids, 256), stepsPerEpoch };
    const data = await shardsOf(cluster, workload, makeDataset(workload));
    const estimator = estimatorOf(workload, { optimizer: new Adam({ learningRate, lazy }) });
    const { epochs } = await estimator.fit(data, { ...fitOptions(workload), epochs: 5 });
    const milliseconds = (1000 * median(epochs.map(({ seconds }) => seconds))) / stepsPerEpoch;
    runs.push({ lazy, ids, milliseconds, kilobytes: epochs[0].bytesSent / stepsPerEpoch / 1000 });
  }
}
await cluster.stop();

printTable(
  '`ncf` on two executors at a batch of 256',
  ['Adam', 'Users, and items', 'Milliseconds a step', 'kB sent a step'],
  runs.map(({ lazy, ids, milliseconds, kilobytes }) => [
    lazy ? 'lazy' : 'dense',
    ids.toLocaleString('en'),
    figure(milliseconds),
    figure(kilobytes),
  ]),
);
const growth = Math.max(runs[1].kilobytes / runs[0].kilobytes, runs[4].kilobytes / runs[3].kilobytes);
printVerdicts('Embeddings', [['Tables 100 times as large send under 10% more', `${growth.toFixed(2)}×`, growth < 1.1]]);
