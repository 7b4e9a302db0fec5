import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { LayersModel } from '@tensorflow/tfjs';
import { CheckpointStore } from '../checkpoint/store.ts';
import { readArtifacts } from './saved-model.ts';

export interface WarmStartOptions {
  /** Takes this checkpoint of a `modelDir`. Default: a saved model in the folder, else its newest checkpoint. */
  readonly checkpoint?: number | 'best';
}

export interface WarmStartReport {
  readonly loaded: readonly string[];
  /** The model's weights that keep their values. */
  readonly skipped: readonly { readonly name: string; readonly reason: string }[];
  /** Stored weights that the model has no name for. */
  readonly unused: readonly string[];
}

interface StoredWeight {
  readonly name: string;
  readonly shape: readonly number[];
  readonly values: Float32Array;
}

export async function warmStart(
  model: LayersModel,
  dir: string,
  { checkpoint }: WarmStartOptions,
): Promise<WarmStartReport> {
  const tf = await import('@tensorflow/tfjs');
  const stored = new Map((await readStored(dir, checkpoint)).map((weight) => [weight.name, weight]));
  const loaded: string[] = [];
  const skipped: { name: string; reason: string }[] = [];
  for (const weight of model.weights) {
    const name = weight.originalName;
    const source = stored.get(name);
    if (!source) skipped.push({ name, reason: 'no stored weight has this name' });
    else if (String(source.shape) !== String(weight.shape)) {
      skipped.push({
        name,
        reason: `its shape is [${weight.shape.join(', ')}], and the stored one's [${source.shape.join(', ')}]`,
      });
    } else {
      tf.tidy(() => void weight.write(tf.tensor(source.values, [...source.shape])));
      loaded.push(name);
    }
  }
  const names = model.weights.map(({ originalName }) => originalName);
  if (loaded.length === 0) {
    throw new Error(
      `No weight in ${dir} has the name and shape of one in the model: it holds ${[...stored.keys()].slice(0, 4).join(', ')}, ` +
        `and the model ${names.slice(0, 4).join(', ')}. Give the layers that should match the same \`name\`.`,
    );
  }
  return { loaded, skipped, unused: [...stored.keys()].filter((name) => !names.includes(name)) };
}

async function readStored(dir: string, which: WarmStartOptions['checkpoint']): Promise<readonly StoredWeight[]> {
  const modelPath = dir.endsWith('.json') ? dir : join(dir, 'model.json');
  if (which === undefined && existsSync(modelPath)) return readSavedWeights(modelPath);
  const store = new CheckpointStore(dir);
  const checkpoint = await (which === undefined
    ? store.newest((message) => console.warn(`shardfit: ${message}`))
    : store.read(which));
  if (checkpoint) return checkpoint.weights;
  throw new Error(`${dir} holds neither a model.json nor a checkpoint. Give a folder from save(), or a modelDir.`);
}

async function readSavedWeights(path: string): Promise<StoredWeight[]> {
  const tf = await import('@tensorflow/tfjs');
  const { weightData = [], weightSpecs = [] } = await readArtifacts(path);
  return Object.entries(tf.io.decodeWeights(weightData, weightSpecs)).map(([name, tensor]) => {
    const values = Float32Array.from(tensor.dataSync());
    tensor.dispose();
    return { name, shape: tensor.shape, values };
  });
}
