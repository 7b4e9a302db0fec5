import type { LayersModel } from '@tensorflow/tfjs';
import type { EpochRecord, Scores, StepsEvent } from '../../summary/events.ts';
import type { FitOptions, TfjsCallback } from '../options.ts';
import { numericScores } from './step-recorder.ts';

interface Callback extends TfjsCallback {
  setModel?(model: LayersModel): void;
  setParams?(params: Record<string, number>): void;
}

/** Calls tfjs-style callbacks, with tfjs's names for the logs, and epochs and batches counted from 0. */
export class Callbacks {
  readonly #list: readonly Callback[];
  readonly #model: LayersModel;
  #epoch: number | undefined;

  constructor(callbacks: FitOptions['callbacks'], model: LayersModel) {
    this.#list = [callbacks ?? []].flat();
    this.#model = model;
  }

  get isEmpty(): boolean {
    return this.#list.length === 0;
  }

  /** Callbacks such as `tf.callbacks.earlyStopping` stop a fit by setting `model.stopTraining`. */
  get wantStop(): boolean {
    return !this.isEmpty && this.#model.stopTraining;
  }

  async beginFit(params: Record<string, number>): Promise<void> {
    for (const callback of this.#list) {
      this.#model.stopTraining = false;
      callback.setModel?.(this.#model);
      callback.setParams?.(params);
      await callback.onTrainBegin?.({});
    }
  }

  async beforeSteps(epoch: number): Promise<void> {
    if (epoch !== this.#epoch) for (const callback of this.#list) await callback.onEpochBegin?.(epoch, {});
    this.#epoch = epoch;
  }

  /** Batch callbacks run after their whole block, because a round trip to the driver at each step would be slow. */
  async afterSteps({ losses, rows }: StepsEvent, place: number, batchSize: number): Promise<void> {
    if (this.isEmpty) return;
    for (const [step, loss] of losses.entries()) {
      const batch = Math.ceil(place / batchSize) + step;
      const size = Math.min(batchSize, rows - step * batchSize);
      for (const callback of this.#list) await callback.onBatchBegin?.(batch, { batch, size });
      for (const callback of this.#list) await callback.onBatchEnd?.(batch, { batch, size, loss });
    }
  }

  async endEpoch({ epoch, loss, metrics, validation = {} }: EpochRecord): Promise<void> {
    const logs = { loss, ...logsOf(metrics, ''), ...logsOf(validation, 'val_') };
    for (const callback of this.#list) await callback.onEpochEnd?.(epoch - 1, logs);
  }

  async endFit(): Promise<void> {
    for (const callback of this.#list) await callback.onTrainEnd?.({});
  }
}

function logsOf(scores: Scores, prefix: string): Record<string, number> {
  const numbers = numericScores(scores);
  if ('accuracy' in numbers) numbers.acc = numbers.accuracy;
  return Object.fromEntries(Object.entries(numbers).map(([name, value]) => [prefix + name, value]));
}
