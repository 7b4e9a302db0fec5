/** A saved estimator: a standard tfjs `model.json` and `weights.bin`, with `shardfit.json` beside them. */
import { mkdir, readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { io, LayersModel } from '@tensorflow/tfjs';
import writeFileAtomic from 'write-file-atomic';
import { TabularEncoder } from '../../shards/features/tabular-encoder.ts';
import { describeMetric, type MetricSpec, metricFromSpec } from '../metrics/resolve.ts';
import type { OptimizerSpec } from '../optim/optimizer.ts';
import { resolveOptimizer } from '../optim/resolve.ts';
import type { EstimatorOptions } from './options.ts';
import type { Settings } from './settings.ts';

const FORMAT = 'shardfit-estimator';
const VERSION = 1;
const [MODEL_FILE, WEIGHTS_FILE, SETTINGS_FILE] = ['model.json', 'weights.bin', 'shardfit.json'];

interface SavedSettings
  extends Pick<EstimatorOptions, 'lossWeights' | 'fromLogits' | 'clipNorm' | 'clipValue' | 'seed' | 'engine'> {
  readonly format: string;
  readonly version: number;
  /** Absent when any of them is a function. */
  readonly loss?: readonly string[];
  readonly optimizer: OptimizerSpec;
  readonly metrics: readonly MetricSpec[];
  readonly encoder?: unknown;
  readonly columns: Settings['columns'];
}

export async function saveEstimator(settings: Settings, dir: string): Promise<void> {
  const { model, losses, lossWeights, fromLogits, optimizer, metrics, encoder, clipping, seed, engine, columns } =
    settings;
  const saved: SavedSettings = {
    format: FORMAT,
    version: VERSION,
    loss: losses?.every((loss) => typeof loss === 'string') ? losses : undefined,
    lossWeights,
    fromLogits,
    optimizer: optimizer.toJSON(),
    metrics: metrics.flatMap((metric) => describeMetric(metric) ?? []),
    ...clipping,
    seed,
    engine,
    columns,
    encoder: encoder?.toJSON(),
  };
  const tf = await import('@tensorflow/tfjs');
  await mkdir(dir, { recursive: true });
  await model.save(
    tf.io.withSaveHandler(async (artifacts) => {
      const { weightData, weightSpecs = [], ...description } = artifacts;
      const manifest = { ...description, weightsManifest: [{ paths: [WEIGHTS_FILE], weights: weightSpecs }] };
      await writeFileAtomic(join(dir, WEIGHTS_FILE), Buffer.from(tf.io.CompositeArrayBuffer.join(weightData)));
      await writeFileAtomic(join(dir, MODEL_FILE), JSON.stringify(manifest));
      return { modelArtifactsInfo: tf.io.getModelArtifactsInfoForJSON(artifacts) };
    }),
  );
  await writeFileAtomic(join(dir, SETTINGS_FILE), `${JSON.stringify(saved, null, 2)}\n`);
}

export async function loadEstimator(dir: string): Promise<{ options: EstimatorOptions; columns: Settings['columns'] }> {
  const saved = await readJson<SavedSettings>(join(dir, SETTINGS_FILE));
  const { format, version, optimizer, metrics, encoder, columns } = saved;
  if (format !== FORMAT) throw new Error(`${join(dir, SETTINGS_FILE)} was not written by Estimator.save.`);
  if (version > VERSION) {
    throw new Error(
      `${dir} was saved in format version ${version}, and this release reads up to ${VERSION}. Upgrade shardfit.`,
    );
  }
  // Only these are taken: a folder from elsewhere must not name a module to run or a place to write to.
  const { loss, lossWeights, fromLogits, clipNorm, clipValue, seed, engine } = saved;
  const options: EstimatorOptions = {
    ...{ loss, lossWeights, fromLogits, clipNorm, clipValue, seed, engine },
    model: await loadModel(join(dir, MODEL_FILE)),
    optimizer: resolveOptimizer(optimizer),
    metrics: metrics.map(metricFromSpec),
    encoder: encoder === undefined ? undefined : TabularEncoder.fromJSON(encoder),
  };
  return { options, columns };
}

/** Loads any tfjs layers model from disk, which tfjs itself can do only with tfjs-node. */
export async function loadModel(path: string): Promise<LayersModel> {
  const tf = await import('@tensorflow/tfjs');
  // Layers take their shapes as they are loaded, and tfjs alone gives a causal convolution the wrong length.
  await import('../model/causal-padding.ts');
  return tf.loadLayersModel(tf.io.fromMemory(await readArtifacts(path)));
}

export async function readArtifacts(path: string): Promise<io.ModelArtifacts> {
  const tf = await import('@tensorflow/tfjs');
  return tf.io.getModelArtifactsForJSON(await readJson<io.ModelJSON>(path), async (manifest) => {
    const files = manifest.flatMap(({ paths }) => paths).map((file) => join(dirname(path), file));
    const bytes = Buffer.concat(await Promise.all(files.map((file) => readFile(file))));
    const specs = tf.io.getWeightSpecs(manifest);
    const expected = specs.reduce(
      (total, { shape, quantization }) => total + tf.util.sizeFromShape(shape) * bytesEach(quantization?.dtype),
      0,
    );
    if (bytes.length !== expected) {
      throw new Error(
        `${files.join(', ')}: ${bytes.length} bytes where ${path} lists ${expected}. Save or copy the model again.`,
      );
    }
    return [specs, new Uint8Array(bytes).buffer];
  });
}

function bytesEach(quantized: string | undefined): number {
  return quantized === undefined ? 4 : quantized === 'uint8' ? 1 : 2;
}

async function readJson<Content>(path: string): Promise<Content> {
  try {
    return JSON.parse(await readFile(path, 'utf8'));
  } catch (cause) {
    const isMissing = (cause as NodeJS.ErrnoException).code === 'ENOENT';
    const problem = isMissing ? 'does not exist' : `cannot be read (${(cause as Error).message})`;
    throw new Error(`${path} ${problem}. Give the folder that a model was saved to.`, { cause });
  }
}
