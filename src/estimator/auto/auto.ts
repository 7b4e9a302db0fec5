/** `Estimator.auto`: fits an encoder and the default model to a table. */
import { z } from 'zod';
import { fitLabel } from '../../../shards/features/tabular/fit-label.ts';
import {
  encoderOptions,
  TabularEncoder,
  type TabularEncoderOptions,
} from '../../../shards/features/tabular-encoder.ts';
import { warningPrinter } from '../../../shards/features/warnings.ts';
import type { XShards } from '../../../shards/xshards.ts';
import { MaxEpoch, Or } from '../../../triggers/index.ts';
import { checkOptions } from '../../options/check.ts';
import { Cleanup } from '../fit/cleanup.ts';
import type { History } from '../fit/loop.ts';
import type { EstimatorOptions, FitOptions } from '../options.ts';
import { loadEstimator } from '../saved-model.ts';
import { estimatorSchema, fitSchema } from '../schemas.ts';
import { requireRows } from '../scorer.ts';
import type { Folds } from '../settings.ts';
import { defaultLoss, defaultMetrics, ensembleModel, ensembleOptimizer, lossWeightsFor } from './ensemble.ts';
import { fitEncoder, holdOut, withFoldColumn } from './rows.ts';
import {
  batchSizeFor,
  DEFAULT_FEATURES,
  type EnsembleSettings,
  ensembleFor,
  heldOutShare,
  maxEpochsFor,
} from './rules.ts';
import { growingIntervals, keepAverage, stalledTrigger } from './stopping.ts';

export interface AutoOptions
  extends Pick<
      TabularEncoderOptions,
      'labelCol' | 'task' | 'featureCols' | 'excludeCols' | 'categoricalCols' | 'onWarning'
    >,
    Pick<EstimatorOptions, 'metrics' | 'modelDir'>,
    Pick<FitOptions, 'validationData' | 'sampleWeightCol' | 'classWeight' | 'resume' | 'signal' | 'verbose' | 'ui'> {
  /** Training stops this long after the call, with the best weights so far. */
  readonly maxSeconds?: number;
  /** Fixes the held-out rows, the initial weights and the batches. Default 1. */
  readonly seed?: number;
  /** The folder of a saved default model to continue from. Its encoder is extended with the new categories. */
  readonly warmStart?: string;
}

const autoSchema = z.strictObject({
  ...encoderOptions.pick({ labelCol: true, task: true, featureCols: true, excludeCols: true, categoricalCols: true })
    .shape,
  ...estimatorSchema.pick({ metrics: true, modelDir: true, seed: true, onWarning: true }).shape,
  ...fitSchema.pick({ validationData: true, sampleWeightCol: true, classWeight: true, maxSeconds: true }).shape,
  ...fitSchema.pick({ resume: true, signal: true, verbose: true, ui: true }).shape,
  warmStart: z.string().min(1).optional(),
});

/** What `fitAuto` needs of an estimator. */
interface Trainable {
  trainMembers(folds?: Folds): void;
  warmStart(dir: string): Promise<unknown>;
  fit(data: XShards, options: FitOptions): Promise<History>;
}

/** Training gets at least this long, even if reading and encoding used up `maxSeconds`. */
const MIN_SECONDS = 0.1;

export function fitAuto<Made extends Trainable>(
  data: XShards,
  options: AutoOptions,
  estimatorOf: (options: EstimatorOptions & { encoder: TabularEncoder }) => Made,
): Promise<Made> {
  const start = performance.now();
  checkOptions('Estimator.auto', autoSchema, options);
  requireRows(data, 'train on');
  const { labelCol, metrics, modelDir, seed = 1, maxSeconds, warmStart, onWarning = warningPrinter() } = options;
  const { sampleWeightCol, classWeight, resume, signal, verbose, ui } = options;
  return Cleanup.after(async (cleanup) => {
    const earlier = warmStart === undefined ? undefined : await earlierModel(warmStart, labelCol);
    const label = await fitLabel(data, labelCol, options.task ?? earlier?.encoder.task);
    const share = options.validationData ? 0 : heldOutShare(data.lineage.rows, earlier?.shape.folds);
    const parts = share > 0 ? await holdOut(data, share, label, seed) : [];
    for (const part of parts) cleanup.add(() => part.uncache());
    const [train = data, validation = options.validationData] = parts;
    const { task, featureCols, categoricalCols, excludeCols } = options;
    const features = { ...DEFAULT_FEATURES, labelCol, task, featureCols, categoricalCols, excludeCols, onWarning };
    const encoder = earlier
      ? await earlier.encoder.extend(data, { onWarning })
      : await fitEncoder({ train, all: data, label, sampleWeightCol }, features);

    const { rows } = train.lineage;
    const defaults = ensembleFor(rows, encoder.featureCols.length, validation !== undefined);
    const settings: EnsembleSettings = { ...defaults, ...earlier?.shape };
    const model = await ensembleModel(encoder, settings, seed);
    const estimator = estimatorOf({
      ...{ model, encoder, modelDir, seed, onWarning },
      loss: defaultLoss(encoder, model.outputs[0].shape[1] as number),
      lossWeights: lossWeightsFor(encoder),
      optimizer: ensembleOptimizer(settings),
      metrics: metrics ?? defaultMetrics(encoder),
    });
    if (warmStart !== undefined) await estimator.warmStart(warmStart);
    const folded = validation ? undefined : await withFoldColumn(train, settings.folds, seed);
    if (folded) cleanup.add(() => folded.rows.uncache());
    estimator.trainMembers(folded?.folds);

    const [batchSize, epochs] = [batchSizeFor(rows), maxEpochsFor(rows)];
    const validationTrigger = growingIntervals(epochs);
    const criterion = { score: 'loss', folds: settings.folds };
    await estimator.fit(folded?.rows ?? train, {
      ...{ batchSize, sampleWeightCol, classWeight, resume, signal, verbose, ui, validationTrigger },
      ...(modelDir !== undefined && { checkpointTrigger: validationTrigger }),
      validationData: folded?.rows ?? validation,
      bestBy: criterion.score,
      endTrigger: new Or(new MaxEpoch(epochs), stalledTrigger(criterion)),
      maxSeconds: maxSeconds && Math.max(MIN_SECONDS, maxSeconds - (performance.now() - start) / 1000),
      actions: [keepAverage(Math.ceil(rows / batchSize), criterion)],
    });
    estimator.trainMembers();
    return estimator;
  });
}

async function earlierModel(
  dir: string,
  labelCol: string,
): Promise<{ encoder: TabularEncoder; shape: Omit<EnsembleSettings, 'learningRate' | 'weightDecay'> }> {
  const { model, encoder } = (await loadEstimator(dir)).options;
  const shape = (await import('../../model/tabular-ensemble.ts')).ensembleShapeOf(model);
  model.dispose();
  if (!shape || !(encoder instanceof TabularEncoder)) {
    throw new TypeError(
      `Estimator.auto: ${dir} holds no default model, so a warm start cannot continue from it. ` +
        'Open it with Estimator.load and fit that, or leave `warmStart` out.',
    );
  }
  if (encoder.labelCol !== labelCol) {
    throw new RangeError(
      `Estimator.auto: the model in ${dir} predicts "${encoder.labelCol}", not "${labelCol}". Give that as \`labelCol\`, or leave \`warmStart\` out.`,
    );
  }
  return { encoder, shape: { ...shape, units: [...shape.units] } };
}
