/** Whether the wait for the first step stays short when a recurrent layer has many time steps. */
import { Cluster, MaxIteration } from 'shardfit';
import { secondsSince } from '../contenders/protocol.ts';
import { makeDataset } from '../harness/dataset.ts';
import { FIRST_STEP_LIMITS } from '../harness/targets.ts';
import { estimatorOf, fitOptions, shardsOf } from '../harness/training.ts';
import { printVerdicts } from '../harness/verdicts.ts';
import { textClassifier } from '../workloads.ts';

const TIME_STEPS = 500;
const workload = { ...textClassifier(TIME_STEPS), stepsPerEpoch: 2 };
const cluster = await Cluster.local();
const data = await shardsOf(cluster, workload, makeDataset(workload));
const estimator = estimatorOf(workload);
const start = performance.now();
await estimator.fit(data, { ...fitOptions(workload), endTrigger: new MaxIteration(1) });
const seconds = secondsSince(start);
await cluster.stop();
const limit = FIRST_STEP_LIMITS.deep;
printVerdicts(`An LSTM over ${TIME_STEPS} time steps`, [
  [`A whole fit of one step within ${limit} s`, `${seconds.toFixed(2)} s`, seconds <= limit],
]);
