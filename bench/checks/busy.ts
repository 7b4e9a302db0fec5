/** Whether the native back end is a good neighbour: its speed on busy cores, and what it uses when idle. Linux only. */
import { spawn } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { Cluster, EveryEpoch } from 'shardfit';
import { secondsSince } from '../contenders/protocol.ts';
import { shardfitCommand } from '../harness/contenders.ts';
import { makeDataset } from '../harness/dataset.ts';
import { figure } from '../harness/markdown.ts';
import { threadTimes } from '../harness/processor-time.ts';
import { race } from '../harness/race.ts';
import { median, stepTimes } from '../harness/statistics.ts';
import { estimatorOf, fitOptions, shardsOf } from '../harness/training.ts';
import { printVerdicts, type Verdict } from '../harness/verdicts.ts';
import { workloads } from '../workloads.ts';

const LAYOUTS = { '`Cluster.local()`': {}, '2 executors': { executors: 2, threads: 1 } };
const PACE = { rounds: 7, seconds: 0.4 };
const LONGEST_BUSY_SECONDS = 120;
const IDLE_SECONDS = 9;
/** Of one core. Heartbeats and the garbage collector keep it from being zero. */
const MOST_IDLE_SHARE = 0.01;

/** The busy processes end by themselves too, in case this one is killed. */
async function onBusyCores<R>(measure: () => Promise<R>): Promise<R> {
  const spin = `while (performance.now() < ${1000 * LONGEST_BUSY_SECONDS});`;
  const neighbours = Array.from({ length: availableParallelism() }, () =>
    spawn(process.execPath, ['-e', spin], { stdio: 'ignore' }),
  );
  try {
    const result = await measure();
    if (neighbours.every(({ exitCode }) => exitCode === null)) return result;
    throw new Error(`The measurement outlasted the busy processes, which end after ${LONGEST_BUSY_SECONDS} s.`);
  } finally {
    for (const neighbour of neighbours) neighbour.kill();
  }
}

async function busyVerdict(workload: string, title: string, layout: object): Promise<Verdict> {
  const commands = new Map((['native', 'onnx'] as const).map((backend) => [backend, shardfitCommand(layout, backend)]));
  const results = await onBusyCores(() => race(workload, commands, PACE));
  const [native, onnx] = [...results.values()].map((result) => median(stepTimes(result)));
  const target = `${title}: \`${workload}\` no slower than on ONNX Runtime`;
  return [target, `${figure(native)} ms against ${figure(onnx)} ms`, native <= onnx];
}

/** The share of one core that the driver and the executors use together while nothing is asked of them. */
async function idleShare({ executors }: Cluster): Promise<number> {
  const pids = [process.pid, ...executors.map(({ pid }) => pid)];
  const used = (): number => pids.flatMap(threadTimes).reduce((total, time) => total + time, 0);
  const shares: number[] = [];
  for (let second = 0; second < IDLE_SECONDS; second++) {
    const [before, start] = [used(), performance.now()];
    await sleep(1000);
    shares.push((used() - before) / secondsSince(start));
  }
  // Each process has a few bursts of some tens of milliseconds after a fit. A thread that spins would show in every second.
  return median(shares);
}

async function idleVerdicts(title: string, layout: object): Promise<Verdict[]> {
  const { wide } = workloads;
  const verdicts: Verdict[] = [];
  const cluster = await Cluster.local(layout);
  const judge = async (when: string): Promise<void> => {
    const share = await idleShare(cluster);
    const target = `${title}: at most ${100 * MOST_IDLE_SHARE}% of a core ${when}`;
    verdicts.push([target, `${(100 * share).toFixed(2)}%`, share <= MOST_IDLE_SHARE]);
  };
  try {
    await estimatorOf(wide, { backend: 'native' }).fit(await shardsOf(cluster, wide, makeDataset(wide)), {
      ...fitOptions(wide),
      epochs: 1,
      actions: [{ when: new EveryEpoch(), run: () => judge('while a fit is paused in an action') }],
    });
    await judge('after a fit');
  } finally {
    await cluster.stop();
  }
  return verdicts;
}

const names = process.argv.length > 2 ? process.argv.slice(2) : ['mlp', 'wide', 'ncf'];
const unknown = names.find((name) => !workloads[name]);
if (unknown) throw new Error(`There is no workload "${unknown}". Choose from ${Object.keys(workloads).join(', ')}.`);
const [busy, idle]: Verdict[][] = [[], []];
for (const [title, layout] of Object.entries(LAYOUTS)) {
  for (const name of names) busy.push(await busyVerdict(name, title, layout));
  idle.push(...(await idleVerdicts(title, layout)));
}
printVerdicts('A step beside processes that keep every core busy', busy);
printVerdicts('Processor time of an idle cluster', idle);
