/** Permutation importance: how much worse a model scores when one column's values are shuffled among the rows. */
import { z } from 'zod';
import { namesOf, unusedName } from '../../../shards/core/columns.ts';
import type { Lineage } from '../../../shards/core/lineage.ts';
import { hashInteger } from '../../../shards/core/random.ts';
import { inSteps } from '../../../shards/core/temporaries.ts';
import { project } from '../../../shards/operations/columns.ts';
import { shuffledColumns, withColumnOf } from '../../../shards/operations/permute.ts';
import { XShards } from '../../../shards/xshards.ts';
import { ConfusionMatrix } from '../../metrics/confusion.ts';
import { Loss } from '../../metrics/errors.ts';
import type { Metric } from '../../metrics/metric.ts';
import { describeMetric, metricFromSpec } from '../../metrics/resolve.ts';
import { spreadOf } from '../../metrics/spread.ts';
import { KeptModel } from '../../training/scoring.ts';
import { encodingOf, rawColumnsOf } from '../encoding.ts';
import type { EvaluateOptions, PredictOptions } from '../options.ts';
import { weightsOfModel } from '../programs.ts';
import { predictSchema } from '../schemas.ts';
import { Scorer } from '../scorer.ts';
import { type EstimatorSettings, namedMetric } from '../settings.ts';

export interface ImportanceOptions extends Omit<PredictOptions, 'checkpoint'> {
  /** Default: the estimator's first metric, else `'loss'`. */
  readonly metric?: Metric | string;
  /** How often each column is shuffled. Default 5. */
  readonly repeats?: number;
  /** Fixes the shuffles. Default: the estimator's. */
  readonly seed?: number;
}

export interface ColumnImportance {
  readonly column: string;
  /** By how much the score is worse when the column is shuffled, as a mean over the repeats. */
  readonly importance: number;
  /** The standard deviation over the repeats. */
  readonly deviation: number;
}

export const importanceSchema = predictSchema.omit({ checkpoint: true }).extend({
  metric: z.unknown().optional(),
  repeats: z.int().min(1).max(1000).optional(),
  seed: z.int().min(0).optional(),
});

/** One entry for each raw column that the model reads, most important first. Scores `data` columns × repeats times. */
export async function importanceOf(
  settings: EstimatorSettings,
  data: XShards,
  options: ImportanceOptions,
): Promise<ColumnImportance[]> {
  const { metric: wanted, repeats = 5, seed = settings.seed, ...scoring } = options;
  const metric = singleScore(settings, wanted);
  const intact = await scoreOf(settings, data, metric, scoring);
  if (!Number.isFinite(intact)) {
    throw new RangeError(
      `importance: ${metric.name} is ${intact} on these rows before any is shuffled. Choose another metric, or other rows.`,
    );
  }
  const columns = rawColumnsOf(encodingOf(settings, scoring));
  // The first pass has already given any warnings about the rows.
  const quiet = { ...scoring, onWarning: (): void => {} };

  const degradations = columns.map((): number[] => []);
  const kept = new KeptModel();
  await inSteps([data.lineage], async (temporary) => {
    const { groupCol } = metric;
    const names = namesOf(data.schema);
    // Group by an unshuffled copy, in case the model also reads the group column.
    const groupCopy = unusedName(data.schema, 'group');
    const source = groupCol
      ? await temporary(project(data.lineage, [...names, groupCol], [...names, groupCopy]))
      : data.lineage;
    const scored = groupCol ? groupedBy(metric, groupCopy) : metric;
    const degradationOf = async (permuted: Lineage): Promise<number> => {
      const score = await scoreOf(settings, XShards.wrap(permuted), scored, quiet, kept).finally(() =>
        permuted.release(),
      );
      return metric.higherIsBetter ? intact - score : score - intact;
    };
    for (let repeat = 0; repeat < repeats; repeat++) {
      // All columns share one shuffle, so rows cross the network once a repeat.
      const shuffled = await temporary(shuffledColumns(source, columns, hashInteger(repeat, seed)));
      for (const [index, column] of columns.entries()) {
        degradations[index].push(await degradationOf(await withColumnOf(source, shuffled, column)));
      }
      await shuffled.release();
    }
  }).finally(() => kept.unload());
  return columns
    .map((column, index) => {
      const { mean, deviation } = spreadOf(degradations[index]);
      return { column, importance: mean, deviation };
    })
    .sort((a, b) => b.importance - a.importance);
}

export function singleScore(settings: EstimatorSettings, wanted: ImportanceOptions['metric']): Metric {
  if (wanted === undefined) return settings.metrics.find((each) => !(each instanceof ConfusionMatrix)) ?? new Loss();
  const metric = namedMetric(settings, wanted);
  if (!(metric instanceof ConfusionMatrix)) return metric;
  throw new TypeError(`importance: "${metric.name}" is not one number. Choose a metric such as 'accuracy' or 'loss'.`);
}

function groupedBy(metric: Metric, groupCol: string): Metric {
  const spec = describeMetric(metric);
  if (!spec) return Object.create(metric, { groupCol: { value: groupCol } });
  const options = { ...spec.options, groupCol };
  return metricFromSpec({ ...spec, options });
}

async function scoreOf(
  settings: EstimatorSettings,
  data: XShards,
  metric: Metric,
  options: EvaluateOptions,
  kept?: KeptModel,
): Promise<number> {
  const scorer = await Scorer.open(settings, 'evaluate', data, { ...options, metrics: [metric] }, settings.threshold);
  try {
    const scores = await scorer.explainedScores(await weightsOfModel(settings, scorer.signature), kept);
    return scores[metric.name] as number;
  } finally {
    await scorer.close();
  }
}
