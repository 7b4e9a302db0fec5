import type { LayersModel } from '@tensorflow/tfjs';
import { classesOf } from '../../shards/features/pipeline/encoding.ts';
import type { Census } from '../../shards/feed/census.ts';
import type { Feed } from '../../shards/feed/contract.ts';
import { XShards } from '../../shards/xshards.ts';
import { ConfusionMatrix } from '../metrics/confusion.ts';
import { Loss } from '../metrics/errors.ts';
import type { Metric } from '../metrics/metric.ts';
import { decidingBy } from '../metrics/threshold.ts';
import type { Signature } from '../plan/signature.ts';
import type { Scores } from '../summary/events.ts';
import type { ForwardSetup } from '../training/forward.ts';
import { meanSteps, runningTotals } from '../training/padding.ts';
import { Interleaving } from '../training/schedule.ts';
import { KeptModel, predictPartitions, type Weights } from '../training/scoring.ts';
import { shipMetric } from '../training/shipped-metrics.ts';
import { type BoundMetric, rowSize } from '../training/tallies.ts';
import { encodingOf } from './encoding.ts';
import type { EvaluateOptions } from './options.ts';
import { prepare } from './programs.ts';
import { type EstimatorSettings, metricsFor, outputNamesOf } from './settings.ts';
import { warnOfMissingClasses } from './warnings.ts';

const DEFAULT_BATCH_SIZE = 256;

interface ScorerParts {
  readonly data: XShards;
  readonly feed: Feed;
  readonly setup: ForwardSetup;
  readonly metrics: readonly BoundMetric[];
  readonly rows: number;
  readonly explainNaN: () => void;
}

/** A validated data set, ready for forward passes with any weights of the estimator's model. */
export class Scorer {
  readonly #parts: ScorerParts;
  readonly #kept = new KeptModel();

  static async open(
    settings: EstimatorSettings,
    purpose: 'evaluate' | 'predict',
    data: XShards,
    options: EvaluateOptions,
    threshold?: number,
  ): Promise<Scorer> {
    const { batchSize = DEFAULT_BATCH_SIZE, maxBatches = Infinity } = options;
    if (purpose === 'evaluate') requireRows(data, 'evaluate');
    const chosen = metricsFor(settings, options.metrics).map((metric) => decidingBy(metric, threshold));
    const withLoss = chosen.some(({ name }) => name === 'loss') ? chosen : [...chosen, new Loss()];
    const { metrics, groupCols } = bindMetrics(settings.model, purpose === 'evaluate' ? withLoss : []);
    const shipped = metrics.map(shipMetric);
    const { compiled, feed } = await prepare(settings, purpose, data, { ...options, groupCols });
    const widths = compiled.program.signature.outputs.map(rowSize);
    const rows = Math.min(data.lineage.rows, maxBatches * batchSize);
    const [from, to] = [0, rows].map((place) => new Interleaving(feed.sizes).countsBefore(place));
    const setup = {
      program: compiled.program,
      backend: settings.backend,
      feed: feed.handle,
      batchSize: Math.min(batchSize, Math.max(1, ...feed.sizes)),
      fromLogits: settings.fromLogits,
      metrics: shipped,
      groupCount: groupCols.length,
      meanSteps: feed.census.realSteps.map((steps) => meanSteps(runningTotals(steps), from, to)),
      classes: purpose === 'predict' ? classesOf(encodingOf(settings), widths, threshold) : undefined,
    };
    const { onWarning = settings.onWarning } = options;
    const explainNaN = (): void => warnOfMissingClasses(settings, 'scored', feed.census, onWarning);
    return new Scorer({ data, feed, setup, metrics, rows, explainNaN });
  }

  private constructor(parts: ScorerParts) {
    this.#parts = parts;
  }

  get signature(): Signature {
    return this.#parts.setup.program.signature;
  }

  get rows(): number {
    return this.#parts.rows;
  }

  get census(): Census {
    return this.#parts.feed.census;
  }

  /** For each scalar score, whether higher is better. */
  get higherIsBetter(): Record<string, boolean> {
    const scalar = this.#parts.metrics.filter(({ metric }) => !(metric instanceof ConfusionMatrix));
    return Object.fromEntries(scalar.map(({ metric }) => [metric.name, metric.higherIsBetter]));
  }

  /** Each metric's tally over all the rows. Pass `kept` to share one loaded model among several scorers. */
  async totals(weights: Weights, kept?: KeptModel): Promise<unknown[]> {
    const { feed, setup, rows, metrics } = this.#parts;
    const partitions = await (kept ?? this.#kept).tally(feed, setup, weights, rows);
    await this.#kept.unloadIfLarge();
    return metrics.map(({ metric }, index) =>
      partitions.map((tallies) => tallies[index]).reduce((left, right) => metric.merge(left, right)),
    );
  }

  async scores(weights: Weights, kept?: KeptModel): Promise<Scores> {
    const totals = await this.totals(weights, kept);
    return Object.fromEntries(this.#parts.metrics.map(({ metric }, at) => [metric.name, metric.result(totals[at])]));
  }

  /** Like `scores`, but warns when a score is NaN because the rows lack a class. */
  async explainedScores(weights: Weights, kept?: KeptModel): Promise<Scores> {
    const scores = await this.scores(weights, kept);
    if (Object.values(scores).some(Number.isNaN) && !Number.isNaN(scores.loss)) this.#parts.explainNaN();
    return scores;
  }

  async predictions(weights: Weights): Promise<XShards> {
    const { data, feed, setup } = this.#parts;
    return XShards.wrap(await predictPartitions(data.lineage, feed, setup, weights));
  }

  async close(): Promise<void> {
    await this.#kept.unload();
    await this.#parts.feed.release();
  }
}

export function requireRows(data: XShards, purpose: string): void {
  if (data.lineage.rows > 0) return;
  throw new RangeError(`There are no rows to ${purpose}. Check the path, filters and splits that made this data.`);
}

/** Finds each metric's model output, and the columns that metrics group by. */
export function bindMetrics(
  model: LayersModel,
  list: readonly Metric[],
): { metrics: BoundMetric[]; groupCols: string[] } {
  const groupCols = [...new Set(list.flatMap(({ groupCol }) => groupCol ?? []))];
  const outputNames = outputNamesOf(model);
  const taken = new Set(['rows']);
  const metrics = list.map((metric): BoundMetric => {
    const { name, output: wanted = 0, groupCol } = metric;
    if (taken.has(name))
      throw new Error(`Two results would be named "${name}". Give one of the metrics another \`name\`.`);
    taken.add(name);
    const output = typeof wanted === 'string' ? outputNames.indexOf(wanted) : wanted;
    if (model.outputs[output] === undefined) {
      throw new RangeError(
        `Metric "${name}" scores output ${JSON.stringify(wanted)}, but the model's outputs are ${outputNames.join(', ')}.`,
      );
    }
    return { metric, output, group: groupCol === undefined ? undefined : groupCols.indexOf(groupCol) };
  });
  return { metrics, groupCols };
}
