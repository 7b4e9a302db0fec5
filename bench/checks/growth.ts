/**
 * Whether ten times the epochs, partitions or columns costs at most twelve times the processor time, of the driver and
 * its executors together. Processes are started and warmed first. Any fixed cost makes growth look milder than it is, so
 * the growth without what the smallest job costs is shown too. Arguments choose cases by a word of their name.
 */
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { Adam, Cluster, EarlyStopping, Estimator, Plateau, XShards } from 'shardfit';
import { figure, printTable } from '../harness/markdown.ts';
import { processTime } from '../harness/processor-time.ts';
import { median } from '../harness/statistics.ts';
import { printVerdicts, type Verdict } from '../harness/verdicts.ts';

const LIMIT = 12;
const ROUNDS = 2;
/** The smaller jobs are cheap, and their noise counts ten times. */
const SMALL_RUNS = 3;

interface Case {
  readonly name: string;
  /** The smallest job there is, and the one that is then made ten times as large. */
  readonly sizes: readonly [least: number, usual: number];
  /** Makes the input, which is not measured, and gives the job. */
  prepare(size: number): Promise<{ input: XShards; run(): Promise<XShards | undefined> }>;
}

tf.env().set('PROD', true);
const cluster = await Cluster.local({ executors: 2, threads: 1 });
const folder = mkdtempSync(join(tmpdir(), 'shardfit-growth-'));

function numbers(partitions: number, rows: number, columns: number): Promise<XShards> {
  return XShards.generate(
    (partition) => {
      const scattered = (row: number, column: number) => Math.sin(1 + (partition * rows + row) * columns + column);
      const column = (index: number) => new Float64Array(rows).map((_, row) => scattered(row, index));
      return Object.fromEntries(Array.from({ length: columns }, (_, index) => [`c${index}`, column(index)]));
    },
    { cluster, partitions },
  );
}

const fitting: Case = {
  name: 'epochs: fit',
  sizes: [1, 200],
  async prepare(epochs) {
    const input = await numbers(2, 16, 2);
    const estimator = Estimator.fromModel({
      model: tf.sequential({ layers: [tf.layers.dense({ inputShape: [1], units: 1 })] }),
      loss: 'meanSquaredError',
      optimizer: new Adam({ schedule: new Plateau() }),
      modelDir: mkdtempSync(join(folder, 'run-')),
    });
    const endTrigger = new EarlyStopping({ patience: epochs });
    const options = { featureCols: ['c0'], labelCols: ['c1'], batchSize: 8, validationData: input, verbose: false };
    return { input, run: async () => void (await estimator.fit(input, { ...options, epochs, endTrigger })) };
  },
};

type Operation = (input: XShards) => Promise<XShards>;

const byPartitions = (name: string, operation: Operation): Case => ({
  name: `partitions: ${name}`,
  sizes: [2, 20],
  async prepare(partitions) {
    const input = await numbers(partitions, 500, 2);
    return { input, run: () => operation(input) };
  },
});

const byColumns = (name: string, operation: Operation): Case => ({
  name: `columns: ${name}`,
  sizes: [2, 200],
  async prepare(columns) {
    const input = await numbers(2, 250, columns);
    return { input, run: () => operation(input) };
  },
});

const allOf = (input: XShards): string[] => input.schema.fields.map(({ name }) => name);

const cases: Case[] = [
  fitting,
  byPartitions('sortValues', (input) => input.sortValues('c0')),
  byPartitions('partitionBy', (input) => input.partitionBy('c0')),
  byPartitions('dropDuplicates', (input) => input.dropDuplicates()),
  byPartitions('outer merge', (input) => input.merge(input, { on: 'c0', how: 'outer' })),
  byColumns('dropDuplicates', (input) => input.dropDuplicates()),
  byColumns('sortValues', (input) => input.sortValues(allOf(input))),
  byColumns('merge', (input) => input.merge(input)),
  byColumns('groupBy keys', (input) => input.groupBy(allOf(input))),
  byColumns('groupBy means', (input) =>
    input.groupBy('c0', Object.fromEntries(allOf(input).map((name) => [`mean ${name}`, { mean: name }]))),
  ),
];

const used = (): number => [process, ...cluster.executors].reduce((total, { pid }) => total + processTime(pid), 0);

async function secondsFor({ prepare }: Case, size: number): Promise<number> {
  const { input, run } = await prepare(size);
  const before = used();
  const output = await run();
  const seconds = used() - before;
  await Promise.all([input.uncache(), output?.uncache()]);
  return seconds;
}

const rows: string[][] = [];
const verdicts: Verdict[] = [];
const words = process.argv.slice(2);
for (const each of cases.filter(({ name }) => words.every((word) => name.includes(word)))) {
  const [least, usual] = each.sizes;
  const runs: number[][] = [[], [], []];
  // Until V8 has compiled the hot code, a small job costs more than its share.
  await secondsFor(each, 4 * usual);
  for (let round = 0; round < ROUNDS; round++) {
    for (let run = 0; run < SMALL_RUNS; run++) {
      runs[0].push(await secondsFor(each, least));
      runs[1].push(await secondsFor(each, usual));
    }
    runs[2].push(await secondsFor(each, 10 * usual));
  }
  const [fixed, small, large] = runs.map(median);
  // Ten times the ratio of what each further epoch, partition or column costs: 10 for a cost in proportion.
  const growth = (10 * ((large - fixed) / (10 * usual - least))) / ((small - fixed) / (usual - least));
  console.error(`${each.name}: ${[fixed, small, large].map(figure).join(', ')} s, growth ${growth.toFixed(1)}`);
  rows.push([each.name, `${least}, ${usual}, ${10 * usual}`, ...[fixed, small, large].map(figure), growth.toFixed(1)]);
  verdicts.push([`${each.name} grows at most ${LIMIT} times`, (large / small).toFixed(1), large / small <= LIMIT]);
}
await cluster.stop();
rmSync(folder, { recursive: true });
if (rows.length === 0) throw new Error(`No case has "${words.join(' ')}" in its name.`);
printTable('Processor seconds', ['', 'Sizes', 'Smallest', 'Usual', 'Ten times', 'Growth without the fixed cost'], rows);
printVerdicts('Growth', verdicts);
