/** The default model with its optimizer, loss and metrics, which `Estimator.auto` and the command share. */
import type { LayersModel } from '@tensorflow/tfjs';
import { uniformSource } from '../../../shards/core/random.ts';
import type { TabularEncoder } from '../../../shards/features/tabular-encoder.ts';
import type { Optimizer } from '../../optim/optimizer.ts';
import { AdamW } from '../../optim/optimizers/all.ts';
import type { EnsembleSettings } from './rules.ts';

export async function ensembleModel(
  encoder: TabularEncoder,
  settings: EnsembleSettings,
  seed: number,
): Promise<LayersModel> {
  const { buildEnsemble } = await import('../../model/tabular-ensemble.ts');
  const uniformAt = uniformSource(seed);
  let drawn = 0;
  const ends = { inputs: encoder.inputs, classes: encoder.classes.length, target: encoder.target };
  return buildEnsemble(ends, settings, () => uniformAt(drawn++));
}

export function ensembleOptimizer({ learningRate, weightDecay }: EnsembleSettings): Optimizer {
  const groups = [{ match: ['bias', /_scales\//], weightDecay: 0 }];
  return new AdamW({ learningRate, weightDecay, beta2: 0.99, lazy: true, groups });
}

export function defaultLoss(encoder: TabularEncoder, outputs: number): string {
  if (encoder.task === 'regression') return 'meanSquaredError';
  return outputs === 1 ? 'binaryCrossentropy' : 'sparseCategoricalCrossentropy';
}

/** Divides the squared error by the label's variance, so that rates, clipping and thresholds work in any units. */
export function lossWeightsFor({ target }: TabularEncoder): number[] | undefined {
  return target && [1 / (target.deviation || 1) ** 2];
}

export function defaultMetrics({ task, classes }: TabularEncoder): string[] {
  if (task === 'regression') return ['rmse', 'mae', 'r2'];
  return classes.length === 2 ? ['accuracy', 'auc'] : ['accuracy'];
}
