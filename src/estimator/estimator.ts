import type { LayersModel } from '@tensorflow/tfjs';
import type { Pipeline } from '../../shards/features/pipeline.ts';
import type { TabularEncoder } from '../../shards/features/tabular-encoder.ts';
import type { Expectations } from '../../shards/readers/text/expected.ts';
import type { XShards } from '../../shards/xshards.ts';
import type { Metric } from '../metrics/metric.ts';
import { checkOptions } from '../options/check.ts';
import { replaceFile } from '../storage/index.ts';
import type { SummaryPoint } from '../summary/series.ts';
import type { LoopOutcome } from '../training/custom-loop.ts';
import type { WeightState } from '../training/protocol.ts';
import { type AutoOptions, fitAuto } from './auto/auto.ts';
import { settingsFor, storeFor, weightsFrom } from './checkpoints.ts';
import {
  type ColumnImportance,
  type ImportanceOptions,
  importanceOf,
  importanceSchema,
  singleScore,
} from './choosing/importance.ts';
import {
  type BestThresholdOptions,
  bestThresholdSchema,
  findThreshold,
  requireTwoClasses,
  thresholdSchema,
} from './choosing/threshold.ts';
import { type CheckpointScores, type ContinuousOptions, evaluateContinuously } from './continuous.ts';
import { type LoopCall, trainInLoop } from './custom-loop.ts';
import { expectationsFor, wholeEncoder } from './encoding.ts';
import { explanation } from './explain.ts';
import { findingsOn } from './findings/findings.ts';
import { runFit } from './fit/fit.ts';
import type { History } from './fit/loop.ts';
import { openPage } from './fit/observers.ts';
import type { ServedModel } from './model-format.ts';
import type {
  BatchOptions,
  ClippingOptions,
  EstimatorOptions,
  EvaluateOptions,
  ExplainOptions,
  ExportOnnxOptions,
  FitOptions,
  PredictOptions,
  ReportOptions,
} from './options.ts';
import { compileFor, weightsOfModel } from './programs.ts';
import { loadEstimator, saveEstimator, servedModel } from './saved-model.ts';
import {
  checkData,
  checkPath,
  clippingSchema,
  continuousSchema,
  evaluateSchema,
  explainSchema,
  exportOnnxSchema,
  fitSchema,
  predictSchema,
  reportSchema,
  warmStartSchema,
} from './schemas.ts';
import { Scorer } from './scorer.ts';
import { type EstimatorSettings, type Folds, resolveSettings } from './settings.ts';
import { type EstimatorState, freshState } from './state.ts';
import { type WarmStartOptions, type WarmStartReport, warmStart } from './warm-start/warm-start.ts';

/** The mean loss without regularisers, the rows scored, and a key for each metric. */
export type Evaluation = { loss: number; rows: number; confusionMatrix?: number[][] } & Record<string, number>;

/** Trains, evaluates and applies one tfjs model on partitioned data. */
export class Estimator<Encoder extends TabularEncoder | Pipeline = TabularEncoder> {
  readonly #settings: EstimatorSettings;
  readonly #state: EstimatorState = freshState();
  #isTraining = false;

  private constructor(settings: EstimatorSettings) {
    this.#settings = settings;
  }

  static fromModel<Encoder extends TabularEncoder | Pipeline = TabularEncoder>(
    options: EstimatorOptions & { readonly encoder?: Encoder },
  ): Estimator<Encoder> {
    return new Estimator(resolveSettings('Estimator.fromModel', options));
  }

  /** Fits an encoder and the default model, an ensemble of small networks, to a table. */
  static async auto(data: XShards, options: AutoOptions): Promise<Estimator> {
    checkData('Estimator.auto', data);
    const estimator = await fitAuto(data, options, Estimator.fromModel<TabularEncoder>);
    // The fit saw only a subset or a copy of `data`, so a report would not recognise it as the training data.
    const { uses } = estimator.#state.record;
    if (!uses.has(data)) uses.set(data, 'that include those the model trained on');
    return estimator;
  }

  /** Opens what `save` wrote. `options` override saved settings, and supply any loss or metric that is a function. */
  static async load<Encoder extends TabularEncoder | Pipeline = TabularEncoder>(
    dir: string,
    options: Omit<EstimatorOptions, 'model'> = {},
  ): Promise<Estimator<Encoder>> {
    checkPath('Estimator.load', dir);
    await import('../model/added/register.ts');
    const { options: saved, ...fitted } = await loadEstimator(dir);
    const given = Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));
    return new Estimator({ ...resolveSettings('Estimator.load', { ...saved, ...given }), ...fitted });
  }

  /** The encoder in use. After a resumed fit, or one with a sample weight, it may differ from the one passed in. */
  get encoder(): Encoder | undefined {
    return wholeEncoder(this.#settings) as Encoder | undefined;
  }

  /** With two classes, the lowest probability at which the second is predicted. Changing the weights clears it. */
  get threshold(): number | undefined {
    return this.#settings.threshold;
  }

  set threshold(threshold: number | undefined) {
    checkOptions('Estimator', thresholdSchema, { threshold });
    if (threshold !== undefined) requireTwoClasses('Estimator.threshold', this.#settings);
    this.#settings.threshold = threshold;
  }

  /** @internal */
  get expectations(): Expectations | undefined {
    return expectationsFor(this.#settings);
  }

  /** The model that was passed in. After a fit, and during its actions, it holds the trained weights. */
  getModel(): LayersModel {
    return this.#settings.model;
  }

  /** Gives each member of an ensemble a loss of its own. With `folds`, all data must have that column. @internal */
  trainMembers(folds?: Folds): void {
    this.#settings.members = { folds };
  }

  /** Replaces both kinds of clipping for later fits. Without an argument, it turns them off. */
  setClipping(clipping: ClippingOptions = {}): void {
    this.#settings.clipping = checkOptions('setClipping', clippingSchema, clipping);
  }

  async fit(data: XShards, options: FitOptions = {}): Promise<History> {
    checkData('fit', data);
    checkOptions('fit', fitSchema, options);
    return this.#exclusively(() => runFit(this.#settings, this.#state, data, options));
  }

  async evaluate(data: XShards, options: EvaluateOptions = {}): Promise<Evaluation> {
    checkOptions('evaluate', evaluateSchema, options);
    return this.#score('evaluate', data, options, async (scorer, weights) => {
      return { ...(await scorer.explainedScores(weights)), rows: scorer.rows } as Evaluation;
    });
  }

  /** The same rows in the same order, with a `prediction` column, and `predictedLabel` for an encoded class label. */
  async predict(data: XShards, options: PredictOptions = {}): Promise<XShards> {
    checkOptions('predict', predictSchema, options);
    return this.#score('predict', data, options, (scorer, weights) => scorer.predictions(weights));
  }

  /** How much worse the score gets when each raw column that the model reads is shuffled. The most important is first. */
  async importance(data: XShards, options: ImportanceOptions = {}): Promise<ColumnImportance[]> {
    checkData('importance', data);
    checkOptions('importance', importanceSchema, options);
    return importanceOf(this.#settings, data, options);
  }

  /** The metric that `importance` uses. @internal */
  importanceMetric(name?: string): Metric {
    return singleScore(this.#settings, name);
  }

  /** Finds and sets the `threshold` with the best score on `data`. Use rows that the model has not trained on. */
  async bestThreshold(data: XShards, options: BestThresholdOptions = {}): Promise<number> {
    checkData('bestThreshold', data);
    checkOptions('bestThreshold', bestThresholdSchema, options);
    this.#settings.threshold = await findThreshold(this.#settings, data, options);
    return this.#settings.threshold;
  }

  /**
   * Scores each checkpoint that a fit in another process writes to `modelDir`, until that fit ends. The best is loaded
   * into the model and saved.
   */
  evaluateContinuously(data: XShards, options: ContinuousOptions = {}): AsyncIterable<CheckpointScores> {
    checkData('evaluateContinuously', data);
    checkOptions('evaluateContinuously', continuousSchema, options);
    return evaluateContinuously(this.#settings, data, options);
  }

  /** A training curve, such as `'loss'`, `'learningRate'`, `'throughput'` or `'epoch/accuracy'`, over all fits so far. */
  getTrainSummary(tag: string): SummaryPoint[] {
    return this.#state.record.curves.read('train', tag);
  }

  /** A validation score, named as in `evaluate`, at each validation so far. */
  getValidationSummary(tag: string): SummaryPoint[] {
    return this.#state.record.curves.read('validation', tag);
  }

  /** Writes the page of the latest fit as one HTML file. */
  async saveReport(path: string, options: ReportOptions = {}): Promise<void> {
    checkPath('saveReport', path);
    checkOptions('saveReport', reportSchema, options);
    const { record } = this.#state;
    const { data, file, description = data && record.uses.get(data) } = options;
    await record.saveReport(path, data && { ...(await findingsOn(data, this, this.#settings)), description, file });
  }

  /** Keeps the live page open after a fit, to show the report. Returns a function that closes it. @internal */
  openPage(ui: true | { readonly port?: number }): Promise<() => Promise<void>> {
    return openPage(this.#state.record, ui);
  }

  /** Writes a standard tfjs `model.json` and weights, along with the encoder, the settings and the compiled model. */
  async save(dir: string): Promise<void> {
    checkPath('save', dir);
    await saveEstimator(this.#settings, dir);
  }

  /** Writes the model as standard ONNX with a free batch axis. With `includeEncoder`, it takes the raw columns. */
  async exportOnnx(path: string, options: ExportOnnxOptions = {}): Promise<void> {
    await this.writeOnnx(path, options);
  }

  /** Writes the model as a Keras 3 `.keras` file, of Keras's own layers. The encoder is not part of it. */
  async exportKeras(path: string): Promise<void> {
    checkPath('exportKeras', path);
    if (!path.endsWith('.keras')) throw new TypeError(`Keras opens only a file that ends in .keras, unlike ${path}.`);
    const { exportKeras } = await import('../keras/export.ts');
    await replaceFile(path, await exportKeras(this.#settings.model));
  }

  /** Like `exportOnnx`, but returns the names of the file's inputs and outputs. @internal */
  async writeOnnx(path: string, options: ExportOnnxOptions): Promise<Record<'inputs' | 'outputs', readonly string[]>> {
    checkPath('exportOnnx', path);
    const { onnxFileOf } = await import('./onnx/export.ts');
    const { bytes, ...names } = onnxFileOf(this.#settings, checkOptions('exportOnnx', exportOnnxSchema, options));
    await replaceFile(path, bytes);
    return names;
  }

  /**
   * Loads weights by name from a saved model or a `modelDir`. When both models have encoders, one-hot slots, embedding
   * rows and classes are matched by value. Step counters and optimizer state are unchanged.
   */
  async warmStart(dir: string, options: WarmStartOptions = {}): Promise<WarmStartReport> {
    checkPath('warmStart', dir);
    return warmStart(this.#settings, dir, checkOptions('warmStart', warmStartSchema, options));
  }

  /** Prints and returns the engine, back end, parameter count, exchange, and a training step's plan and kernels. */
  async explain(options: ExplainOptions = {}): Promise<string> {
    const { print = true } = checkOptions('explain', explainSchema, options);
    const compiled = await compileFor(this.#settings, 'fit');
    const text = await explanation(compiled, this.#settings, this.#state.executors, options);
    if (print) console.log(text);
    return text;
  }

  /** Compiles the model for a predictor, when the saved folder has no ONNX file. @internal */
  served(): Promise<ServedModel> {
    return servedModel(this.#settings);
  }

  /** @internal */
  trainInLoop(call: LoopCall & { data: XShards }, options: BatchOptions): Promise<LoopOutcome[]> {
    return this.#exclusively(() => trainInLoop(this.#settings, this.#state, call, options));
  }

  async #score<Result>(
    purpose: 'evaluate' | 'predict',
    data: XShards,
    options: EvaluateOptions,
    use: (scorer: Scorer, weights: readonly WeightState[]) => Promise<Result>,
  ): Promise<Result> {
    checkData(purpose, data);
    const which = options.checkpoint;
    const checkpoint = which === undefined ? undefined : await storeFor(this.#settings, 'checkpoint').read(which);
    const settings = checkpoint ? await settingsFor(checkpoint, this.#settings) : this.#settings;
    const scorer = await Scorer.open(settings, purpose, data, options, checkpoint ? undefined : settings.threshold);
    try {
      const { signature } = scorer;
      return await use(
        scorer,
        checkpoint ? weightsFrom(checkpoint, settings, signature) : await weightsOfModel(settings, signature),
      );
    } finally {
      await scorer.close();
    }
  }

  async #exclusively<Result>(train: () => Promise<Result>): Promise<Result> {
    if (this.#isTraining)
      throw new Error('This estimator is already training. Await that call before you start another.');
    this.#isTraining = true;
    try {
      return await train();
    } finally {
      this.#isTraining = false;
    }
  }
}
