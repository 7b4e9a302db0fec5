/**
 * Peak memory with 100 million weights under Adam. Each case has a driver process of its own, and goes through all that
 * moves the weights: epochs with validation, an action and checkpoints, a lost executor, a second fit, and `evaluate`.
 * Another process then resumes from the checkpoint.
 */
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { Cluster, EveryEpoch } from 'shardfit';
import { keepOnSockets } from '../harness/calls.ts';
import { makeDataset } from '../harness/dataset.ts';
import { figure, printTable } from '../harness/markdown.ts';
import { residentMegabytes } from '../harness/memory.ts';
import { estimatorOf, fitOptions, shardsOf } from '../harness/training.ts';
import { printVerdicts } from '../harness/verdicts.ts';
import { classifier, through, type Workload } from '../workloads.ts';

const MODELS: Record<string, Workload> = {
  dense: {
    batchSize: 32,
    stepsPerEpoch: 3,
    inputs: [{ name: 'features', shape: [4096] }],
    classes: 2,
    model(tf) {
      const input = tf.input({ shape: [4096] });
      const layers = Array.from({ length: 6 }, () =>
        tf.layers.dense({
          units: 4096,
          activation: 'relu',
          kernelInitializer: tf.initializers.constant({ value: 1e-4 }),
        }),
      );
      return classifier(tf, [input], through(input, ...layers), 2);
    },
  },
  table: {
    batchSize: 1024,
    stepsPerEpoch: 3,
    inputs: [{ name: 'item', shape: [1], ids: 10_000_000 }],
    classes: 2,
    model(tf) {
      const input = tf.input({ shape: [1], dtype: 'int32' });
      const table = tf.layers.embedding({ inputDim: 10_000_000, outputDim: 10, embeddingsInitializer: 'ones' });
      return classifier(tf, [input], through(input, table, tf.layers.flatten()), 2);
    },
  },
};

const LAYOUTS = {
  one: { title: 'One executor', executors: 1 },
  shared: { title: 'Two, with shared memory', executors: 2 },
  sockets: { title: 'Two, over sockets', executors: 2 },
};
type Layout = keyof typeof LAYOUTS;

/** In sizes of the model. */
interface Peaks {
  readonly driver: number;
  readonly executor: number;
}

async function train(workload: Workload, layout: Layout, modelDir: string, resume: boolean): Promise<Peaks> {
  const cluster = await Cluster.local({ executors: LAYOUTS[layout].executors });
  if (layout === 'sockets') await keepOnSockets(cluster);
  let executor = 0;
  const note = (): void => {
    for (const { pid } of cluster.executors) executor = Math.max(executor, residentMegabytes(pid, 'VmHWM'));
  };
  const data = await shardsOf(cluster, workload, makeDataset(workload));
  const estimator = estimatorOf(workload, { modelDir });
  const options = { ...fitOptions(workload), validationData: data, keepCheckpoints: 1, epochs: 1 };
  if (resume) await estimator.fit(data, { ...options, resume });
  else {
    let steps = 0;
    const onBatchEnd = (): void => {
      if (++steps !== 5) return;
      note();
      process.kill(cluster.executors[0].pid, 'SIGKILL');
    };
    const actions = [{ when: new EveryEpoch(), run() {} }];
    await estimator.fit(data, { ...options, epochs: 2, actions, callbacks: { onBatchEnd } });
    await estimator.fit(data, options);
    const { featureCols, labelCols } = options;
    await estimator.evaluate(data, { featureCols, labelCols });
  }
  note();
  await cluster.stop();
  const megabytes = (4 * estimator.getModel().countParams()) / 2 ** 20;
  return { driver: residentMegabytes(process.pid, 'VmHWM') / megabytes, executor: executor / megabytes };
}

function measure(model: string, layout: string): Peaks {
  const modelDir = mkdtempSync(join(tmpdir(), 'shardfit-large-'));
  try {
    const runs: Peaks[] = [[], ['--resume']].map((flags) => {
      const call = [...process.execArgv, process.argv[1], '--model', model, '--layout', layout, '--in', modelDir];
      return JSON.parse(String(execFileSync(process.execPath, [...call, ...flags], { stdio: ['ignore', 'pipe', 2] })));
    });
    const [driver, executor] = (['driver', 'executor'] as const).map((of) => Math.max(...runs.map((run) => run[of])));
    return { driver, executor };
  } finally {
    rmSync(modelDir, { recursive: true });
  }
}

const text = { type: 'string' } as const;
const { values } = parseArgs({ options: { model: text, layout: text, in: text, resume: { type: 'boolean' } } });
if (values.in) {
  const peaks = await train(MODELS[values.model as string], values.layout as Layout, values.in, values.resume ?? false);
  console.log(JSON.stringify(peaks));
} else {
  const models = values.model ? [values.model] : Object.keys(MODELS);
  const layouts = (values.layout ? [values.layout] : Object.keys(LAYOUTS)) as Layout[];
  const results = layouts.map((layout) => models.map((model) => measure(model, layout)));
  printTable(
    "Peak resident memory over the model's size",
    ['Executors', ...models.flatMap((model) => [`${model}: driver`, `${model}: executor`])],
    layouts.map((layout, row) => [
      LAYOUTS[layout].title,
      ...results[row].flatMap(({ driver, executor }) => [figure(driver), figure(executor)]),
    ]),
  );
  printVerdicts(
    'Large models',
    (['driver', 'executor'] as const).map((of) => {
      const highest = Math.max(...results.flat().map((peaks) => peaks[of]));
      return [`The ${of} peaks under 5 times the model's size`, figure(highest), highest < 5];
    }),
  );
}
