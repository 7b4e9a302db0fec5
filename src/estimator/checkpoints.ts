/** Writes an estimator's state into a checkpoint, and validates a checkpoint against the estimator that loads it. */

import { isDeepStrictEqual } from 'node:util';
import type { LayersModel } from '@tensorflow/tfjs';
import { quoteAll } from '../../shards/features/faults.ts';
import type { TabularEncoder } from '../../shards/features/tabular-encoder.ts';
import type { Warn } from '../../shards/features/warnings.ts';
import { packed } from '../checkpoint/header.ts';
import { type Checkpoint, CheckpointStore } from '../checkpoint/store.ts';
import type { Signature } from '../plan/signature.ts';
import { join } from '../storage/index.ts';
import type { WeightState } from '../training/protocol.ts';
import { type EncoderRecord, encodeAlike, recordOf, stepsRecordOf, trainedEncoder } from './encoder-record.ts';
import { differingColumns } from './first-release.ts';
import { warnOnce } from './programs.ts';
import type { EstimatorSettings } from './settings.ts';
import type { EstimatorState, TrainingState } from './state.ts';

interface StoredState extends EncoderRecord {
  /** The key's name is part of the file format. */
  readonly standing: TrainingState;
  readonly seed: number;
  readonly optimizer: string;
  readonly layers: readonly string[];
}

const COPY_PREFIX = 'copy:';
const ENCODER_FILE = 'trained-encoder.json';

export function storeFor({ modelDir }: EstimatorSettings, need: string): CheckpointStore {
  if (modelDir === undefined) throw new Error(`${need} needs a folder. Pass \`modelDir\` to Estimator.fromModel.`);
  return new CheckpointStore(modelDir);
}

export function toCheckpoint(
  settings: EstimatorSettings,
  { training, copies }: Pick<EstimatorState, 'training' | 'copies'>,
  weights: readonly WeightState[],
): Checkpoint {
  const state: Omit<StoredState, 'standing'> & { standing: object } = {
    standing: withPackedLists(training),
    seed: settings.seed,
    optimizer: settings.optimizer.spec.name,
    layers: outlineOf(settings.model),
    ...recordOf(settings),
  };
  const withCopies = weights.map((weight, index) => {
    const kept = Object.entries(copies).map(([name, copy]) => [COPY_PREFIX + name, copy[index]]);
    return { ...weight, extras: { ...weight.extras, ...Object.fromEntries(kept) } };
  });
  return { iteration: training.iteration, weights: withCopies, state };
}

function withPackedLists({ epochs, validations, actions, ...rest }: TrainingState): object {
  const stored = Object.entries(actions).map(([key, value]) => [key, Array.isArray(value) ? packed(value) : value]);
  return { ...rest, epochs: packed(epochs), validations: packed(validations), actions: Object.fromEntries(stored) };
}

/**
 * A checkpoint's weights under this model's names. They are matched by position, because tfjs names an unnamed layer by
 * how many layers the process has created. `settings` must have the checkpoint's encoder: see `settingsFor`.
 */
export function weightsFrom(checkpoint: Checkpoint, settings: EstimatorSettings, signature: Signature): WeightState[] {
  const stored = checkpoint.state as StoredState;
  const shapesOf = (weights: readonly { shape: readonly number[] }[]): string[] =>
    weights.map(({ shape }) => `[${shape.join(', ')}]`);
  const difference =
    firstDifference('weight', shapesOf(checkpoint.weights), shapesOf(signature.weights)) ??
    firstDifference('layer', stored.layers, outlineOf(settings.model));
  if (difference) refuse(checkpoint, settings, `is from another model: ${difference}`);
  return checkpoint.weights.map((weight, index) => ({
    ...weight,
    name: signature.weights[index].name,
    extras: Object.fromEntries(Object.entries(weight.extras).filter(([name]) => !name.startsWith(COPY_PREFIX))),
  }));
}

export function trainingStateOf(checkpoint: Checkpoint): TrainingState {
  return (checkpoint.state as StoredState).standing;
}

export function adoptSeed(checkpoint: Checkpoint, settings: EstimatorSettings): void {
  const { seed } = checkpoint.state as StoredState;
  if (settings.seedWasGiven && seed !== settings.seed)
    refuse(checkpoint, settings, `has the seed ${seed}, not ${settings.seed}`);
  settings.seed = seed;
}

/** Restores the checkpoint's training state into `state`, and returns the weights to continue from. */
export function resumeFrom(
  checkpoint: Checkpoint,
  settings: EstimatorSettings,
  state: EstimatorState,
  signature: Signature,
  sizes: readonly number[],
): WeightState[] {
  const weights = weightsFrom(checkpoint, settings, signature);
  const { standing: training, optimizer } = checkpoint.state as StoredState;
  const { name } = settings.optimizer.spec;
  if (optimizer !== name) refuse(checkpoint, settings, `holds the state of the optimizer ${optimizer}, not ${name}`);
  const otherData =
    training.soFar.rows > 0 &&
    firstDifference('the row count of partition', training.sizes.map(String), sizes.map(String));
  if (otherData) {
    const cause = `stopped within an epoch over other data: ${otherData}`;
    refuse(checkpoint, settings, cause, adviceOnMarkers(checkpoint, settings));
  }

  const copyKeys = Object.keys(checkpoint.weights[0]?.extras ?? {}).filter((key) => key.startsWith(COPY_PREFIX));
  state.copies = Object.fromEntries(
    copyKeys.map((key) => [key.slice(COPY_PREFIX.length), checkpoint.weights.map(({ extras }) => extras[key])]),
  );
  state.training = training;
  return weights;
}

function refuse({ iteration }: Checkpoint, { modelDir }: EstimatorSettings, cause: string, advice = ''): never {
  throw new Error(
    `The checkpoint of step ${iteration} in ${modelDir} ${cause}. ${advice}` +
      'Use the settings that made it, or choose another `modelDir` and take its weights with warmStart().',
  );
}

/** The program parses its files before the checkpoint is opened, so shardfit cannot apply this option itself. */
function adviceOnMarkers({ state }: Checkpoint, { givenEncoder, columns }: EstimatorSettings): string {
  const isFromText = (givenEncoder?.state ?? columns).reading?.file !== undefined;
  if (!isFromText || (state as StoredState).trainedEncoder) return '';
  return 'If release 0.1 began this run, pass `legacyMarkers: true` to readCsv or readJson to read missing values as it did. ';
}

function firstDifference(what: string, stored: readonly string[], here: readonly string[]): string | undefined {
  for (let index = 0; index < Math.max(stored.length, here.length); index++) {
    if (stored[index] !== here[index])
      return `${what} ${index} is ${stored[index] ?? 'absent'} there and ${here[index] ?? 'absent'} here`;
  }
  return undefined;
}

/** The class and activation of each layer. Names, initialisers and rates may differ between runs of one model. */
function outlineOf(model: LayersModel): string[] {
  return model.layers.flatMap((layer) => {
    if ('layers' in layer) return outlineOf(layer as LayersModel);
    const { activation } = layer as { activation?: { getClassName?(): string } };
    const kind = layer.getClassName() ?? layer.constructor.name;
    if (kind === 'InputLayer') return [];
    return activation?.getClassName ? `${kind} (${activation.getClassName()})` : kind;
  });
}

/** Returns `settings`, or a copy with the checkpoint's encoder and a model for it. The user's model is unchanged. */
export async function settingsFor(checkpoint: Checkpoint, settings: EstimatorSettings): Promise<EstimatorSettings> {
  const record = checkpoint.state as EncoderRecord;
  const { givenEncoder, encoder: current } = settings;
  if (record.steps !== stepsRecordOf(settings)) {
    refuse(checkpoint, settings, 'was trained with another pipeline, so its inputs mean something else');
  }
  if (record.encoder === undefined && !current) return settings;
  const encoder = givenEncoder && trainedEncoder(record, givenEncoder);
  if (!encoder || !current) {
    const cause = 'was trained with another encoder, so its inputs mean something else';
    refuse(checkpoint, settings, cause, adviceOnMarkers(checkpoint, settings));
  }
  if (encodeAlike(encoder, current)) return settings;
  const hasSameInputs = isDeepStrictEqual(encoder.inputs, current.inputs);
  const model = hasSameInputs ? settings.model : await modelFor(encoder, settings.model, checkpoint);
  if (model) return { ...settings, encoder, model };
  const path = join(settings.modelDir as string, ENCODER_FILE);
  await encoder.save(path);
  throw new Error(
    `The checkpoint of step ${checkpoint.iteration} in ${settings.modelDir} was trained with an encoder that ` +
      `treats ${quoteAll(differingColumns(encoder, current))} differently, and this model cannot be rebuilt for its inputs. ` +
      `To continue the run, build the model for await TabularEncoder.load(${JSON.stringify(path)}) instead of fitting an encoder.`,
  );
}

/**
 * Switches to the checkpoint's encoder, and returns whether that changed anything. The model is modified in place,
 * because the program holds a reference to it and expects it to be trained.
 */
export async function adoptEncoder(checkpoint: Checkpoint, settings: EstimatorSettings, warn: Warn): Promise<boolean> {
  const { encoder, model } = await settingsFor(checkpoint, settings);
  if (!encoder) return false;
  // Warn even if `encoderFor` has already picked this encoder to match the model's inputs.
  const warning = adoptionWarning(encoder, settings.givenEncoder as TabularEncoder);
  if (warning) warnOnce(settings, { onWarning: warn }, { kind: 'checkpoint', message: warning });
  if (encoder === settings.encoder) return false;
  Object.assign(settings.model, model);
  settings.encoder = encoder;
  return true;
}

/** Skips the sample weight column, which was removed with its own warning when the run began. */
function adoptionWarning(trained: TabularEncoder, given: TabularEncoder): string | undefined {
  const weights = trained.state.blanks?.map(({ column }) => column) ?? [];
  const columns = differingColumns(trained, given).filter((column) => !weights.includes(column));
  if (columns.length === 0) return undefined;
  return (
    `The run began with an encoder that treats ${quoteAll(columns)} differently from the one fitted now. ` +
    'It goes on with that encoder, and with a model for its inputs. To train with the new one, start a run in another folder.'
  );
}

async function modelFor(
  { inputs, featureCount }: TabularEncoder,
  model: LayersModel,
  checkpoint: Checkpoint,
): Promise<LayersModel | undefined> {
  const shapesOf = (weights: readonly { shape: readonly (number | null)[] }[]): string =>
    String(weights.map(({ shape }) => `[${shape}]`).sort());
  const suits = ({ weights }: LayersModel): boolean => shapesOf(weights) === shapesOf(checkpoint.weights);
  if (inputs.length !== model.inputs.length) return undefined;
  if (suits(model)) return model;
  const { withInputWidth } = await import('../model/resize.ts');
  // tfjs cannot rebuild a layer whose class is not registered.
  const resized = await withInputWidth(model, featureCount).catch(() => undefined);
  return resized && suits(resized) ? resized : undefined;
}
