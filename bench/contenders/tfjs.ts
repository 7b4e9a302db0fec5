/** Plain `model.fit`, on tfjs-node or on the WebAssembly backend. */
import { createRequire } from 'node:module';
import type * as tfjs from '@tensorflow/tfjs';
import { learningRate, workloads } from '../workloads.ts';
import { readDataset, report, requestedSteps, secondsSince } from './protocol.ts';

async function load(backend: string): Promise<typeof tfjs> {
  if (backend === 'node')
    return createRequire(new URL('../../test/interop/', import.meta.url))('@tensorflow/tfjs-node');
  const tf = await import('@tensorflow/tfjs');
  await import('@tensorflow/tfjs-backend-wasm');
  if (!(await tf.setBackend('wasm'))) throw new Error('The WebAssembly backend of tfjs did not start.');
  return tf;
}

const [name, folder, backend] = process.argv.slice(2);
const workload = workloads[name];
const { batchSize, stepsPerEpoch } = workload;
const tf = await load(backend);
tf.enableProdMode();

const { inputs, labels } = readDataset(folder, workload);
const features = workload.inputs.map(({ shape }, index) => tf.tensor(inputs[index], [labels.length, ...shape]));
// One-hot labels spare tfjs the conversion in every step.
const targets = tf.oneHot(tf.tensor1d(labels, 'int32'), workload.classes).toFloat();
const model = workload.model(tf);
model.compile({ optimizer: tf.train.adam(learningRate), loss: 'categoricalCrossentropy' });

async function train(wanted: number): Promise<void> {
  const epochs = Math.ceil(wanted / stepsPerEpoch);
  const steps = Math.ceil(wanted / epochs);
  const [y, ...x] = [targets, ...features].map((tensor) => tensor.slice(0, steps * batchSize));
  const start = performance.now();
  const { history } = await model.fit(x, y, { batchSize, epochs, verbose: 0, yieldEvery: 'never' });
  report({ steps: steps * epochs, seconds: secondsSince(start), loss: Number(history.loss.at(-1)) });
  tf.dispose([y, ...x]);
}

for await (const steps of requestedSteps()) await train(steps);
