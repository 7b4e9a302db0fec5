/**
 * What snapshots, summaries and the live page cost. Two runs differ by more noise than that, so each share is taken
 * within one run: the time in which executors wait for the driver, and the processor time that the driver takes.
 */
import { mkdtempSync, rmSync } from 'node:fs';
import { get } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Cluster } from 'shardfit';
import { type BlockCall, watchBlocks } from '../harness/calls.ts';
import { makeDataset } from '../harness/dataset.ts';
import { printTable } from '../harness/markdown.ts';
import { estimatorOf, fitOptions, shardsOf } from '../harness/training.ts';
import { printVerdicts } from '../harness/verdicts.ts';
import { workloads } from '../workloads.ts';

const SECONDS = 25;
const WARM_UP_MS = 3000;

/** Reads the page's stream of views, as a browser does, once the fit has printed the address. */
function watchPage(): Promise<string> {
  const { error } = console;
  return new Promise((resolve) => {
    console.error = (line: string) => {
      console.error = error;
      get(new URL('frames', /http:\S+/.exec(line)?.[0]), (response) => resolve(text(response)));
    };
  });
}

async function measure(name: string, isWatched: boolean): Promise<{ waiting: number; processor: number }> {
  const workload = workloads[name];
  const cluster = await Cluster.local({ executors: 2 });
  const summaryDir = mkdtempSync(join(tmpdir(), 'shardfit-overhead-'));
  const blocks: (BlockCall & { used: number })[] = [];
  await watchBlocks(cluster, (block) => {
    const { user, system } = process.cpuUsage();
    blocks.push({ ...block, used: (user + system) / 1000 });
  });
  const data = await shardsOf(cluster, workload, makeDataset(workload));
  const frames = isWatched ? watchPage() : undefined;
  await estimatorOf(workload, { summaryDir: isWatched && summaryDir }).fit(data, {
    ...fitOptions(workload),
    maxSeconds: SECONDS,
    ui: isWatched,
  });
  if ((await frames) === '') throw new Error('The page sent nothing.');
  await cluster.stop();
  rmSync(summaryDir, { recursive: true });
  const [first, ...rest] = blocks.filter(({ start }) => start > blocks[0].start + WARM_UP_MS);
  const last = rest[rest.length - 1];
  const whole = last.end - first.end;
  const working = rest.reduce((total, { start, end }) => total + end - start, 0);
  return { waiting: 1 - working / whole, processor: (last.used - first.used) / whole };
}

const names = ['mlp', 'wide', 'ncf', 'lenet'];
const runs = [];
for (const name of names) runs.push({ plain: await measure(name, false), watched: await measure(name, true) });
const percent = (share: number): string => `${(100 * share).toFixed(1)}%`;
const snapshots = runs.map(({ plain }) => plain.waiting);
const watching = runs.map(({ plain, watched }) => watched.processor - plain.processor);
printTable(
  "Shares of a fit's time on two executors",
  ['', ...names],
  [
    ['Executors wait for the driver, snapshots included', ...snapshots.map(percent)],
    ['The same with summaries and the page', ...runs.map(({ watched }) => percent(watched.waiting))],
    ["The driver's processor time that summaries and the page add", ...watching.map(percent)],
  ],
);
printVerdicts('Overheads', [
  ['Snapshots cost under 3%', percent(Math.max(...snapshots)), Math.max(...snapshots) < 0.03],
  ['Summaries and the page cost under 3%', percent(Math.max(...watching)), Math.max(...watching) < 0.03],
]);
