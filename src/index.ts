export type { TableData } from '../shards/arrow/from-data.ts';
export { HashedCross, type HashedCrossOptions } from '../shards/features/hashed-cross.ts';
export { ImagePreprocessor, type ImagePreprocessorOptions } from '../shards/features/image-preprocessor.ts';
export { Imputer, type ImputerOptions } from '../shards/features/imputer.ts';
export {
  NegativeSampler,
  type NegativeSamplerOptions,
  type SamplingOptions,
} from '../shards/features/negative-sampler.ts';
export { OneHotEncoder } from '../shards/features/one-hot-encoder.ts';
export { Pipeline, type PipelineStep } from '../shards/features/pipeline.ts';
export {
  MinMaxScaler,
  type MinMaxScalerOptions,
  StandardScaler,
  type StandardScalerOptions,
} from '../shards/features/scalers.ts';
export { StringIndexer } from '../shards/features/string-indexer.ts';
export {
  type EncodedInput,
  type IgnoredColumn,
  TabularEncoder,
  type TabularEncoderOptions,
} from '../shards/features/tabular-encoder.ts';
export { Tokenizer, type TokenizerOptions } from '../shards/features/tokenizer.ts';
export type { VocabularyOptions } from '../shards/features/vocabularies.ts';
export type { Warning } from '../shards/features/warnings.ts';
export type { ColumnSummary } from '../shards/operations/describe.ts';
export type { Aggregate, GroupOptions } from '../shards/operations/relational/group.ts';
export type { MergeOptions } from '../shards/operations/relational/merge.ts';
export type { SortOptions } from '../shards/operations/relational/sort.ts';
export type { SampleOptions } from '../shards/operations/sample.ts';
export type { SplitOptions } from '../shards/operations/split.ts';
export type { SqlOptions } from '../shards/operations/sql/transform-sql.ts';
export type { TimeSplitOptions } from '../shards/operations/time/split.ts';
export type { WindowOptions } from '../shards/operations/time/windows.ts';
export * from '../shards/readers/all.ts';
export type { ReadOptions, ReadWarning, TableReadOptions, TextReadOptions } from '../shards/readers/options.ts';
export type { WriteCsvOptions, WriteOptions } from '../shards/writers/write.ts';
export { type Row, type ShardOptions, XShards } from '../shards/xshards.ts';
export * from '../triggers/all.ts';
export type { Horizon, Progress, Trigger, Validation } from '../triggers/trigger.ts';
export type { ExecutorInfo } from './cluster/contract.ts';
export { ExecutorError, ExecutorLostError } from './cluster/errors.ts';
export { SharedValue } from './cluster/functions/shared-value.ts';
export type { KubernetesClusterOptions } from './cluster/launchers/kubernetes-manifests.ts';
export type { ListenClusterOptions } from './cluster/launchers/listen.ts';
export type { LocalClusterOptions } from './cluster/launchers/local.ts';
export type { SlurmClusterOptions } from './cluster/launchers/slurm.ts';
export type { SparkClusterOptions } from './cluster/launchers/spark.ts';
export type { Action, ActionContext } from './estimator/actions/action.ts';
export * from './estimator/actions/all.ts';
export type { AutoOptions } from './estimator/auto/auto.ts';
export { type CrossValidateOptions, type CrossValidation, crossValidate } from './estimator/choosing/cross-validate.ts';
export type { ColumnImportance, ImportanceOptions } from './estimator/choosing/importance.ts';
export type { BestThresholdOptions } from './estimator/choosing/threshold.ts';
export type { SearchRange, SearchSpace } from './estimator/choosing/tune/space.ts';
export type { Trial, TrialResult } from './estimator/choosing/tune/trial.ts';
export { type TuneOptions, type TuneResult, tune } from './estimator/choosing/tune/tune.ts';
export { Cluster, type RunOptions } from './estimator/cluster.ts';
export { Estimator, type Evaluation } from './estimator/estimator.ts';
export type { History } from './estimator/fit/loop.ts';
export { loadModel } from './estimator/load-model.ts';
export type {
  EstimatorOptions,
  EvaluateOptions,
  ExportOnnxOptions,
  FitOptions,
  PredictOptions,
  ReportOptions,
} from './estimator/options.ts';
export * from './metrics/all.ts';
export type { ClassifierOptions, Metric, MetricBatch, MetricOptions } from './metrics/metric.ts';
export type { Optimizer, OptimizerOptions, WeightGroup } from './optim/optimizer.ts';
export * from './optim/optimizers/all.ts';
export type { Schedule, ScheduleOptions } from './optim/schedule.ts';
export * from './optim/schedules/all.ts';
export type { EpochRecord } from './summary/events.ts';
export type { SummaryPoint } from './summary/series.ts';
export type { Target } from './summary/target.ts';
export type { RunContext } from './training/custom-loop.ts';
