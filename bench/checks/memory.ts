/** Whether memory levels off: over one long fit, and over many rounds of fit, checkpoints, evaluate and predict. */
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { Cluster, MaxIteration, SeveralIteration } from 'shardfit';
import { makeDataset } from '../harness/dataset.ts';
import { residentMegabytes } from '../harness/memory.ts';
import { estimatorOf, fitOptions, shardsOf } from '../harness/training.ts';
import { printVerdicts, type Verdict } from '../harness/verdicts.ts';
import { type Workload, workloads } from '../workloads.ts';

/** Megabytes of the driver and of each executor, sampled over a run. */
class Samples {
  readonly #pids: number[];
  readonly #samples: number[][] = [];

  constructor(cluster: Cluster) {
    this.#pids = [process.pid, ...cluster.executors.map(({ pid }) => pid)];
  }

  take(): void {
    this.#samples.push(this.#pids.map((pid) => residentMegabytes(pid, 'VmRSS')));
  }

  /** Heaps and the JIT settle in the first half of a run. Peaks are compared because collection makes a sawtooth. */
  verdict(run: string): Verdict {
    const peaks = (samples: number[][]): number[] =>
      this.#pids.map((_, index) => Math.max(...samples.map((sample) => sample[index])));
    const [early, late] = [this.#samples.slice(0, this.#samples.length / 2), this.#samples].map(peaks);
    const figures = early.map((megabytes, index) => `${megabytes.toFixed(0)} → ${late[index].toFixed(0)}`);
    return [
      `${run}: no process grows 10% in the second half`,
      `${figures.join(', ')} MB`,
      late.every((megabytes, index) => megabytes < 1.1 * early[index]),
    ];
  }
}

async function longFit(cluster: Cluster, name: string): Promise<Verdict[]> {
  const workload = workloads[name];
  const samples = new Samples(cluster);
  await estimatorOf(workload).fit(await shardsOf(cluster, workload, makeDataset(workload)), {
    ...fitOptions(workload),
    endTrigger: new MaxIteration(20_000),
    actions: [{ when: new SeveralIteration(1000), run: () => samples.take() }],
  });
  return [samples.verdict(`20,000 steps of \`${name}\``)];
}

const normalised: Workload = {
  ...workloads.mlp,
  stepsPerEpoch: 100,
  model: ({ layers, sequential }) =>
    sequential({
      layers: [
        layers.dense({ inputShape: [108], units: 64, activation: 'relu' }),
        layers.batchNormalization(),
        layers.dense({ units: 2, activation: 'softmax' }),
      ],
    }),
};

async function manyRounds(cluster: Cluster): Promise<Verdict[]> {
  const modelDir = mkdtempSync(join(tmpdir(), 'shardfit-memory-'));
  const data = await shardsOf(cluster, normalised, makeDataset(normalised));
  const estimator = estimatorOf(normalised, { modelDir });
  const samples = new Samples(cluster);
  const tensors: number[] = [];
  for (let round = 0; round < 20; round++) {
    await estimator.fit(data, { ...fitOptions(normalised), epochs: 1, checkpointTrigger: new SeveralIteration(40) });
    await estimator.evaluate(data);
    await (await estimator.predict(data)).count();
    samples.take();
    tensors.push(tf.memory().numTensors);
  }
  rmSync(modelDir, { recursive: true });
  return [
    samples.verdict('20 rounds of fit (2,000 steps with batch normalisation, 60 checkpoints), evaluate and predict'),
    [
      "The driver's tensor count is the same after each round",
      [...new Set(tensors)].join(', '),
      new Set(tensors).size === 1,
    ],
  ];
}

const verdicts: Verdict[] = [];
const names = process.argv.length > 2 ? process.argv.slice(2) : ['mlp'];
for (const run of [...names.map((name) => (cluster: Cluster) => longFit(cluster, name)), manyRounds]) {
  const cluster = await Cluster.local({ executors: 2 });
  verdicts.push(...(await run(cluster)));
  await cluster.stop();
}
printVerdicts('Resident memory of the driver and two executors', verdicts);
