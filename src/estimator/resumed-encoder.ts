/** Gives an estimator the encoder that a checkpoint was trained with, and a model that takes what it makes. */

import { isDeepStrictEqual } from 'node:util';
import type { LayersModel } from '@tensorflow/tfjs';
import { quoteAll } from '../../shards/features/faults.ts';
import type { TabularEncoder } from '../../shards/features/tabular-encoder.ts';
import type { Warn } from '../../shards/features/warnings.ts';
import type { Checkpoint } from '../checkpoint/store.ts';
import { join } from '../storage/index.ts';
import { adviceOnMarkers, refuse } from './checkpoints.ts';
import { type EncoderRecord, encodeAlike, stepsRecordOf, trainedEncoder } from './encoder-record.ts';
import { differingColumns } from './first-release.ts';
import { warnOnce } from './programs.ts';
import type { EstimatorSettings } from './settings.ts';

const ENCODER_FILE = 'trained-encoder.json';

/** `settings` themselves, or a copy that suits the checkpoint. The user's model is left as it is. */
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
      `treats ${quoteAll(differingColumns(encoder, current))} otherwise, and this model cannot be rebuilt for its inputs. ` +
      `To go on with the run, build the model for await TabularEncoder.load(${JSON.stringify(path)}) instead of fitting an encoder.`,
  );
}

/** Whether anything had to change. The model changes in place, since the program holds it and expects it trained. */
export async function adoptEncoder(checkpoint: Checkpoint, settings: EstimatorSettings, warn: Warn): Promise<boolean> {
  const { encoder, model } = await settingsFor(checkpoint, settings);
  if (!encoder) return false;
  // A model that was built for the run's inputs has had its encoder from the start, which is news all the same.
  const warning = adoptionWarning(encoder, settings.givenEncoder as TabularEncoder);
  if (warning) warnOnce(settings, { onWarning: warn }, { kind: 'checkpoint', message: warning });
  if (encoder === settings.encoder) return false;
  Object.assign(settings.model, model);
  settings.encoder = encoder;
  return true;
}

/** The sample weight is no news: it was left out with a warning when the run began. */
function adoptionWarning(trained: TabularEncoder, given: TabularEncoder): string | undefined {
  const weights = trained.state.blanks?.map(({ column }) => column) ?? [];
  const columns = differingColumns(trained, given).filter((column) => !weights.includes(column));
  if (columns.length === 0) return undefined;
  return (
    `The run began with an encoder that treats ${quoteAll(columns)} otherwise than the one fitted now. ` +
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
