/** The option types of an estimator. `schemas.ts` validates them. */

import type { CustomCallbackArgs, LayersModel, Tensor, Optimizer as TfjsOptimizer } from '@tensorflow/tfjs';
import type { Pipeline } from '../../shards/features/pipeline.ts';
import type { TabularEncoder } from '../../shards/features/tabular-encoder.ts';
import type { WarningOptions } from '../../shards/features/warnings.ts';
import type { XShards } from '../../shards/xshards.ts';
import type { Trigger } from '../../triggers/trigger.ts';
import type { BaseCluster } from '../cluster/base-cluster.ts';
import type { Metric } from '../metrics/metric.ts';
import type { Optimizer } from '../optim/optimizer.ts';
import type { Target } from '../summary/target.ts';
import type { Action } from './actions/action.ts';

/** The name of a tfjs loss, or a function that gives each row's loss or their mean. */
export type LossOption = string | ((labels: Tensor, predictions: Tensor) => Tensor);

/** One value for each model output: in order, or by the output layer's name. */
export type ByOutput<Value> = readonly Value[] | Readonly<Record<string, Value>>;

/** `['a', 'b']` is one tensor; `[['user'], ['item']]` is one list of columns for each tensor. */
export type Columns = readonly string[] | readonly (readonly string[])[];

export type MetricList = readonly (Metric | string)[];

export interface EstimatorOptions extends WarningOptions {
  readonly model: LayersModel;
  readonly encoder?: TabularEncoder | Pipeline;
  /** Default: the model's compiled loss. `optimizer` (else Adam) and `metrics` default in the same way. */
  readonly loss?: LossOption | ByOutput<LossOption>;
  readonly lossWeights?: ByOutput<number>;
  /** The model ends without a softmax or sigmoid; cross-entropies and metrics apply it. */
  readonly fromLogits?: boolean;
  readonly optimizer?: Optimizer | TfjsOptimizer | string;
  readonly metrics?: MetricList;
  /** Scales the averaged gradient down to this global norm, after `clipValue` has clamped it. */
  readonly clipNorm?: number;
  readonly clipValue?: readonly [min: number, max: number];
  /** Where checkpoints and summaries go. */
  readonly modelDir?: string;
  /** Where TensorBoard files, the log and the report go. Default: `summaries` in `modelDir`. `false` writes none. */
  readonly summaryDir?: string | false;
  /** Fixes shuffling, dropout and noise. The initial weights are the model's own. */
  readonly seed?: number;
  /** `'auto'` falls back to eager tfjs, with a warning, for a model that `'compiled'` would refuse. */
  readonly engine?: 'auto' | 'compiled' | 'tfjs';
  /** What runs a compiled model. `'auto'` picks `'native'` (generated machine code) if it can, else ONNX Runtime. */
  readonly backend?: 'auto' | 'native' | 'onnx';
  /** `'bfloat16'` rounds the operands of products and convolutions in training, on processors with AVX-512 BF16. */
  readonly precision?: 'float32' | 'bfloat16';
  /** For the `'tfjs'` engine: a module that executors import for custom layers and losses. */
  readonly module?: string | URL;
  /** Work runs where the data is. When this is given, data on any other cluster is refused. */
  readonly cluster?: BaseCluster;
}

export type ClippingOptions = Pick<EstimatorOptions, 'clipNorm' | 'clipValue'>;

/** `onWarning` overrides the estimator's listener for one call. */
export interface DataOptions extends WarningOptions {
  /** Required without a `TabularEncoder`. Default: the last fit's columns, else those that a pipeline makes. */
  readonly featureCols?: Columns;
  readonly labelCols?: Columns;
  readonly cluster?: BaseCluster;
}

/** The options that determine the batches and their gradients. */
export interface BatchOptions extends DataOptions {
  /** Rows in one optimizer step, whatever the cluster's size. Default 32. */
  readonly batchSize?: number;
  /** Instead of `batchSize`: multiplied by the number of executors at the start. */
  readonly batchSizePerExecutor?: number;
  /** Default true. False keeps the row order within partitions. */
  readonly shuffle?: boolean;
  readonly sampleWeightCol?: string;
  /** By class name with an encoder, else by class index. A class that is not listed weighs 1. */
  readonly classWeight?: Readonly<Record<string, number>>;
  /** Each executor runs its share of a batch in this many parts and adds up their gradients, to save memory. */
  readonly microBatches?: number;
  /**
   * Whether batch normalisation takes its statistics from the rows of all executors (`'global'`, the default) or from
   * each executor's own. They are always local with `microBatches`, `averageEvery`, `cluster.run`, or a back end other
   * than the native one. Without this option, a resumed fit keeps its checkpoint's setting.
   */
  readonly batchStatistics?: 'global' | 'local';
  /** How dense gradients cross the network. They are summed in float32 either way. */
  readonly wire?: 'float32' | 'bfloat16';
}

export interface FitOptions extends BatchOptions {
  /** This many more epochs. Default 1, unless `endTrigger` or `maxSeconds` is given. */
  readonly epochs?: number;
  readonly endTrigger?: Trigger;
  /** Ends the fit once this call has run for this long. */
  readonly maxSeconds?: number;
  /** Stops the fit, keeps the weights trained so far, and rejects with the signal's reason. */
  readonly signal?: AbortSignal;
  /** Model averaging: executors take this many steps on their own, then average their weights. */
  readonly averageEvery?: number;
  readonly metrics?: MetricList;
  readonly validationData?: XShards;
  /** Instead of `validationData`: the share of rows to hold out, drawn with the estimator's seed. */
  readonly validationSplit?: number;
  /** Default: every epoch. */
  readonly validationTrigger?: Trigger;
  readonly validationBatchSize?: number;
  /** Default: every epoch, when there is a `modelDir`. */
  readonly checkpointTrigger?: Trigger;
  /** How many of the newest checkpoints are kept, in addition to the best. Default 5. */
  readonly keepCheckpoints?: number;
  /** The validation score that makes a checkpoint the best. Default: the first metric, else `loss`. */
  readonly bestBy?: string;
  /** Continues from the newest checkpoint in `modelDir`, if there is one. */
  readonly resume?: boolean;
  readonly actions?: readonly Action[];
  /** Callbacks in the form that tfjs's `model.fit` takes. */
  readonly callbacks?: TfjsCallback | readonly TfjsCallback[];
  /** Default true: progress on stderr. */
  readonly verbose?: boolean;
  /** Serves a live page on loopback while the fit runs, and prints its address. */
  readonly ui?: boolean | { readonly port?: number };
  /** The log and the page show how long it took to reach this validation score. */
  readonly target?: Target;
  /** Steps, counted from 1, whose phases on each executor go into `trace.json` in `summaryDir`. */
  readonly traceSteps?: readonly number[];
  /** @internal What the page of a stopped fit tells the user to run. */
  readonly resumeCommand?: string;
}

export interface ReportOptions {
  /** Rows to score, for the baseline, the column importances and the error plots. */
  readonly data?: XShards;
  /** @internal A phrase that follows the row count, such as "held out for validation". */
  readonly description?: string;
  /** @internal The file that the rows were read from. */
  readonly file?: string;
}

export type TfjsCallback = Omit<CustomCallbackArgs, 'onYield' | 'nowFunc' | 'nextFrameFunc'>;

export interface PredictOptions extends Omit<DataOptions, 'labelCols'> {
  /** Rows that go through the model at once. It changes speed and memory, not the result. Default 256. */
  readonly batchSize?: number;
  /** Uses the weights of a checkpoint in `modelDir`, and leaves the model as it is. */
  readonly checkpoint?: number | 'best';
  /** Accepted so that one set of options serves `fit`, `evaluate` and `predict`; no label is read. */
  readonly labelCols?: Columns;
}

export interface EvaluateOptions extends PredictOptions {
  readonly metrics?: MetricList;
  /** Scores only this many batches, drawn from all partitions in proportion. */
  readonly maxBatches?: number;
}

export interface ExplainOptions {
  /** Default: as many as in the last fit, else the available cores. */
  readonly executors?: number;
  /** Adds the machine code of each native kernel. */
  readonly disassemble?: boolean;
  /** Default true: also writes the text to stdout. */
  readonly print?: boolean;
}

export interface ExportOnnxOptions {
  /** The file takes the raw columns by name, and gives `prediction` and, for classes, `predictedLabel`. Default false. */
  readonly includeEncoder?: boolean;
}
