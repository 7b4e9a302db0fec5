/** The weights in a saved model or a checkpoint, and the encoder that they were trained with. */
import { basename } from 'node:path';
import { type Encoding, stepsOfEncoder } from '../../../shards/features/pipeline/encoding.ts';
import { encoderFromJSON } from '../../../shards/features/pipeline.ts';
import { CheckpointStore } from '../../checkpoint/store.ts';
import { dirname, exists, join } from '../../storage/index.ts';
import { type EncoderRecord, trainedEncoder } from '../encoder-record.ts';
import { readModelFolder } from '../model-folder.ts';
import { MODEL_FILE } from '../model-format.ts';
import { readArtifacts } from '../saved-model.ts';
import type { EstimatorSettings, FittedColumns } from '../settings.ts';

export interface StoredWeight {
  readonly name: string;
  readonly shape: readonly number[];
  readonly values: Float32Array;
}

export interface Stored {
  readonly weights: readonly StoredWeight[];
  /** A checkpoint of release 0.1 holds only a hash. This is `'unknown'` unless the given encoder matches that hash. */
  readonly encoding?: Encoding | 'unknown';
  readonly reading?: FittedColumns['reading'];
}

export async function readWarmStart(
  dir: string,
  which: number | 'best' | undefined,
  { givenEncoder, onWarning }: EstimatorSettings,
): Promise<Stored> {
  const modelPath = dir.endsWith('.json') ? dir : join(dir, MODEL_FILE);
  if (which === undefined && (await exists(modelPath))) return readSaved(modelPath);
  const store = new CheckpointStore(dir);
  const checkpoint = await (which === undefined
    ? store.newest((message) => onWarning({ kind: 'checkpoint', message }))
    : store.read(which));
  if (!checkpoint) {
    throw new Error(`${dir} holds neither a model.json nor a checkpoint. Give a folder from save(), or a modelDir.`);
  }
  return { weights: checkpoint.weights, encoding: encodingIn(checkpoint.state as EncoderRecord, givenEncoder) };
}

function encodingIn(record: EncoderRecord, given: EstimatorSettings['givenEncoder']): Stored['encoding'] {
  if (record.encoder !== undefined && !record.trainedEncoder) {
    const found = given && trainedEncoder(record, given);
    return found ? { steps: [], tabular: found.state } : 'unknown';
  }
  const steps = [
    ...JSON.parse(record.steps ?? '[]'),
    ...(record.trainedEncoder ? [JSON.parse(record.trainedEncoder.json)] : []),
  ];
  return steps.length > 0
    ? encodingFrom({ format: 'shardfit.Pipeline', version: 1, steps }, record.columns)
    : undefined;
}

function encodingFrom(json: unknown, { featureCols, labelCols }: FittedColumns = {}): Encoding {
  return { ...stepsOfEncoder(encoderFromJSON(json).toJSON()), featureCols, labelCols };
}

async function readSaved(path: string): Promise<Stored> {
  const tf = await import('@tensorflow/tfjs');
  const { weightData = [], weightSpecs = [] } = await readArtifacts(path);
  const weights = Object.entries(tf.io.decodeWeights(weightData, weightSpecs)).map(([name, tensor]) => {
    const values = Float32Array.from(tensor.dataSync());
    tensor.dispose();
    return { name, shape: tensor.shape, values };
  });
  const saved = basename(path) === MODEL_FILE ? await readModelFolder(dirname(path)) : undefined;
  const { encoder, columns } = (saved?.header ?? {}) as { encoder?: unknown; columns?: FittedColumns };
  return {
    weights,
    encoding: encoder === undefined ? undefined : encodingFrom(encoder, columns),
    reading: columns?.reading,
  };
}
