/** How long a fit takes, after an executor is killed, to get past where it was. */
import { Cluster, type LocalClusterOptions } from 'shardfit';
import { watchBlocks } from '../harness/calls.ts';
import { makeDataset } from '../harness/dataset.ts';
import { figure, printTable } from '../harness/markdown.ts';
import { median } from '../harness/statistics.ts';
import { estimatorOf, fitOptions, shardsOf } from '../harness/training.ts';
import { printVerdicts } from '../harness/verdicts.ts';
import { workloads } from '../workloads.ts';

/** Milliseconds of undisturbed training before each kill. They vary, since a replay is as long as the last snapshot is old. */
const PAUSES = [1300, 2100, 2900, 3700, 1550, 1800];

/** Without a layout one executor may train with all the cores. It is the oldest, and no survivor has its state. */
const LAYOUTS = {
  'Two executors': { executors: 2 },
  'Two executors and a spare': { executors: 2, spares: 1 },
  '`Cluster.local()`': {},
};

async function measure(name: string, options: LocalClusterOptions): Promise<number[]> {
  const workload = workloads[name];
  const cluster = await Cluster.local(options);
  const done = new AbortController();
  const past: number[] = [];
  let killedAt: number | undefined;
  let reached = 0;
  const planKill = (): void => {
    setTimeout(() => {
      killedAt = performance.now();
      const [oldest] = cluster.executors.toSorted((a, b) => a.id - b.id);
      process.kill(oldest.pid, 'SIGKILL');
    }, PAUSES[past.length]);
  };
  await watchBlocks(cluster, ({ start, end, iteration }) => {
    if (reached === 0) planKill();
    if (killedAt !== undefined && start > killedAt && iteration > reached) {
      past.push((end - killedAt) / 1000);
      killedAt = undefined;
      if (past.length < PAUSES.length) planKill();
      else done.abort();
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
  return past;
}

const names = process.argv[2]?.split(',') ?? ['mlp', 'wide', 'ncf', 'lenet', 'resnet', 'lstm', 'transformer'];
const results: number[][][] = [];
for (const layout of Object.values(LAYOUTS)) {
  const row = [];
  for (const name of names) row.push(await measure(name, layout));
  results.push(row);
}
const cell = (seconds: number[]): string => `${figure(median(seconds))} (${figure(Math.max(...seconds))})`;
printTable(
  `Seconds from a SIGKILL until a block of new steps is done: median (longest) of ${PAUSES.length}`,
  ['', ...names],
  Object.keys(LAYOUTS).map((title, layout) => [title, ...results[layout].map(cell)]),
);
printVerdicts(
  'Recovery',
  names.map((name, index) => {
    const [longest, bound] = [Math.max(...results.flatMap((row) => row[index])), name === 'mlp' ? 1 : 2];
    return [`New steps of \`${name}\` finish within ${bound} s`, `${figure(longest)} s`, longest <= bound];
  }),
);
