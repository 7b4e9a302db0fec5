/** How long a fit stands still after an executor is killed, and how long it takes to get past where it was. */
import { Cluster } from 'shardfit';
import { watchBlocks } from '../harness/calls.ts';
import { makeDataset } from '../harness/dataset.ts';
import { figure, printTable } from '../harness/markdown.ts';
import { median } from '../harness/statistics.ts';
import { estimatorOf, fitOptions, shardsOf } from '../harness/training.ts';
import { printVerdicts } from '../harness/verdicts.ts';
import { workloads } from '../workloads.ts';

/** Milliseconds of undisturbed training before each kill. They vary, since the replay is as long as the last snapshot is old. */
const PAUSES = [1300, 2100, 2900, 3700];

async function measure(name: string): Promise<{ moving: number[]; past: number[] }> {
  const workload = workloads[name];
  const cluster = await Cluster.local({ executors: 2 });
  const done = new AbortController();
  const [moving, past]: number[][] = [[], []];
  let killedAt: number | undefined;
  let reached = 0;
  const planKill = (): void => {
    setTimeout(() => {
      killedAt = performance.now();
      process.kill(cluster.executors[past.length % 2].pid, 'SIGKILL');
    }, PAUSES[past.length]);
  };
  await watchBlocks(cluster, ({ start, end, iteration }) => {
    if (reached === 0) planKill();
    if (killedAt !== undefined && start > killedAt) {
      moving[past.length] ??= (start - killedAt) / 1000;
      if (iteration > reached) {
        past.push((end - killedAt) / 1000);
        killedAt = undefined;
        if (past.length < PAUSES.length) planKill();
        else done.abort();
      }
    }
    reached = Math.max(reached, iteration);
  });
  const data = await shardsOf(cluster, workload, makeDataset(workload));
  await estimatorOf(workload)
    .fit(data, { ...fitOptions(workload), maxSeconds: 300, signal: done.signal })
    .catch((error) => {
      if (!done.signal.aborted) throw error;
    });
  await cluster.stop();
  return { moving, past };
}

const names = ['mlp', 'wide', 'ncf', 'lenet'];
const results = [];
for (const name of names) results.push(await measure(name));
const cell = (seconds: number[]): string => `${figure(median(seconds))} (${figure(Math.max(...seconds))})`;
printTable(
  `Seconds from SIGKILL of one of two executors: median (longest) of ${PAUSES.length}`,
  ['', ...names],
  [
    ['Steps run again', ...results.map(({ moving }) => cell(moving))],
    ['A block of new steps is done', ...results.map(({ past }) => cell(past))],
  ],
);
const longest = Math.max(...results.flatMap(({ moving }) => moving));
printVerdicts('Recovery', [['Training is moving again within 3 s', `${figure(longest)} s`, longest <= 3]]);
