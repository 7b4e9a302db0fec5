/** The outer loop: run a block of steps, then validate, act and checkpoint, in that order, until an end trigger fires. */
import { earliest, explainFired } from '../../../triggers/index.ts';
import type { Progress, Trigger } from '../../../triggers/trigger.ts';
import { ExecutorError } from '../../cluster/errors.ts';
import { lossBehind } from '../../cluster/failure.ts';
import type { EpochRecord, FitEvent, Scores } from '../../summary/events.ts';
import { aggregationFor } from '../../training/aggregation/choose.ts';
import type { Block, TrainingSetup, WeightState } from '../../training/protocol.ts';
import type { Supervisor } from '../../training/supervisor.ts';
import type { Divergence } from '../actions/action.ts';
import type { FitOptions } from '../options.ts';
import { loadIntoModel } from '../programs.ts';
import type { Scorer } from '../scorer.ts';
import type { EstimatorSettings } from '../settings.ts';
import { type EstimatorState, isBetter, rememberWeights, type TrainingState } from '../state.ts';
import { ActionRunner } from './action-runner.ts';
import { BlockSizer } from './block-sizer.ts';
import { Callbacks } from './callbacks.ts';
import type { Checkpointer } from './checkpointer.ts';
import type { Ending } from './ending.ts';
import type { StepRecorder } from './step-recorder.ts';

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
  readonly memory: EstimatorState;
  readonly options: FitOptions;
  readonly setup: TrainingSetup;
  readonly ledger: StepRecorder;
  readonly session: Supervisor;
  readonly emit: (event: FitEvent) => void;
  readonly endTriggers: readonly Trigger[];
  readonly resumed: boolean;
  readonly validation?: { readonly scorer: Scorer; readonly when: Trigger };
  readonly checkpoints?: { readonly checkpointer: Checkpointer; readonly when: Trigger };
}

export class FitLoop {
  readonly #parts: FitParts;
  readonly #standing: TrainingState;
  readonly #pace: BlockSizer;
  readonly #actions: ActionRunner;
  readonly #callbacks: Callbacks;
  readonly #triggers: readonly Trigger[];
  /** What the estimator goes back to when the executors cannot be asked any more. */
  #fallback: { standing: TrainingState; weights: readonly WeightState[] } | undefined;

  constructor(parts: FitParts) {
    const { settings, memory, options, setup, ledger, session, emit, endTriggers, validation, checkpoints } = parts;
    const actions = options.actions ?? [];
    const { signature } = setup.program;
    this.#parts = parts;
    this.#standing = ledger.standing;
    this.#pace = new BlockSizer(aggregationFor(setup.aggregation));
    this.#actions = new ActionRunner(actions, {
      settings,
      memory,
      signature,
      session,
      emit,
      scorer: validation?.scorer,
    });
    this.#callbacks = new Callbacks(options.callbacks, settings.model);
    this.#triggers = [...endTriggers, ...[validation, checkpoints, ...actions].flatMap((part) => part?.when ?? [])];
  }

  async run(): Promise<History> {
    const { emit, options } = this.#parts;
    let outcome: Outcome;
    try {
      outcome = await this.#train();
    } catch (error) {
      await this.#salvage(error);
      const reason = error instanceof Error ? error.message : String(error);
      emit({ kind: 'end', iteration: this.#standing.iteration, reason, failed: true });
      throw error;
    }
    const { epochs, endedBy, ...details } = outcome;
    const { iteration } = this.#standing;
    emit({ kind: 'end', iteration, reason: endedBy, failed: false, ...details });
    if (endedBy === ABORTED.endedBy) options.signal?.throwIfAborted();
    return { epochs, iteration, endedBy };
  }

  async #train(): Promise<Outcome> {
    const { ledger, setup, resumed, session, validation } = this.#parts;
    const standing = this.#standing;
    const firstEpoch = resumed ? 0 : standing.epochs.length;
    await this.#keepFallback();
    await this.#callbacks.beginFit({ batchSize: setup.batchSize, samples: ledger.rows, initialEpoch: standing.epoch });
    await this.#actions.call('start', ledger.progress());

    let ending = this.#ending(ledger.progress());
    if (ending && !ending.interrupted) {
      const { endedBy, explanation } = ending;
      ending = { endedBy: `${endedBy}, which was already met`, explanation: `${explanation}, before this fit began` };
      const { settings, options } = this.#parts;
      const message =
        `fit took no step: at step ${standing.iteration} its end was already met (${explanation}). ` +
        "Triggers count from the estimator's first step: use `epochs` alone to train further, or a new estimator on the same model.";
      (options.onWarning ?? settings.onWarning)({ kind: 'noSteps', message });
    }
    while (!ending) {
      await this.#runBlock();
      ending = await this.#afterBlock();
    }

    const epochs = [...standing.epochs.slice(firstEpoch), ...(await this.#unfinishedEpoch())];
    const last = await session.weights();
    await this.#actions.call('finish', ledger.progress());
    const kept = await session.weights();
    await this.#adopt(kept);
    const scores = kept === last || ending.interrupted ? undefined : await validation?.scorer.scores(kept);
    await this.#callbacks.endFit();
    return { ...ending, epochs, scores };
  }

  async #runBlock(): Promise<void> {
    const { ledger, session, setup, emit } = this.#parts;
    await this.#callbacks.beforeSteps(this.#standing.epoch);
    const block = this.#nextBlock(ledger.progress());
    const outcome = await session.run(block);
    const event = ledger.enterBlock(block, outcome);
    this.#pace.record(event.losses.length, outcome.seconds);
    const bad = event.losses.findIndex((loss) => !Number.isFinite(loss));
    const { controls } = this.#actions;
    if (bad >= 0)
      controls.divergence = { iteration: block.iteration + bad + 1, what: `loss became ${event.losses[bad]}` };
    // The next loss would show it, but there may be no next step, and a checkpoint must not hold such weights.
    else if (!Number.isFinite(event.gradientNorm ?? 0)) {
      controls.divergence = { iteration: event.iteration, what: 'gradient became NaN or infinite' };
      this.#standing.loss = Number.NaN;
    }
    emit(event);
    await this.#callbacks.afterSteps(event, block.place, setup.batchSize);
  }

  #nextBlock(progress: Progress): Block {
    const { ledger, settings, setup } = this.#parts;
    const { iteration, epoch, validations, higherIsBetter, elapsedSeconds } = progress;
    const horizon = earliest(this.#triggers.map((trigger) => trigger.horizon(progress)));
    const { steps, settle } = this.#pace.next(
      { iteration, elapsedSeconds, stepsLeftInEpoch: ledger.stepsLeftInEpoch },
      horizon,
    );
    const { epochLosses } = ledger;
    const rateContext = { iteration, epoch, batchSize: setup.batchSize, validations, higherIsBetter, epochLosses };
    const { decayAt } = this.#actions.controls;
    const rates = new Float64Array(steps);
    for (let step = 0; step < steps; step++)
      rates[step] = settings.optimizer.rateAt({ ...rateContext, iteration: iteration + step });
    return {
      iteration,
      epoch,
      place: this.#standing.soFar.rows,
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
    const { ledger, session, emit, validation, checkpoints } = this.#parts;
    const standing = this.#standing;
    const { controls } = this.#actions;
    const validates = !controls.divergence && validation?.when.fires(ledger.progress());
    const isBest = validation && validates ? await this.#validate(validation.scorer) : false;
    await this.#actions.call('run', ledger.progress());
    if (controls.divergence) throw divergenceError(controls.divergence, standing.epoch + (standing.epochEnded ? 0 : 1));
    if (standing.epochEnded) {
      const record = ledger.closeEpoch();
      emit({ kind: 'epoch', record });
      if (!this.#callbacks.isEmpty) await this.#actions.lendModel(() => this.#callbacks.endEpoch(record));
    }

    const progress = ledger.progress();
    const ending = this.#ending(progress);
    if (ending && !ending.interrupted && !this.#actions.interrupted) standing.unfinished = undefined;
    const isWanted = this.#actions.takeCheckpointRequest() || isBest || ending !== undefined;
    if (checkpoints && (isWanted || checkpoints.when.fires(progress))) {
      await checkpoints.checkpointer.write(await session.weights(), isBest);
      emit({ kind: 'checkpoint', iteration: standing.iteration, best: isBest });
    }
    if (session.isSnapshotDue || session.hasWeightsAtHand) await this.#keepFallback();
    return ending;
  }

  /** Returns whether the weights are the best so far. */
  async #validate(scorer: Scorer): Promise<boolean> {
    const { ledger, emit, options } = this.#parts;
    const standing = this.#standing;
    const scores = await scorer.scores(await this.#validatedWeights());
    ledger.enterValidation(scores);
    emit({ kind: 'validation', iteration: standing.iteration, epoch: standing.epoch, scores });
    const { higherIsBetter } = scorer;
    const score = options.bestBy ?? Object.keys(higherIsBetter)[0];
    const value = scores[score] as number;
    const toBeat = standing.best?.score === score ? standing.best.value : undefined;
    const isBest = isBetter(value, toBeat, higherIsBetter[score]);
    if (isBest) standing.best = { score, value };
    return isBest;
  }

  async #validatedWeights(): Promise<readonly WeightState[]> {
    const weights = await this.#parts.session.weights();
    await this.#parts.session.makeRoom();
    return this.#actions.controls.validated?.(weights) ?? weights;
  }

  /** Its validation is for the record only: triggers and schedules must see the same scores as in a fit that went on. */
  async #unfinishedEpoch(): Promise<EpochRecord[]> {
    const { ledger, emit, options, validation } = this.#parts;
    if (this.#standing.soFar.rows === 0) return [];
    let record = ledger.record();
    if (validation && !options.validationTrigger && !this.#standing.unfinished) {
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
    return endedBy === undefined
      ? undefined
      : { endedBy, explanation: endedBy, interrupted: this.#actions.interrupted };
  }

  async #keepFallback(): Promise<void> {
    const weights = await this.#parts.session.weights();
    const { soFar, actions, ...rest } = this.#standing;
    this.#fallback = { standing: { ...rest, soFar: structuredClone(soFar), actions: { ...actions } }, weights };
  }

  /** Leaves the estimator with weights and counts that belong together, as late as they can be had. */
  async #salvage(error: unknown): Promise<void> {
    const isOnDriver = !(error instanceof ExecutorError) && !lossBehind(error);
    const { ledger } = this.#parts;
    if (this.#standing.soFar.rows === ledger.rows) ledger.closeEpoch();
    const latest = isOnDriver ? await this.#parts.session.weights().catch(() => undefined) : undefined;
    if (latest?.every(({ values }) => values.every(Number.isFinite))) await this.#keepFallback();
    if (!this.#fallback) return;
    this.#parts.memory.standing = this.#fallback.standing;
    await this.#adopt(this.#fallback.weights);
  }

  async #adopt(weights: readonly WeightState[]): Promise<void> {
    const { settings, setup, memory } = this.#parts;
    rememberWeights(memory, weights);
    await loadIntoModel(settings, setup.program.signature, weights);
  }
}

const ABORTED: Ending = { endedBy: 'the abort signal', explanation: 'interrupted', interrupted: true };

function divergenceError({ iteration, what }: Divergence, epoch: number): Error {
  return new Error(
    `The ${what} at step ${iteration}, in epoch ${epoch}. Lower the learning rate, set clipNorm, ` +
      'or scale the features; the action RecoverFromDivergence goes on from earlier weights instead.',
  );
}
