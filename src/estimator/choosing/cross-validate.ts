import { z } from 'zod';
import { Pipeline } from '../../../shards/features/pipeline.ts';
import type { TabularEncoder } from '../../../shards/features/tabular-encoder.ts';
import { type FoldOptions, mapFolds } from '../../../shards/operations/folds.ts';
import { XShards } from '../../../shards/xshards.ts';
import { resolveMetric } from '../../metrics/resolve.ts';
import { spreadOf } from '../../metrics/spread.ts';
import { checkOptions } from '../../options/check.ts';
import { scalarScores } from '../../summary/wording.ts';
import { Estimator, type Evaluation } from '../estimator.ts';
import type { MetricList } from '../options.ts';
import { checkData, evaluateSchema, instanceOf } from '../schemas.ts';

export interface CrossValidateOptions extends FoldOptions {
  /** Default: each estimator's own. */
  readonly metrics?: MetricList;
  /** @internal Called after a fold is scored, before its held-out rows are released. */
  readonly onFold?: (scores: Evaluation, test: XShards) => Promise<void>;
}

export interface CrossValidation {
  /** What `evaluate` gave on each fold's held-out rows. */
  readonly folds: readonly Evaluation[];
  /** The mean over the folds, for each scalar score. */
  readonly mean: Readonly<Record<string, number>>;
  /** The standard deviation over the folds. */
  readonly deviation: Readonly<Record<string, number>>;
}

type AnyEstimator = Estimator<TabularEncoder | Pipeline>;

const columns = z.union([z.string(), z.array(z.string()).min(1)], 'it must be a column name, or a list of them');

const crossValidateSchema = evaluateSchema.pick({ metrics: true }).extend({
  folds: z.int().min(2).max(1000).optional(),
  stratifyBy: columns.optional(),
  groupBy: columns.optional(),
  timeCol: z.string().optional(),
  shuffle: z.boolean().optional(),
  seed: z.int().min(0).optional(),
  onFold: z.unknown().optional(),
});

const fitArgument = z.object({
  fit: instanceOf((value) => typeof value === 'function', "a function from a fold's rows to a fitted estimator"),
});

/**
 * Estimates how well a training procedure does on unseen rows. For each fold in turn, `fit` gets the other rows, fits a
 * new encoder and a new model to them, and returns the estimator. Folds count from 0.
 */
export async function crossValidate(
  data: XShards,
  fit: (train: XShards, fold: number) => AnyEstimator | Promise<AnyEstimator>,
  options: CrossValidateOptions = {},
): Promise<CrossValidation> {
  checkData('crossValidate', data);
  checkOptions('crossValidate', fitArgument, { fit });
  checkOptions('crossValidate', crossValidateSchema, options);
  const kinds = (['stratifyBy', 'groupBy', 'timeCol'] as const).filter((kind) => options[kind] !== undefined);
  if (kinds.length > 1) {
    throw new TypeError(`crossValidate: "${kinds[0]}" and "${kinds[1]}" exclude each other. Give one of them.`);
  }
  const { metrics } = options;
  // Fail on a misspelt metric now, not after a whole fit.
  for (const metric of metrics ?? []) resolveMetric(metric);

  const used = new WeakSet<object>();
  const folds = await mapFolds(data.lineage, options, async (train, test, fold) => {
    const estimator = await fit(XShards.wrap(train), fold);
    requireFresh(estimator, used);
    const heldOut = XShards.wrap(test);
    const scores = await estimator.evaluate(heldOut, { metrics });
    await options.onFold?.(scores, heldOut);
    return scores;
  });
  const spreads = scalarScores(folds[0]).map(([name]) => ({ name, ...spreadOf(folds.map((scores) => scores[name])) }));
  return {
    folds,
    mean: Object.fromEntries(spreads.map(({ name, mean }) => [name, mean])),
    deviation: Object.fromEntries(spreads.map(({ name, deviation }) => [name, deviation])),
  };
}

/** A model or encoder reused from an earlier fold has already seen this fold's held-out rows. */
function requireFresh(estimator: AnyEstimator, used: WeakSet<object>): void {
  if (!(estimator instanceof Estimator)) {
    throw new TypeError('crossValidate: the function must return the estimator, once its fit has been awaited.');
  }
  const { encoder } = estimator;
  const parts = { model: estimator.getModel(), encoder: encoder instanceof Pipeline ? encoder.tabular : encoder };
  for (const [noun, part] of Object.entries(parts)) {
    if (part === undefined) continue;
    if (used.has(part)) {
      throw new Error(
        `crossValidate: two folds got the same ${noun}, which has thus seen the rows that it is scored on. ` +
          'Make a new one inside the function, from the rows that it is given.',
      );
    }
    used.add(part);
  }
}
