/** The defaults of `train` for a plain network. Of the data, they depend only on the number of rows. */
import type { Job, PartSpec } from '../job/format.ts';
import { isNamed } from '../job/part.ts';

export const DEFAULT_SEED = 1;
export const DEFAULT_VALIDATION_SPLIT = 0.2;
export const DEFAULT_OPTIMIZER: PartSpec = { AdamW: { learningRate: 0.002 } };
export const DEFAULT_SCHEDULE: PartSpec = { Plateau: { factor: 0.5, patience: 3 } };

const HIDDEN_UNITS = [128, 64];
const DROPOUT = 0.1;
const MAX_EPOCHS = 100;
const PATIENCE = 12;
const STEPS_IN_AN_EPOCH = 200;

export function hiddenLayers(units: readonly number[] = HIDDEN_UNITS, dropout: number = DROPOUT): PartSpec[] {
  return units.flatMap((width) => [
    { dense: { units: width, activation: 'relu' } },
    ...(dropout === 0 ? [] : [{ dropout: { rate: dropout } }]),
  ]);
}

export function trainingWithDefaults(
  { training = {}, triggers, actions = [] }: Job,
  rows: number,
  validates: boolean,
): NonNullable<Job['training']> {
  const has = (name: string): boolean => actions.some((action) => isNamed(action, name));
  // With pruning the last weights are kept, since the best validation may come before pruning has finished.
  const keep = has('MovingAverage') ? 'average' : validates && !has('Prune') ? 'best' : 'last';
  const batchSize = Math.min(1024, Math.max(64, 2 ** Math.round(Math.log2(rows / STEPS_IN_AN_EPOCH))));
  return {
    ...(training.batchSizePerExecutor === undefined && { batchSize }),
    ...(triggers?.end === undefined && { epochs: MAX_EPOCHS, patience: validates && !has('Prune') ? PATIENCE : 0 }),
    ...(validates && { bestBy: 'loss' }),
    keep,
    ...training,
  };
}
