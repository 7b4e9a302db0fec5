import type { Progress } from '../../../triggers/trigger.ts';
import { appended } from '../../history/list.ts';
import type { EpochRecord, Scores, StepsEvent, StepTime } from '../../summary/events.ts';
import type { Block, BlockOutcome } from '../../training/protocol.ts';
import { freshEpoch, type TrainingState, turnTo } from '../state.ts';
import type { Training } from './setup.ts';

const PHASES = ['data', 'compute', 'exchange', 'update'] as const;

/** The one place where a step counts: it enters what executors report into the estimator's standing. */
export class StepRecorder {
  readonly standing: TrainingState;
  readonly rows: number;
  /** The mean training loss of each of the standing's epochs. */
  epochLosses: readonly number[];
  readonly #training: Training;
  readonly #higherIsBetter: Readonly<Record<string, boolean>>;
  readonly #tallyKeys: readonly string[];
  readonly #clockStart: number;

  constructor(
    standing: TrainingState,
    training: Training,
    higherIsBetter: Readonly<Record<string, boolean>>,
    callStart: number,
  ) {
    const { sizes } = training.feed;
    turnTo(standing, sizes);
    this.standing = standing;
    this.rows = sizes.reduce((total, size) => total + size, 0);
    this.epochLosses = standing.epochs.map(({ loss }) => loss);
    this.#training = training;
    this.#higherIsBetter = higherIsBetter;
    this.#tallyKeys = training.setup.metrics.map((metric) => JSON.stringify(metric));
    this.#clockStart = callStart - standing.elapsedSeconds * 1000;
  }

  get stepsPerEpoch(): number {
    return Math.ceil(this.rows / this.#training.setup.batchSize);
  }

  get stepsLeftInEpoch(): number {
    return Math.ceil((this.rows - this.standing.soFar.rows) / this.#training.setup.batchSize);
  }

  progress(): Progress {
    this.standing.elapsedSeconds = (performance.now() - this.#clockStart) / 1000;
    const { iteration, epoch, epochEnded, loss, fitStart, validations, elapsedSeconds } = this.standing;
    return {
      iteration,
      epoch,
      epochEnded,
      loss,
      fitStart,
      validations,
      elapsedSeconds,
      higherIsBetter: this.#higherIsBetter,
    };
  }

  enterBlock(block: Block, { executors, reports, seconds }: BlockOutcome): StepsEvent {
    const { standing } = this;
    const { soFar } = standing;
    const [{ steps, gradientNorm }] = reports;
    const losses = new Float64Array(steps);
    for (const report of reports)
      report.losses?.forEach((loss, step) => {
        losses[step] += loss;
      });
    // Step by step, so that the sum does not depend on where the clock cut the blocks.
    for (const loss of losses) {
      const rows = Math.min(this.#training.setup.batchSize, this.rows - soFar.rows);
      soFar.rows += rows;
      if (!Number.isFinite(loss)) continue;
      soFar.lossSum += loss * rows;
      soFar.lossRows += rows;
    }
    for (const [index, { metric }] of this.#training.metrics.entries()) {
      const key = this.#tallyKeys[index];
      soFar.tallies[key] = reports.reduce(
        (total, { tallies }) => metric.merge(total, tallies[index]),
        soFar.tallies[key] ?? metric.empty(),
      );
    }
    const meanOf = (phase: keyof StepTime): number =>
      reports.reduce((total, { time }) => total + time[phase], 0) / reports.length;
    soFar.time = {
      ...soFar.time,
      ...Object.fromEntries(PHASES.map((phase) => [phase, soFar.time[phase] + meanOf(phase)])),
    };
    soFar.seconds += seconds;
    soFar.bytesSent += Math.max(...reports.map(({ bytesSent }) => bytesSent));
    standing.iteration += steps;
    // Under model averaging a block runs on past a bad step, which must not go unseen.
    standing.loss = losses.find((loss) => !Number.isFinite(loss)) ?? losses[steps - 1];
    standing.epochEnded = soFar.rows === this.rows;
    if (standing.epochEnded) standing.epoch++;
    return {
      kind: 'steps',
      iteration: standing.iteration,
      epoch: block.epoch,
      epochShare: soFar.rows / this.rows,
      epochLoss: soFar.lossSum / soFar.lossRows,
      losses,
      rates: block.rates.subarray(0, steps),
      gradientNorm,
      rows: soFar.rows - block.place,
      seconds,
      executors: executors.map(({ id, host, pid }, rank) => ({
        id,
        host,
        pid,
        rows: reports[rank].rows,
        time: reports[rank].time,
      })),
      spans: reports.flatMap(({ spans }, rank) => spans.map((span) => ({ ...span, executor: executors[rank].id }))),
    };
  }

  enterValidation(scores: Scores): void {
    const { iteration, epoch, soFar, validations } = this.standing;
    soFar.validation = scores;
    this.standing.validations = appended(validations, { iteration, epoch, scores: numericScores(scores) });
  }

  /** The figures of the epoch under way. */
  record(): EpochRecord {
    const { iteration, epoch, soFar } = this.standing;
    const { rows, seconds, time, bytesSent, validation } = soFar;
    const complete = rows === this.rows;
    const metrics = this.#training.metrics.map(({ metric }, index) => [
      metric.name,
      metric.result(soFar.tallies[this.#tallyKeys[index]] ?? metric.empty()),
    ]);
    const figures = {
      loss: soFar.lossSum / soFar.lossRows,
      metrics: Object.fromEntries(metrics),
      ...(validation && { validation }),
    };
    return { epoch: complete ? epoch : epoch + 1, iteration, complete, rows, ...figures, seconds, time, bytesSent };
  }

  closeEpoch(): EpochRecord {
    const record = this.record();
    this.standing.epochs = appended(this.standing.epochs, record);
    this.epochLosses = appended(this.epochLosses, record.loss);
    this.standing.soFar = freshEpoch();
    return record;
  }
}

export function numericScores(scores: Scores): Record<string, number> {
  return Object.fromEntries(
    Object.entries(scores).filter((entry): entry is [string, number] => typeof entry[1] === 'number'),
  );
}
