// Trains through a killed executor, saves and serves, and prints as JSON what came of it and how the executors talked.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import * as tf from '@tensorflow/tfjs';
import { Cluster, Estimator, readCsv, SeveralIteration, TabularEncoder } from 'shardfit';
import { loadPredictor } from 'shardfit/serve';

const [path, folder] = process.argv.slice(2);

function channelsOf({ pid }) {
  const open = readdirSync(`/proc/${pid}/fd`).flatMap((descriptor) => {
    try {
      return readlinkSync(`/proc/${pid}/fd/${descriptor}`);
    } catch {
      return [];
    }
  });
  const named = readFileSync('/proc/net/unix', 'utf8').matchAll(/ (\d+) @shardfit-/g);
  return {
    unixSockets: [...named].some(([, inode]) => open.includes(`socket:[${inode}]`)),
    sharedMemory: open.some((target) => target.startsWith('/memfd:')),
  };
}

const cluster = await Cluster.local({ executors: 2 });
const data = await readCsv(path, { cluster, partitions: 4 });
const encoder = await TabularEncoder.fit(data, { labelCol: 'species' });
const dense = (options) =>
  tf.layers.dense({ ...options, kernelInitializer: tf.initializers.glorotUniform({ seed: 1 }) });
const model = tf.sequential({
  layers: [
    dense({ inputShape: [encoder.featureCount], units: 32, activation: 'tanh' }),
    dense({ units: encoder.classes.length, activation: 'softmax' }),
  ],
});
const loss = 'sparseCategoricalCrossentropy';
const settings = { loss, optimizer: 'adam', metrics: ['accuracy'], modelDir: `${folder}/run`, seed: 1 };
const estimator = Estimator.fromModel({ model, encoder, ...settings });

let channels;
function disturb() {
  if (channels) return;
  channels = cluster.executors.map(channelsOf);
  process.kill(cluster.executors[0].pid, 'SIGKILL');
}
await estimator.save(`${folder}/model`);
const actions = [{ when: new SeveralIteration(40), run: disturb }];
await estimator.fit(data, { batchSize: 32, epochs: 10, actions, verbose: false });
const { accuracy } = await estimator.evaluate(data);
await estimator.save(`${folder}/model`);

const messageOf = ({ message }) => message;
const row = {
  island: 'Biscoe',
  culmen_length_mm: 50,
  culmen_depth_mm: 15,
  flipper_length_mm: 220,
  body_mass_g: 5400,
  sex: 'MALE',
};
const served = await loadPredictor(`${folder}/model`).then((predictor) => predictor.predict(row), messageOf);
const onOnnx = await Estimator.fromModel({ model, encoder, loss, optimizer: 'sgd', backend: 'onnx' })
  .evaluate(data)
  .then(() => 'works', messageOf);
const onEngine = await Cluster.slurm({ executors: 1, host: '127.0.0.1', srun: '/absent/srun' }).catch(messageOf);
const weights = estimator
  .getModel()
  .getWeights()
  .flatMap((weight) => [...weight.dataSync()]);
await estimator.explain();
console.log(
  JSON.stringify({ accuracy, channels, weights, served, onOnnx, onEngine, ids: cluster.executors.map(({ id }) => id) }),
);
await cluster.stop();
