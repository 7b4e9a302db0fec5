/** The outer loop. Until an end trigger fires, it runs a block of steps, then validation, actions and a checkpoint. */
import { earliest, explainFired } from '../../../triggers/index.ts';
import type { Progress, Trigger } from '../../../triggers/trigger.ts';
import type { CheckpointStore } from '../../checkpoint/store.ts';
import { ExecutorError } from '../../cluster/errors.ts';
import { lossBehind } from '../../cluster/failure.ts';
import type { EpochRecord, FitEvent, Scores } from '../../summary/events.ts';
import { aggregationFor } from '../../training/aggregation/choose.ts';
import type { Block, TrainingSetup, WeightState } from '../../training/protocol.ts';
import type { Supervisor } from '../../training/supervisor.ts';
import type { Divergence } from '../actions/action.ts';
import { toCheckpoint } from '../checkpoints.ts';
import type { FitOptions } from '../options.ts';
import { loadIntoModel } from '../programs.ts';
import type { Scorer } from '../scorer.ts';
import type { EstimatorSettings } from '../settings.ts';
import { type EstimatorState, isBetter, rememberWeights, type TrainingState } from '../state.ts';
import { ActionRunner } from './action-runner.ts';
import { BlockSizer } from './block-sizer.ts';
import { Callbacks } from './callbacks.ts';
import type { Ending } from './ending.ts';
import type { StepRecorder } from './step-recorder.ts';

const DEFAULT_KEEP_CHECKPOINTS = 5;

export interface History {
  /** The epochs that this call worked on; after a resume, all since the first step. */
  readonly epochs: readonly EpochRecord[];
  /** Steps complete, counted from the estimator's first. */
  readonly iteration: number;
  /** The trigger that fired, or what else ended the fit. */
  readonly endedBy: string;
}

interface Outcome extends Ending {
  readonly epochs: readonly EpochRecord[];
  readonly scores?: Scores;
}

export interface FitParts {
  readonly settings: EstimatorSettings;
  readonly state: EstimatorState;
  readonly options: FitOptions;
  readonly setup: TrainingSetup;
  readonly recorder: StepRecorder;
  readonly supervisor: Supervisor;
  readonly emit: (event: FitEvent) => void;
  readonly endTriggers: readonly Trigger[];
  readonly resumed: boolean;
  readonly validation?: { readonly scorer: Scorer; readonly when: Trigger };
  readonly checkpoints?: { readonly store: CheckpointStore; readonly when: Trigger };
}

export class FitLoop {
  readonly #parts: FitParts;
  readonly #training: TrainingState;
  readonly #blockSizer: BlockSizer;
  readonly #actions: ActionRunner;
  readonly #callbacks: Callbacks;
  readonly #triggers: readonly Trigger[];
  /** What the estimator reverts to if the weights can no longer be fetched from the executors. */
  #fallback: { training: TrainingState; weights: readonly WeightState[] } | undefined;

  constructor(parts: FitParts) {
    const { settings, options, setup, recorder, endTriggers, validation, checkpoints } = parts;
    const actions = options.actions ?? [];
    this.#parts = parts;
    this.#training = recorder.training;
    this.#blockSizer = new BlockSizer(aggregationFor(setup.aggregation));
    this.#actions = new ActionRunner(parts);
    this.#callbacks = new Callbacks(options.callbacks, settings.model);
    this.#triggers = [...endTriggers, ...[validation, checkpoints, ...actions].flatMap((part) => part?.when ?? [])];
  }

  async run(): Promise<History> {
    const { emit, options } = this.#parts;
    let outcome: Outcome;
    try {
      outcome = await this.#train();
    } catch (error) {
      await this.#restoreAfterFailure(error);
      const reason = error instanceof Error ? error.message : String(error);
      emit({ kind: 'end', iteration: this.#training.iteration, reason, failed: true });
      throw error;
    }
    const { epochs, endedBy, ...details } = outcome;
    const { iteration } = this.#training;
    emit({ kind: 'end', iteration, reason: endedBy, failed: false, ...details });
    if (endedBy === ABORTED.endedBy) options.signal?.throwIfAborted();
    return { epochs, iteration, endedBy };
  }

  async #train(): Promise<Outcome> {
    const { recorder, setup, resumed, supervisor, validation } = this.#parts;
    const training = this.#training;
    const firstEpoch = resumed ? 0 : training.epochs.length;
    await this.#keepFallback();
    await this.#callbacks.beginFit({
      batchSize: setup.batchSize,
      samples: recorder.rows,
      initialEpoch: training.epoch,
    });
    await this.#actions.call('start', recorder.progress());

    let ending = this.#ending(recorder.progress());
    if (ending && !ending.interrupted) {
      const { endedBy, explanation } = ending;
      ending = { endedBy: `${endedBy}, which was already met`, explanation: `${explanation}, before this fit began` };
      const { settings, options } = this.#parts;
      const message =
        `fit took no step: at step ${training.iteration} its end was already met (${explanation}). ` +
        "Triggers count from the estimator's first step: use `epochs` alone to train further, or a new estimator on the same model.";
      (options.onWarning ?? settings.onWarning)({ kind: 'noSteps', message });
    }
    while (!ending) {
      await this.#runBlock();
      ending = await this.#afterBlock();
    }

    const epochs = [...training.epochs.slice(firstEpoch), ...(await this.#unfinishedEpoch())];
    const last = await supervisor.weights();
    await this.#actions.call('finish', recorder.progress());
    const kept = await supervisor.weights();
    await this.#adopt(kept);
    const scores = kept === last || ending.interrupted ? undefined : await validation?.scorer.scores(kept);
    await this.#callbacks.endFit();
    return { ...ending, epochs, scores };
  }

  async #runBlock(): Promise<void> {
    const { recorder, supervisor, setup, emit } = this.#parts;
    await this.#callbacks.beforeSteps(this.#training.epoch);
    const block = this.#nextBlock(recorder.progress());
    const outcome = await supervisor.run(block);
    const event = recorder.recordBlock(block, outcome);
    this.#blockSizer.record(event.losses.length, outcome.seconds);
    const bad = event.losses.findIndex((loss) => !Number.isFinite(loss));
    const { controls } = this.#actions;
    if (bad >= 0)
      controls.divergence = { iteration: block.iteration + bad + 1, what: `loss became ${event.losses[bad]}` };
    // The next loss would reveal this, but there may be no next step, and these weights must not be checkpointed.
    else if (!Number.isFinite(event.gradientNorm ?? 0)) {
      controls.divergence = { iteration: event.iteration, what: 'gradient became NaN or infinite' };
      this.#training.loss = Number.NaN;
    }
    emit(event);
    await this.#callbacks.afterSteps(event, block.place, setup.batchSize);
  }

  #nextBlock(progress: Progress): Block {
    const { recorder, settings, setup } = this.#parts;
    const { iteration, epoch, validations, higherIsBetter } = progress;
    const horizon = earliest(this.#triggers.map((trigger) => trigger.horizon(progress)));
    const { steps, settle } = this.#blockSizer.next(progress, recorder.stepsLeftInEpoch, horizon);
    const { epochLosses } = recorder;
    const rateContext = { iteration, epoch, batchSize: setup.batchSize, validations, higherIsBetter, epochLosses };
    const { decayAt } = this.#actions.controls;
    const rates = new Float64Array(steps);
    for (let step = 0; step < steps; step++)
      rates[step] = settings.optimizer.rateAt({ ...rateContext, iteration: iteration + step });
    return {
      iteration,
      epoch,
      place: this.#training.soFar.rows,
      rates,
      decays: decayAt && rates.map((_, step) => decayAt(iteration + step + 1)),
      lossBelow: horizon.lossBelow,
      lossAbove: horizon.lossAbove,
      settle,
      traceSteps: this.#parts.options.traceSteps?.filter((step) => step > iteration && step <= iteration + steps) ?? [],
    };
  }

  /** Returns why the fit ends here, if it does. */
  async #afterBlock(): Promise<Ending | undefined> {
    const { settings, state, options, recorder, supervisor, emit, validation, checkpoints } = this.#parts;
    const training = this.#training;
    const { controls } = this.#actions;
    const validates = !controls.divergence && validation?.when.fires(recorder.progress());
    const isBest = validation && validates ? await this.#validate(validation.scorer) : false;
    await this.#actions.call('run', recorder.progress());
    if (controls.divergence) throw divergenceError(controls.divergence, training.epoch + (training.epochEnded ? 0 : 1));
    if (training.epochEnded) {
      const record = recorder.closeEpoch();
      emit({ kind: 'epoch', record });
      if (!this.#callbacks.isEmpty) await this.#actions.withModel(() => this.#callbacks.endEpoch(record));
    }

    const progress = recorder.progress();
    const ending = this.#ending(progress);
    if (ending && !ending.interrupted && !this.#actions.interrupted) training.unfinished = undefined;
    const isWanted = this.#actions.takeCheckpointRequest() || isBest || ending !== undefined;
    if (checkpoints && (isWanted || checkpoints.when.fires(progress))) {
      const checkpoint = toCheckpoint(settings, state, await supervisor.weights());
      const keep = options.keepCheckpoints ?? DEFAULT_KEEP_CHECKPOINTS;
      await checkpoints.store.write(checkpoint, { keep, best: isBest });
      emit({ kind: 'checkpoint', iteration: training.iteration, best: isBest });
    }
    if (supervisor.isSnapshotDue || supervisor.hasWeightsAtHand) await this.#keepFallback();
    return ending;
  }

  /** Returns whether the weights are the best so far. */
  async #validate(scorer: Scorer): Promise<boolean> {
    const { recorder, emit, options } = this.#parts;
    const training = this.#training;
    const scores = await scorer.scores(await this.#validatedWeights());
    recorder.recordValidation(scores);
    emit({ kind: 'validation', iteration: training.iteration, epoch: training.epoch, scores });
    const { higherIsBetter } = scorer;
    const score = options.bestBy ?? Object.keys(higherIsBetter)[0];
    const value = scores[score] as number;
    const toBeat = training.best?.score === score ? training.best.value : undefined;
    const isBest = isBetter(value, toBeat, higherIsBetter[score]);
    if (isBest) training.best = { score, value };
    return isBest;
  }

  async #validatedWeights(): Promise<readonly WeightState[]> {
    const weights = await this.#parts.supervisor.weights();
    await this.#parts.supervisor.unloadIfLarge();
    return this.#actions.controls.validated?.(weights) ?? weights;
  }

  /**
   * Reports a partial last epoch. Its scores stay out of `validations`, so that triggers and schedules see the same
   * history as in a fit that had continued.
   */
  async #unfinishedEpoch(): Promise<EpochRecord[]> {
    const { recorder, emit, options, validation } = this.#parts;
    if (this.#training.soFar.rows === 0) return [];
    let record = recorder.epochRecord();
    if (validation && !options.validationTrigger && !this.#training.unfinished) {
      record = { ...record, validation: await validation.scorer.scores(await this.#validatedWeights()) };
    }
    emit({ kind: 'epoch', record });
    return [record];
  }

  #ending(progress: Progress): Ending | undefined {
    const { endTriggers, options } = this.#parts;
    const fired = endTriggers.find((trigger) => trigger.fires(progress));
    if (fired) return { endedBy: String(fired), explanation: explainFired([fired], progress) };
    if (options.signal?.aborted) return ABORTED;
    const endedBy = this.#actions.stopReason ?? (this.#callbacks.wantStop ? 'a callback' : undefined);
    if (endedBy === undefined) return undefined;
    return { endedBy, explanation: endedBy, interrupted: this.#actions.interrupted };
  }

  async #keepFallback(): Promise<void> {
    const weights = await this.#parts.supervisor.weights();
    const { soFar, actions, ...rest } = this.#training;
    this.#fallback = { training: { ...rest, soFar: structuredClone(soFar), actions: { ...actions } }, weights };
  }

  /** After a failure, leaves the estimator with the latest weights and counters that are consistent with each other. */
  async #restoreAfterFailure(error: unknown): Promise<void> {
    const isOnDriver = !(error instanceof ExecutorError) && !lossBehind(error);
    const { recorder } = this.#parts;
    if (this.#training.soFar.rows === recorder.rows) recorder.closeEpoch();
    const latest = isOnDriver ? await this.#parts.supervisor.weights().catch(() => undefined) : undefined;
    if (latest?.every(({ values }) => values.every(Number.isFinite))) await this.#keepFallback();
    if (!this.#fallback) return;
    this.#parts.state.training = this.#fallback.training;
    await this.#adopt(this.#fallback.weights);
  }

  async #adopt(weights: readonly WeightState[]): Promise<void> {
    const { settings, setup, state } = this.#parts;
    rememberWeights(state, weights);
    await loadIntoModel(settings, setup.program.signature, weights);
  }
}

const ABORTED: Ending = { endedBy: 'the abort signal', explanation: 'interrupted', interrupted: true };

function divergenceError({ iteration, what }: Divergence, epoch: number): Error {
  return new Error(
    `The ${what} at step ${iteration}, in epoch ${epoch}. Lower the learning rate, set \`clipNorm\`, ` +
      'or scale the features; the action RecoverFromDivergence goes on from earlier weights instead.',
  );
}
