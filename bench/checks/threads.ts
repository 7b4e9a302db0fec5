/** Whether executors keep to the cores: counts the threads that did real work during a fit. Linux only. */
import { availableParallelism } from 'node:os';
import { Cluster, EveryEpoch } from 'shardfit';
import { makeDataset } from '../harness/dataset.ts';
import { threadTimes } from '../harness/processor-time.ts';
import { estimatorOf, fitOptions, shardsOf } from '../harness/training.ts';
import { printVerdicts, type Verdict } from '../harness/verdicts.ts';
import { workloads } from '../workloads.ts';

const { lenet } = workloads;
const dataset = makeDataset(lenet);
const cores = availableParallelism();
const verdicts: Verdict[] = [];
for (const executors of new Set([1, cores, cores + 1])) {
  const cluster = await Cluster.local({ executors });
  let times: number[] = [];
  const sample = (): void => {
    times = cluster.executors.flatMap(({ pid }) => threadTimes(pid));
  };
  const data = await shardsOf(cluster, lenet, dataset);
  await estimatorOf(lenet).fit(data, {
    ...fitOptions(lenet),
    epochs: 2,
    actions: [{ when: new EveryEpoch(), run: sample }],
  });
  await cluster.stop();
  const busy = times.filter((time) => time > Math.max(...times) / 4).length;
  const limit = Math.max(cores, executors);
  verdicts.push([`At most ${limit} with \`executors: ${executors}\``, String(busy), busy <= limit]);
}
printVerdicts(`Busy threads on ${cores} cores`, verdicts);
