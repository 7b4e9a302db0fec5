import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as tf from '@tensorflow/tfjs';
import { Cluster, XShards } from 'shardfit';
import { afterAll } from 'vitest';
import { Interleaving, shuffledOrder } from '../../src/training/schedule.ts';

// Without this, tfjs prints advice to install tfjs-node.
tf.env().set('PROD', true);

/** Gives the file's cluster of each size, started on first use. */
export function useClusters(options = {}) {
  const clusters = new Map();
  afterAll(() => Promise.all([...clusters.values()].map(async (cluster) => (await cluster).stop())));
  return (executors) => {
    if (!clusters.has(executors)) clusters.set(executors, Cluster.local({ executors, threads: 1, ...options }));
    return clusters.get(executors);
  };
}

export function useFolders() {
  const root = mkdtempSync(join(tmpdir(), 'shardfit-test-'));
  afterAll(() => rmSync(root, { recursive: true, force: true }));
  return () => mkdtempSync(join(root, 'case-'));
}

export function randomSource(seed) {
  let state = seed * 7919 + 1;
  return () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
}

export const COLUMNS = { featureCols: ['a', 'b', 'c'], labelCols: ['y'] };
export const QUIET = { ...COLUMNS, verbose: false };

/** Three features in [-1, 1]; the label `y` is the place of the largest. */
export function makeRows(count, seed = 1) {
  const random = randomSource(seed);
  return Array.from({ length: count }, (_, id) => {
    const [a, b, c] = [0, 0, 0].map(() => Math.fround(2 * random() - 1));
    return { id, a, b, c, y: [a, b, c].indexOf(Math.max(a, b, c)) };
  });
}

/** Gives the model's trainable weights values that depend on the seed alone. */
export function seeded(model, seed = 1) {
  const random = randomSource(seed);
  for (const weight of model.trainableWeights) {
    const scale = weight.shape.length > 1 ? 2 / Math.sqrt(weight.shape.at(-2)) : 0.2;
    const values = Float32Array.from({ length: weight.read().size }, () => (random() - 0.5) * scale);
    if (!weight.name.includes('gamma')) tf.tidy(() => void weight.write(tf.tensor(values, weight.shape)));
  }
  return model;
}

export function classifier({ units = 8, between = [], ...first } = {}) {
  const layers = [
    tf.layers.dense({ name: 'hidden', inputShape: [3], units, activation: 'tanh', ...first }),
    ...between,
    tf.layers.dense({ name: 'head', units: 3, activation: 'softmax' }),
  ];
  return seeded(tf.sequential({ layers }));
}

export const LOSS = 'sparseCategoricalCrossentropy';

export function weightsOf(model) {
  return Float32Array.from(model.weights.flatMap((weight) => [...weight.read().dataSync()]));
}

export function largestGap(first, second) {
  if (first.length !== second.length) throw new Error(`Lengths differ: ${first.length} and ${second.length}.`);
  return first.reduce((gap, value, index) => Math.max(gap, Math.abs(value - second[index])), 0);
}

/** Shards whose partitions have exactly these sizes. */
export function withSizes(cluster, rows, sizes) {
  let end = 0;
  const parts = sizes.map((size) => {
    end += size;
    return rows.slice(end - size, end);
  });
  return XShards.generate((partition) => parts[partition], { cluster, partitions: sizes.length });
}

/** The rows of each global batch, in order. */
export function* batchesOf(rows, sizes, { batchSize, seed = 1 }) {
  const interleaving = new Interleaving(sizes);
  const starts = sizes.map((_, partition) => sizes.slice(0, partition).reduce((a, b) => a + b, 0));
  for (let epoch = 0; ; epoch++) {
    const orders = sizes.map((size, partition) => shuffledOrder(size, seed, epoch, partition));
    for (let from = 0; from < rows.length; from += batchSize) {
      const [before, after] = [from, Math.min(rows.length, from + batchSize)].map((place) =>
        interleaving.countsBefore(place),
      );
      yield orders.flatMap((order, p) => [...order.subarray(before[p], after[p])].map((row) => rows[starts[p] + row]));
    }
  }
}

export function tensorOf(rows, columns) {
  return tf.tensor2d(rows.map((row) => columns.map((column) => row[column])));
}

/** Trains a compiled model with tfjs alone, and returns each step's loss. */
export async function trainWithTfjs(
  model,
  batches,
  steps,
  inputs = [COLUMNS.featureCols],
  labels = [COLUMNS.labelCols],
) {
  const losses = [];
  for (const batch of batches) {
    const [x, y] = [inputs, labels].map((lists) => lists.map((columns) => tensorOf(batch, columns)));
    losses.push([await model.trainOnBatch(x, y)].flat()[0]);
    tf.dispose([x, y]);
    if (losses.length === steps) return losses;
  }
}

/** Starts one of the scripts beside this file in a process of its own. */
export function startScript(name, settings) {
  const path = fileURLToPath(new URL(`scripts/${name}`, import.meta.url));
  const child = spawn(process.execPath, [path, JSON.stringify(settings)], {
    stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
  });
  const messages = [];
  let stderr = '';
  child.on('message', (message) => messages.push(message));
  child.stderr.on('data', (chunk) => {
    stderr += chunk;
  });
  return { child, ended: once(child, 'close').then(([code, signal]) => ({ code, signal, messages, stderr })) };
}
