/** What an estimator puts into a checkpoint, and whether a checkpoint suits an estimator. */
import type { LayersModel } from '@tensorflow/tfjs';
import { packed } from '../checkpoint/header.ts';
import { type Checkpoint, CheckpointStore } from '../checkpoint/store.ts';
import type { Signature } from '../plan/signature.ts';
import type { WeightState } from '../training/protocol.ts';
import { type EncoderRecord, recordOf } from './encoder-record.ts';
import type { EstimatorSettings } from './settings.ts';
import type { EstimatorState, TrainingState } from './state.ts';

interface StoredState extends EncoderRecord {
  readonly standing: TrainingState;
  readonly seed: number;
  readonly optimizer: string;
  readonly layers: readonly string[];
}

const COPY = 'copy:';

export function storeFor({ modelDir }: EstimatorSettings, need: string): CheckpointStore {
  if (modelDir === undefined) throw new Error(`${need} needs a folder. Pass \`modelDir\` to Estimator.fromModel.`);
  return new CheckpointStore(modelDir);
}

export function toCheckpoint(
  settings: EstimatorSettings,
  { standing, copies }: Pick<EstimatorState, 'standing' | 'copies'>,
  weights: readonly WeightState[],
): Checkpoint {
  const state: Omit<StoredState, 'standing'> & { standing: object } = {
    standing: withPackedLists(standing),
    seed: settings.seed,
    optimizer: settings.optimizer.spec.name,
    layers: outlineOf(settings.model),
    ...recordOf(settings),
  };
  const withCopies = weights.map((weight, index) => {
    const kept = Object.entries(copies).map(([name, copy]) => [COPY + name, copy[index]]);
    return { ...weight, extras: { ...weight.extras, ...Object.fromEntries(kept) } };
  });
  return { iteration: standing.iteration, weights: withCopies, state };
}

function withPackedLists({ epochs, validations, actions, ...rest }: TrainingState): object {
  const remembered = Object.entries(actions).map(([key, value]) => [key, Array.isArray(value) ? packed(value) : value]);
  return { ...rest, epochs: packed(epochs), validations: packed(validations), actions: Object.fromEntries(remembered) };
}

/**
 * A checkpoint's weights under this model's names. They are matched by place, because tfjs numbers unnamed layers
 * by how many the process has made before. `settings` must have the checkpoint's encoder: see `settingsFor`.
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
    extras: Object.fromEntries(Object.entries(weight.extras).filter(([name]) => !name.startsWith(COPY))),
  }));
}

export function standingOf(checkpoint: Checkpoint): TrainingState {
  return (checkpoint.state as StoredState).standing;
}

export function endsItsFit(checkpoint: Checkpoint): boolean {
  return standingOf(checkpoint).unfinished === undefined;
}

export function adoptSeed(checkpoint: Checkpoint, settings: EstimatorSettings): void {
  const { seed } = checkpoint.state as StoredState;
  if (settings.seedWasGiven && seed !== settings.seed)
    refuse(checkpoint, settings, `has the seed ${seed}, not ${settings.seed}`);
  settings.seed = seed;
}

/** Puts the estimator where the checkpoint stood, and returns the weights to go on from. */
export function resumeFrom(
  checkpoint: Checkpoint,
  settings: EstimatorSettings,
  memory: EstimatorState,
  signature: Signature,
  sizes: readonly number[],
): WeightState[] {
  const weights = weightsFrom(checkpoint, settings, signature);
  const { standing, optimizer } = checkpoint.state as StoredState;
  const { name } = settings.optimizer.spec;
  if (optimizer !== name) refuse(checkpoint, settings, `holds the state of the optimizer ${optimizer}, not ${name}`);
  const otherData =
    standing.soFar.rows > 0 &&
    firstDifference('the row count of partition', standing.sizes.map(String), sizes.map(String));
  if (otherData) {
    const cause = `stopped within an epoch over other data: ${otherData}`;
    refuse(checkpoint, settings, cause, adviceOnMarkers(checkpoint, settings));
  }

  const copyKeys = Object.keys(checkpoint.weights[0]?.extras ?? {}).filter((key) => key.startsWith(COPY));
  memory.copies = Object.fromEntries(
    copyKeys.map((key) => [key.slice(COPY.length), checkpoint.weights.map(({ extras }) => extras[key])]),
  );
  memory.standing = standing;
  return weights;
}

export function refuse({ iteration }: Checkpoint, { modelDir }: EstimatorSettings, cause: string, advice = ''): never {
  throw new Error(
    `The checkpoint of step ${iteration} in ${modelDir} ${cause}. ${advice}` +
      'Use the settings that made it, or choose another modelDir and take its weights with warmStart().',
  );
}

/** The program has read its files, and dropped or filled their gaps, before anything knows of the checkpoint. */
export function adviceOnMarkers({ state }: Checkpoint, { givenEncoder, columns }: EstimatorSettings): string {
  const isFromText = (givenEncoder?.state ?? columns).reading?.file !== undefined;
  if (!isFromText || (state as StoredState).trainedEncoder) return '';
  return 'If release 0.1 began this run, pass legacyMarkers: true to readCsv or readJson, which gives its missing values. ';
}

function firstDifference(what: string, stored: readonly string[], here: readonly string[]): string | undefined {
  for (let index = 0; index < Math.max(stored.length, here.length); index++) {
    if (stored[index] !== here[index])
      return `${what} ${index} is ${stored[index] ?? 'absent'} there and ${here[index] ?? 'absent'} here`;
  }
  return undefined;
}

/** The kinds and activations of the layers. Names, initialisers and rates may differ between runs of one model. */
function outlineOf(model: LayersModel): string[] {
  return model.layers.flatMap((layer) => {
    if ('layers' in layer) return outlineOf(layer as LayersModel);
    const { activation } = layer as { activation?: { getClassName?(): string } };
    const kind = layer.getClassName() ?? layer.constructor.name;
    if (kind === 'InputLayer') return [];
    return activation?.getClassName ? `${kind} (${activation.getClassName()})` : kind;
  });
}
