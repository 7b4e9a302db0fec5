import { randomInt } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import type { LayersModel } from '@tensorflow/tfjs';
import { Pipeline } from '../../shards/features/pipeline.ts';
import type { DataReading } from '../../shards/features/tabular/reading-state.ts';
import type { TabularEncoder } from '../../shards/features/tabular-encoder.ts';
import { type Warn, warningPrinter } from '../../shards/features/warnings.ts';
import type { BackendChoice, MatmulPrecision } from '../backends/contract.ts';
import type { BaseCluster } from '../cluster/base-cluster.ts';
import type { Metric } from '../metrics/metric.ts';
import { describeMetric, type MetricSpec, metricFromSpec, resolveMetric } from '../metrics/resolve.ts';
import type { Optimizer } from '../optim/optimizer.ts';
import { resolveOptimizer } from '../optim/resolve.ts';
import { checkOptions } from '../options/check.ts';
import { resolve } from '../storage/index.ts';
import { encoderFor } from './first-release.ts';
import type { ByOutput, ClippingOptions, Columns, EstimatorOptions, LossOption, MetricList } from './options.ts';
import { estimatorSchema } from './schemas.ts';

export interface FittedColumns {
  readonly featureCols?: Columns;
  readonly labelCols?: Columns;
  /** Absent in a model that was saved in format version 1. */
  readonly reading?: DataReading;
}

/** The number of folds, and the column that holds each row's fold. */
export interface Folds {
  readonly count: number;
  readonly column: string;
}

/** An estimator's options, checked and with every default filled in. */
export interface EstimatorSettings {
  readonly model: LayersModel;
  /** Its steps run first on all data. A final `TabularEncoder` is stored as `givenEncoder`, and runs as `encoder`. */
  readonly pipeline?: Pipeline;
  /** The encoder that the program passed. */
  readonly givenEncoder?: TabularEncoder;
  /** One for each output. Absent in an estimator that only predicts. */
  readonly losses?: readonly LossOption[];
  readonly lossWeights?: readonly number[];
  readonly fromLogits: boolean;
  readonly optimizer: Optimizer;
  readonly metrics: readonly Metric[];
  readonly modelDir?: string;
  readonly summaryDir?: string;
  readonly seedWasGiven: boolean;
  readonly engine: 'auto' | 'compiled' | 'tfjs';
  readonly backend: BackendChoice;
  readonly precision: MatmulPrecision;
  readonly module?: string;
  readonly cluster?: BaseCluster;
  readonly onWarning: Warn;
  /** The encoder in use. A fit may blank the sample weight, and a resumed run or a 0.1 model needs its original. */
  encoder?: TabularEncoder;
  /** A resumed run takes its checkpoint's seed, unless one was given. */
  seed: number;
  clipping: ClippingOptions;
  /** Set for an ensemble whose members each have a loss. With folds, only members that held a row out score it. */
  members?: { readonly folds?: Folds };
  /** The columns of the last fit. */
  columns: FittedColumns;
  /** Each input's row shape in the last fit, which supplies the lengths that the model leaves unspecified. */
  inputShapes?: number[][];
  /** The decision threshold between two classes. It is valid only for the model's current weights. */
  threshold?: number;
}

export function resolveSettings(subject: string, options: EstimatorOptions): EstimatorSettings {
  checkOptions(subject, estimatorSchema, options);
  const { model, clipNorm, clipValue, modelDir, module, cluster } = options;
  const { fromLogits = false, engine = 'auto', backend = 'auto', precision = 'float32' } = options;
  if (model.layers.length === 0) throw new Error(`${subject}: the model has no layers. Add them before you pass it.`);
  if (engine === 'tfjs' && backend !== 'auto') {
    throw new TypeError(
      `${subject}: the backend '${backend}' runs compiled models, and the engine 'tfjs' compiles none. Leave out \`backend\`, or choose another \`engine\`.`,
    );
  }
  const pipeline = options.encoder instanceof Pipeline ? options.encoder : undefined;
  const encoder = options.encoder instanceof Pipeline ? options.encoder.tabular : options.encoder;
  const loss = options.loss ?? (model.loss as EstimatorOptions['loss']) ?? undefined;
  const { summaryDir = modelDir && resolve('summaries', modelDir) } = options;
  const isShared = typeof loss === 'string' || typeof loss === 'function';
  const losses = isShared ? model.outputs.map(() => loss) : loss && inOutputOrder(subject, 'loss', model, loss);
  return {
    model,
    pipeline,
    givenEncoder: encoder,
    encoder: encoder && encoderFor(model, encoder),
    onWarning: options.onWarning ?? warningPrinter(),
    losses,
    lossWeights: options.lossWeights && inOutputOrder(subject, 'lossWeights', model, options.lossWeights, 1),
    fromLogits,
    optimizer: resolveOptimizer(options.optimizer ?? model.optimizer ?? 'adam'),
    metrics: options.metrics ? resolveMetrics(options.metrics, losses) : compiledMetrics(model, losses),
    modelDir: modelDir && resolve(modelDir),
    summaryDir: summaryDir ? resolve(summaryDir) : undefined,
    seed: options.seed ?? randomInt(2 ** 31),
    seedWasGiven: options.seed !== undefined,
    engine,
    backend,
    precision,
    module: module && (String(module).startsWith('file:') ? fileURLToPath(module) : resolve(String(module))),
    cluster,
    clipping: { clipNorm, clipValue },
    columns: {},
  };
}

/** The metrics given to one call, else the estimator's. */
export function metricsFor(settings: EstimatorSettings, given: MetricList | undefined): readonly Metric[] {
  return given ? resolveMetrics(given, settings.losses) : settings.metrics;
}

/** Looks a name up among the estimator's own metrics, which may have options, before the built-in ones. */
export function namedMetric(settings: EstimatorSettings, metric: Metric | string): Metric {
  return settings.metrics.find(({ name }) => name === metric) ?? metricsFor(settings, [metric])[0];
}

function resolveMetrics(metrics: MetricList, losses: EstimatorSettings['losses']): Metric[] {
  return metrics.map((metric) => resolveMetric(metric, nameOf(losses?.[0])));
}

/** A sequential model has no `outputNames` until it is compiled or run. */
export function outputNamesOf(model: LayersModel): string[] {
  return model.outputs.map(({ sourceLayer }) => sourceLayer.name);
}

function inOutputOrder<Value>(
  subject: string,
  option: string,
  model: LayersModel,
  given: ByOutput<Value>,
  fallback?: Value,
): Value[] {
  const names = outputNamesOf(model);
  const outputs = `the model's outputs are ${names.map((name) => `"${name}"`).join(', ')}`;
  if (Array.isArray(given)) {
    if (given.length === names.length) return [...given];
    throw new RangeError(`${subject}: "${option}" has ${given.length} entries, but ${outputs}. Give one for each.`);
  }
  const byName = new Map(Object.entries(given as Record<string, Value>));
  const stray = [...byName.keys()].find((name) => !names.includes(name));
  if (stray !== undefined) throw new RangeError(`${subject}: "${option}" names "${stray}", but ${outputs}.`);
  return names.map((name) => {
    const value = byName.get(name) ?? fallback;
    if (value === undefined) throw new RangeError(`${subject}: "${option}" has no entry for "${name}"; ${outputs}.`);
    return value;
  });
}

/** As in tfjs, a list applies to every output, and a record gives each output its own. */
function compiledMetrics(model: LayersModel, losses: EstimatorSettings['losses']): Metric[] {
  const given: unknown = model.metrics ?? [];
  const isByName = typeof given === 'object' && !Array.isArray(given);
  return outputNamesOf(model).flatMap((output, index) => {
    const listed = [isByName ? (Reflect.get(given as object, output) ?? []) : given].flat();
    return listed.map((entry: string | { name: string }) => {
      const metric = compiledMetric(entry, nameOf(losses?.[index]));
      if (model.outputs.length === 1) return metric;
      const { kind, options } = describeMetric(metric) as MetricSpec;
      const name = `${output}${metric.name[0].toUpperCase()}${metric.name.slice(1)}`;
      return metricFromSpec({ kind, options: { ...options, name, output } });
    });
  });
}

/** The functions of `tf.metrics` are recognised by name. Any other needs tensors, which executors do not have. */
function compiledMetric(entry: string | { name: string }, loss: string | undefined): Metric {
  if (typeof entry === 'string') return resolveMetric(entry, loss);
  try {
    return resolveMetric(entry.name, loss);
  } catch (cause) {
    throw new TypeError(
      `The model was compiled with the metric function ${entry.name || '(anonymous)'}, which cannot run on executors. ` +
        'Pass `metrics` instead: built-in ones, or your own as { name, higherIsBetter, empty, add, merge, result }.',
      { cause },
    );
  }
}

function nameOf(loss: LossOption | undefined): string | undefined {
  return typeof loss === 'string' ? loss : undefined;
}
