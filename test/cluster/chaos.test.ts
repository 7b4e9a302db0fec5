// A few faults by default; `npm run test:chaos` makes it 100 for each way to exchange. CHAOS_SEED chooses others.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Accuracy, Adam, Cluster, Estimator, readCsv, SeveralIteration, TabularEncoder } from 'shardfit';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { ALL_APART, pretendHosts } from '../training/hosts.ts';
import { DIAMONDS, seededModel, weightsOf } from './diamonds.ts';
import { handles, isRunning } from './harness.ts';
import { Saboteur } from './saboteur.ts';

const FAULTS = Number(process.env.CHAOS_FAULTS ?? 3);
const SEED = Number(process.env.CHAOS_SEED ?? 1);
const FAULTS_PER_RUN = 5;
const ROWS = 6000;

const folder = mkdtempSync(join(tmpdir(), 'shardfit-chaos-'));
afterAll(() => rmSync(folder, { recursive: true }));
const path = join(folder, 'diamonds.csv');
const [header, ...lines] = readFileSync(DIAMONDS, 'utf8').split(/\r?\n/);
writeFileSync(path, [`id,${header}`, ...lines.slice(0, ROWS).map((line, id) => `${id},${line}`)].join('\n'));

/** Reads, shuffles, trains with validation and checkpoints, and predicts. Returns all that a user could observe. */
async function program(cluster: Cluster) {
  const data = await (await readCsv(path, { cluster, partitions: 4 })).repartition(6);
  const [train, held] = await data.randomSplit([0.8, 0.2], { seed: 1 });
  const encoder = await TabularEncoder.fit(train, { labelCol: 'cut' });
  const estimator = Estimator.fromModel({
    model: seededModel(encoder.featureCount, [32], encoder.classes.length),
    encoder,
    loss: 'sparseCategoricalCrossentropy',
    optimizer: new Adam({ learningRate: 1e-2 }),
    metrics: [new Accuracy()],
    clipNorm: 1,
    modelDir: mkdtempSync(join(folder, 'run-')),
    seed: 1,
  });
  const actedAt: number[] = [];
  const { epochs } = await estimator.fit(train, {
    batchSize: 64,
    epochs: 3,
    validationData: held,
    checkpointTrigger: new SeveralIteration(40),
    actions: [{ when: new SeveralIteration(25), run: ({ iteration }) => void actedAt.push(iteration) }],
    verbose: false,
  });
  const predicted = await (await estimator.predict(data)).collect();
  return {
    weights: weightsOf(estimator).bits,
    epochs: epochs.map(({ loss, validation }) => ({ loss, validation })),
    actedAt,
    scores: await estimator.evaluate(held),
    ids: [...(predicted.getChild('id') ?? [])],
    labels: [...(predicted.getChild('predictedLabel') ?? [])].join(),
  };
}

test.for([
  ['one host', () => 'here', SEED],
  ['sockets', ALL_APART, SEED + 1],
] as const)(
  `${FAULTS} kills, freezes and dropped connections change no result and leave no process, on %s`,
  {
    timeout: 120_000 + FAULTS * 15_000,
  },
  async ([, hostOf, seed]) => {
    const options = { executors: 3, threads: 1, heartbeatTimeoutSeconds: 1.5, maxFailures: 10 * FAULTS };
    const { cluster, driver } = await handles(await Cluster.local(options));
    onTestFinished(() => cluster.stop());
    await pretendHosts(cluster, hostOf);
    const saboteur = new Saboteur(driver, seed);
    const undisturbed = await program(cluster);
    expect(undisturbed.ids.toSorted((a, b) => a - b)).toEqual([...Array(ROWS).keys()]);
    expect(undisturbed.actedAt.slice(0, 3)).toEqual([25, 50, 75]);

    while (saboteur.faults.length < FAULTS) {
      const before = saboteur.faults.length;
      saboteur.arm(FAULTS_PER_RUN, FAULTS);
      const started = performance.now();
      const outcome = await program(cluster).catch((error) => error);
      const faults = saboteur.faults
        .slice(before)
        .map(({ kind, during }) => `${kind} in ${during}`)
        .join(', ');
      if (process.env.CHAOS_FAULTS) console.log(`${Math.round(performance.now() - started)} ms with ${faults}`);
      expect(outcome, faults).toEqual(undisturbed);
    }

    await cluster.stop();
    expect(saboteur.pids.size).toBeGreaterThan(options.executors);
    expect([...saboteur.pids].filter(isRunning)).toEqual([]);
  },
);
