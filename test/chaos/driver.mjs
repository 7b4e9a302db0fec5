// A user's program, on the public API alone. It reports its progress to the test, and waits for a reply.
import { once } from 'node:events';
import * as tf from '@tensorflow/tfjs';
import { Cluster, Estimator, MaxEpoch, readCsv, SeveralIteration } from 'shardfit';
import { MODELS } from './models.mjs';
import { ACTION_EVERY, BATCH_SIZE, BLOCK, CHECKPOINT_EVERY, EPOCHS, ROWS, STEPS_PER_EPOCH } from './workload.mjs';

// Without this, tfjs prints advice to install tfjs-node.
tf.env().set('PROD', true);
process.once('disconnect', () => process.exit());

const { launcher, options, model, csv, modelDir } = JSON.parse(process.argv[2]);
const onListening = (url) => void process.send({ type: 'listening', url });
const cluster = await (launcher === 'local' ? Cluster.local(options) : Cluster.listen({ ...options, onListening }));

let told = '';
function tellMembers() {
  const pids = cluster.executors.map(({ pid }) => pid);
  if (String(pids) !== told) process.send({ type: 'members', pids });
  told = String(pids);
}
setInterval(tellMembers, 10).unref();

async function ask(message) {
  tellMembers();
  process.send(message);
  await once(process, 'message');
}

const blockEndAfter = (iteration) => iteration - (iteration % BLOCK) + BLOCK;
const endsBlocks = { fires: () => false, horizon: ({ iteration }) => ({ iteration: blockEndAfter(iteration) }) };

function reporter() {
  let epoch;
  let losses = [];
  return {
    onEpochBegin(begun) {
      epoch = begun;
      return ask({ type: 'gate', gate: epoch });
    },
    async onBatchEnd(batch, { loss }) {
      const step = epoch * STEPS_PER_EPOCH + batch + 1;
      losses.push([step, loss]);
      // No step before a checkpoint is taken again, so the test must have heard of them all by then.
      if (step % BLOCK > 0 && step % CHECKPOINT_EVERY > 0) return;
      await ask({ type: 'steps', losses });
      losses = [];
    },
    onTrainEnd: () => ask({ type: 'gate', gate: 'end' }),
  };
}

/** Reads, shuffles, trains with validation and checkpoints, and predicts. Returns all that a user could observe. */
async function program() {
  await ask({ type: 'gate', gate: 'read' });
  const data = await (await readCsv(csv, { cluster, partitions: 4 })).repartition(6);
  const [train, held] = await data.randomSplit([0.79, 0.21], { seed: 1 });
  if (Math.ceil((await train.count()) / BATCH_SIZE) !== STEPS_PER_EPOCH) throw new Error(`${ROWS} rows split badly.`);
  const { columns, ...settings } = await MODELS[model](train);
  const estimator = Estimator.fromModel({
    ...settings,
    loss: 'sparseCategoricalCrossentropy',
    engine: 'compiled',
    modelDir,
    seed: 1,
    onWarning: (warning) => process.send({ type: 'warning', kind: warning.kind, message: warning.message }),
  });
  const actedAt = [];
  const { epochs } = await estimator.fit(train, {
    ...columns,
    batchSize: BATCH_SIZE,
    endTrigger: new MaxEpoch(EPOCHS),
    validationData: held,
    checkpointTrigger: new SeveralIteration(CHECKPOINT_EVERY),
    keepCheckpoints: 2,
    resume: true,
    actions: [
      { when: new SeveralIteration(ACTION_EVERY), run: ({ iteration }) => void actedAt.push(iteration) },
      { when: endsBlocks, run() {} },
    ],
    callbacks: reporter(),
    verbose: false,
  });
  await ask({ type: 'gate', gate: 'predict' });
  const predicted = await (await estimator.predict(data)).collect();
  const weights = estimator.getModel().getWeights();
  return {
    actedAt,
    ids: [...predicted.getChild('id')].map(Number),
    explanation: await estimator.explain({ print: false }),
    accuracies: epochs.map(({ metrics, validation }) => [metrics.accuracy, validation.accuracy]),
    figures: {
      ...Object.fromEntries(weights.map((weight, at) => [`weight ${at}`, weight.dataSync()])),
      epochs: epochs.flatMap(({ loss, validation }) => [loss, validation.loss]),
      predictions: [...predicted.getChild('prediction')].flatMap((row) => [...row]),
      score: [(await estimator.evaluate(held)).loss],
    },
  };
}

// After a full disk, the user makes room and runs the program again on the same cluster.
for (let outcome; !outcome; ) {
  outcome = await program().catch(({ message, stack }) => ask({ type: 'failed', message, stack }));
  if (outcome) await ask({ type: 'done', outcome });
}
await cluster.stop();
process.disconnect();
