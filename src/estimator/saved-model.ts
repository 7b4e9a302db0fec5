/** A saved estimator: a standard tfjs `model.json` and `weights.bin`, plus `shardfit.json` and the ONNX file. */

import { basename } from 'node:path';
import type { io, LayersModel } from '@tensorflow/tfjs';
import { encoderFromJSON } from '../../shards/features/pipeline.ts';
import { describeMetric, type MetricSpec, metricFromSpec } from '../metrics/resolve.ts';
import type { OptimizerSpec } from '../optim/optimizer.ts';
import { resolveOptimizer } from '../optim/resolve.ts';
import { dirname, join, type StoredFileSet, writeFileSet } from '../storage/index.ts';
import { wholeEncoder } from './encoding.ts';
import { fileIn, readModelFolder, requireModelFolder } from './model-folder.ts';
import {
  FORMAT,
  FORWARD_FILE,
  MODEL_FILE,
  MODEL_VERSION,
  SETTINGS_FILE,
  type ServedModel,
  type ServingHeader,
  WEIGHTS_FILE,
} from './model-format.ts';
import type { EstimatorOptions } from './options.ts';
import type { EstimatorSettings } from './settings.ts';

interface SavedSettings
  extends Pick<EstimatorOptions, 'lossWeights' | 'clipNorm' | 'clipValue' | 'seed' | 'engine'>,
    ServingHeader {
  readonly format: string;
  readonly version: number;
  /** Absent when any loss is a function. */
  readonly loss?: readonly string[];
  readonly optimizer: OptimizerSpec;
  readonly metrics: readonly MetricSpec[];
  /** Present for an ensemble whose members each learn from a loss of their own. */
  readonly trainsMembers?: true;
}

/** `extraFiles` are replaced atomically with the model. */
export async function saveEstimator(
  settings: EstimatorSettings,
  dir: string,
  extraFiles: Readonly<Record<string, Uint8Array>> = {},
): Promise<void> {
  const { model, losses, lossWeights, optimizer, metrics, clipping, seed, engine } = settings;
  const { header, onnx } = await servedModel(settings);
  const saved: SavedSettings = {
    format: FORMAT,
    version: MODEL_VERSION,
    loss: losses?.every((loss) => typeof loss === 'string') ? losses : undefined,
    lossWeights,
    optimizer: optimizer.toJSON(),
    metrics: metrics.flatMap((metric) => describeMetric(metric) ?? []),
    ...clipping,
    seed,
    engine,
    trainsMembers: settings.members && true,
    ...header,
  };
  const tf = await import('@tensorflow/tfjs');
  await model.save(
    tf.io.withSaveHandler(async (artifacts) => {
      const { weightData, weightSpecs = [], ...description } = artifacts;
      const weights = tf.io.CompositeArrayBuffer.join(weightData);
      const diverged = weightWithNaN(weightSpecs, weights);
      if (diverged) {
        throw new Error(
          `The model was not saved to ${dir}: its weight "${diverged}" holds NaN. ` +
            'Train it again with a lower learning rate or with `clipNorm`, or take the weights of an earlier checkpoint.',
        );
      }
      const modelJson = (path: string): Buffer =>
        Buffer.from(JSON.stringify({ ...description, weightsManifest: [{ paths: [path], weights: weightSpecs }] }));
      await writeFileSet(join(dir, SETTINGS_FILE), {
        header: saved,
        files: {
          [WEIGHTS_FILE]: new Uint8Array(weights),
          [MODEL_FILE]: modelJson(WEIGHTS_FILE),
          ...(onnx && { [FORWARD_FILE]: onnx }),
          ...extraFiles,
        },
        index: {
          name: MODEL_FILE,
          refersTo: [WEIGHTS_FILE],
          pointingInto: (subfolder) => modelJson(`${subfolder}/${WEIGHTS_FILE}`),
        },
      });
      return { modelArtifactsInfo: tf.io.getModelArtifactsInfoForJSON(artifacts) };
    }),
  );
}

type FittedSettings = Pick<EstimatorSettings, 'columns' | 'inputShapes' | 'threshold' | 'members'>;

export async function loadEstimator(dir: string): Promise<{ options: EstimatorOptions } & FittedSettings> {
  const stored = await requireModelFolder(dir);
  const saved = stored.header as unknown as SavedSettings;
  const { optimizer, metrics, encoder, columns, forward, threshold } = saved;
  // An allow-list: an untrusted folder must not be able to name a module to run or a path to write to.
  const { loss, lossWeights, fromLogits, clipNorm, clipValue, seed, engine } = saved;
  const options: EstimatorOptions = {
    ...{ loss, lossWeights, fromLogits, clipNorm, clipValue, seed, engine },
    model: await modelFrom(await artifactsIn(dir, MODEL_FILE, stored.files)),
    optimizer: resolveOptimizer(optimizer),
    metrics: metrics.map(metricFromSpec),
    encoder: encoder === undefined ? undefined : encoderFromJSON(encoder),
  };
  const inputShapes = forward && 'inputs' in forward ? forward.inputs.map(({ shape }) => [...shape]) : undefined;
  return { options, columns, inputShapes, threshold, members: saved.trainsMembers && {} };
}

/** Loads any tfjs layers model from disk, which tfjs itself can do only with tfjs-node. */
export async function readLayersModel(path: string): Promise<LayersModel> {
  return modelFrom(await readArtifacts(path));
}

/** Verifies the files if `save` wrote them. */
export async function readArtifacts(path: string): Promise<io.ModelArtifacts> {
  const [dir, name] = [dirname(path), basename(path)];
  const files = name === MODEL_FILE ? (await readModelFolder(dir))?.files : undefined;
  return artifactsIn(dir, name, files);
}

async function modelFrom(artifacts: io.ModelArtifacts): Promise<LayersModel> {
  const tf = await import('@tensorflow/tfjs');
  // Layers compute their shapes as they load, and unpatched tfjs gives a causal convolution the wrong length.
  await import('../model/causal-padding.ts');
  return tf.loadLayersModel(tf.io.fromMemory(artifacts));
}

async function artifactsIn(dir: string, name: string, verified: StoredFileSet['files']): Promise<io.ModelArtifacts> {
  const tf = await import('@tensorflow/tfjs');
  const path = join(dir, name);
  const json = parseModelJson(path, await fileIn(dir, name, verified));
  return tf.io.getModelArtifactsForJSON(json, async (manifest) => {
    const names = manifest.flatMap(({ paths }) => paths);
    const files = names.map((each) => join(dir, each)).join(', ');
    const bytes = Buffer.concat(await Promise.all(names.map((each) => fileIn(dir, each, verified))));
    const specs = tf.io.getWeightSpecs(manifest);
    const expected = specs.reduce((total, spec) => total + bytesOf(spec), 0);
    if (bytes.length !== expected) {
      throw new Error(`${files}: ${bytes.length} bytes where ${path} lists ${expected}. Save or copy the model again.`);
    }
    const weights = new Uint8Array(bytes).buffer;
    const diverged = weightWithNaN(specs, weights);
    if (diverged) {
      throw new Error(
        `${files}: the weight "${diverged}" holds NaN, because training diverged or the file is damaged. ` +
          'Restore the model from a copy, or train it again.',
      );
    }
    return [specs, weights];
  });
}

function parseModelJson(path: string, bytes: Buffer): io.ModelJSON {
  try {
    return JSON.parse(bytes.toString());
  } catch (cause) {
    throw new Error(`${path} cannot be read (${(cause as Error).message}). Save or copy the model again.`, { cause });
  }
}

function bytesOf({ shape, quantization }: io.WeightsManifestEntry): number {
  const bytesEach = quantization === undefined ? 4 : quantization.dtype === 'uint8' ? 1 : 2;
  return shape.reduce((size, length) => size * length, bytesEach);
}

/** Infinities are allowed, since a constant mask may hold them. */
function weightWithNaN(specs: readonly io.WeightsManifestEntry[], weights: ArrayBuffer): string | undefined {
  let end = 0;
  return specs.find((spec) => {
    const start = end;
    end += bytesOf(spec);
    const { dtype, quantization } = spec;
    if (quantization?.dtype === 'float16') return new Uint16Array(weights.slice(start, end)).some(isHalfNaN);
    if (quantization) return Number.isNaN(Number(quantization.scale) + Number(quantization.min));
    return dtype === 'float32' && new Float32Array(weights.slice(start, end)).includes(Number.NaN);
  })?.name;
}

const isHalfNaN = (bits: number): boolean => (bits & 0x7fff) > 0x7c00;

/** Everything that a predictor needs. A compile error is stored in the header, since it must not fail a save. */
export async function servedModel(settings: EstimatorSettings): Promise<ServedModel> {
  const { model, inputShapes, columns, fromLogits, threshold } = settings;
  const header = { fromLogits, threshold, columns, encoder: wholeEncoder(settings)?.toJSON() };
  const { exportOnnx } = await import('../compiler/export.ts');
  const { inputIdsOf, roundedIdsOf, tensorSlots } = await import('../compiler/signature.ts');
  try {
    const onnx = await exportOnnx(model, inputShapes);
    const slots = tensorSlots({ model, inputShapes });
    const [ids, roundedIds] = [inputIdsOf(model), roundedIdsOf(model)];
    const inputs = slots.inputs.map((slot, input) => ({ ...slot, ids: ids[input], roundedIds: roundedIds[input] }));
    const outputs = slots.outputs.map(({ name, shape }) => ({ name, shape }));
    return { header: { ...header, forward: { inputs, outputs } }, onnx };
  } catch (error) {
    return { header: { ...header, forward: { refusal: error instanceof Error ? error.message : String(error) } } };
  }
}
