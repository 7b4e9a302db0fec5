/** Everything that can be checked and prepared before the first step. */

import type { Feed } from '../../../shards/feed/contract.ts';
import type { XShards } from '../../../shards/xshards.ts';
import { BuiltInMetric } from '../../metrics/built-in.ts';
import { Loss } from '../../metrics/errors.ts';
import type { Metric } from '../../metrics/metric.ts';
import { describeMetric, type MetricSpec } from '../../metrics/resolve.ts';
import { claimOnDriver } from '../../training/memory-limit.ts';
import type { TrainingSetup, WeightState } from '../../training/protocol.ts';
import type { BoundMetric } from '../../training/tallies.ts';
import type { BatchOptions, FitOptions } from '../options.ts';
import { prepare, weightsOfModel } from '../programs.ts';
import { bindMetrics, requireRows } from '../scorer.ts';
import { type EstimatorSettings, metricsFor } from '../settings.ts';
import type { EstimatorState } from '../state.ts';
import { excludeSampleWeight, warnOfFixedInputs } from '../warnings.ts';
import { type TrainingContext, wantedStatistics } from './batch-statistics.ts';

export interface PreparedTraining {
  readonly feed: Feed;
  readonly setup: TrainingSetup;
  /** The metrics of `setup`, in the same order. */
  readonly metrics: readonly BoundMetric[];
}

export const DEFAULT_BATCH_SIZE = 32;

const EXCLUSIVE: readonly (readonly [keyof FitOptions, keyof FitOptions])[] = [
  ['batchSize', 'batchSizePerExecutor'],
  ['validationData', 'validationSplit'],
];

export function refuseConflicts(subject: string, options: FitOptions): void {
  for (const [first, second] of EXCLUSIVE) {
    if (options[first] !== undefined && options[second] !== undefined) {
      throw new TypeError(`${subject}: "${first}" and "${second}" exclude each other. Give one of them.`);
    }
  }
  if (options.averageEvery !== undefined && options.wire === 'bfloat16') {
    throw new TypeError(
      `${subject}: "wire" rounds gradients, and with "averageEvery" none are sent. Give one of them.`,
    );
  }
  for (const option of ['validationTrigger', 'validationBatchSize', 'bestBy'] as const) {
    if (options[option] !== undefined && !options.validationData && !options.validationSplit) {
      throw new TypeError(
        `${subject}: "${option}" needs rows to validate on. Pass \`validationData\` or \`validationSplit\`.`,
      );
    }
  }
}

/** The caller releases the feed. */
export async function prepareTraining(
  settings: EstimatorSettings,
  data: XShards,
  options: BatchOptions & Pick<FitOptions, 'averageEvery' | 'metrics'>,
  context: TrainingContext = {},
): Promise<PreparedTraining> {
  requireRows(data, 'train on');
  const { batchSizePerExecutor, shuffle = true, microBatches = 1, wire = 'float32', averageEvery } = options;
  const chosen = metricsFor(settings, options.metrics);
  const metrics = bindMetrics(settings.model, chosen).metrics.filter(({ metric }) => isCheap(metric));
  const { onWarning = settings.onWarning } = options;
  if (!context.resumed) warnOfFixedInputs(settings, onWarning);
  excludeSampleWeight(settings, options.sampleWeightCol, context.resumed !== undefined, onWarning);
  const { compiled, feed } = await prepare(settings, 'fit', data, options);
  const perExecutor = batchSizePerExecutor && batchSizePerExecutor * data.lineage.driver.members.length;
  const setup: TrainingSetup = {
    program: compiled.program,
    backend: settings.backend,
    precision: settings.precision,
    source: { feed: feed.handle, sizes: feed.sizes, seed: settings.seed, shuffle, realSteps: feed.census.realSteps },
    optimizer: settings.optimizer.spec,
    ...settings.clipping,
    batchSize: options.batchSize ?? perExecutor ?? DEFAULT_BATCH_SIZE,
    microBatches,
    batchStatistics: wantedStatistics(compiled.program, options, context),
    aggregation: { averageEvery },
    wire,
    metrics: metrics.map(({ metric, output }) => ({ spec: describeMetric(metric) as MetricSpec, output })),
    fromLogits: settings.fromLogits,
    driverMemory: claimOnDriver(compiled.program.signature),
  };
  return { feed, setup, metrics };
}

/** Whether to compute the metric during training. `Loss` is excluded: training reports its own, with regularisers. */
function isCheap(metric: Metric): boolean {
  return (
    metric instanceof BuiltInMetric && metric.cheap && describeMetric(metric) !== undefined && !(metric instanceof Loss)
  );
}

/** The model's own values, which the user may have changed, with the optimizer state of the last fit. */
export async function startingWeights(
  settings: EstimatorSettings,
  state: EstimatorState,
  { program }: TrainingSetup,
): Promise<WeightState[]> {
  const weights = await weightsOfModel(settings, program.signature);
  return weights.map((weight, index) => {
    const before = state.weights?.[index];
    return before?.name === weight.name ? { ...before, values: weight.values } : weight;
  });
}

export function withOnlyExtras(weights: readonly WeightState[], names: readonly string[]): WeightState[] {
  return weights.map((weight) => ({
    ...weight,
    extras: Object.fromEntries(Object.entries(weight.extras).filter(([name]) => names.includes(name))),
  }));
}
