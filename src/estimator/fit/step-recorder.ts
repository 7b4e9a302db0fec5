import type { Progress } from '../../../triggers/trigger.ts';
import { appended } from '../../history/list.ts';
import type { EpochRecord, Scores, StepsEvent, StepTime } from '../../summary/events.ts';
import { STEP_PHASES } from '../../summary/fit-status.ts';
import { scalarScores } from '../../summary/wording.ts';
import type { Block, BlockOutcome } from '../../training/protocol.ts';
import { freshEpoch, setPartitionSizes, type TrainingState } from '../state.ts';
import type { PreparedTraining } from './setup.ts';

/** The only place where a step is counted. It adds the executors' reports to the training state. */
export class StepRecorder {
  readonly training: TrainingState;
  readonly rows: number;
  /** The mean training loss of each epoch so far. */
  epochLosses: readonly number[];
  readonly #prepared: PreparedTraining;
  readonly #higherIsBetter: Readonly<Record<string, boolean>>;
  readonly #tallyKeys: readonly string[];
  readonly #clockStart: number;

  constructor(
    training: TrainingState,
    prepared: PreparedTraining,
    higherIsBetter: Readonly<Record<string, boolean>>,
    callStart: number,
  ) {
    const { sizes } = prepared.feed;
    setPartitionSizes(training, sizes);
    this.training = training;
    this.rows = sizes.reduce((total, size) => total + size, 0);
    this.epochLosses = training.epochs.map(({ loss }) => loss);
    this.#prepared = prepared;
    this.#higherIsBetter = higherIsBetter;
    this.#tallyKeys = prepared.setup.metrics.map((metric) => JSON.stringify(metric));
    this.#clockStart = callStart - training.elapsedSeconds * 1000;
  }

  get stepsPerEpoch(): number {
    return Math.ceil(this.rows / this.#prepared.setup.batchSize);
  }

  get stepsLeftInEpoch(): number {
    return Math.ceil((this.rows - this.training.soFar.rows) / this.#prepared.setup.batchSize);
  }

  progress(): Progress {
    this.training.elapsedSeconds = (performance.now() - this.#clockStart) / 1000;
    const { iteration, epoch, epochEnded, loss, fitStart, validations, elapsedSeconds } = this.training;
    const higherIsBetter = this.#higherIsBetter;
    return { iteration, epoch, epochEnded, loss, fitStart, validations, elapsedSeconds, higherIsBetter };
  }

  recordBlock(block: Block, { executors, reports, seconds }: BlockOutcome): StepsEvent {
    const { training } = this;
    const { soFar } = training;
    const [{ steps, gradientNorm }] = reports;
    const losses = new Float64Array(steps);
    for (const report of reports)
      report.losses?.forEach((loss, step) => {
        losses[step] += loss;
      });
    // Added step by step, so that the sum does not depend on the block boundaries, which vary with timing.
    for (const loss of losses) {
      const rows = Math.min(this.#prepared.setup.batchSize, this.rows - soFar.rows);
      soFar.rows += rows;
      if (!Number.isFinite(loss)) continue;
      soFar.lossSum += loss * rows;
      soFar.lossRows += rows;
    }
    for (const [index, { metric }] of this.#prepared.metrics.entries()) {
      const key = this.#tallyKeys[index];
      soFar.tallies[key] = reports.reduce(
        (total, { tallies }) => metric.merge(total, tallies[index]),
        soFar.tallies[key] ?? metric.empty(),
      );
    }
    const meanOf = (phase: keyof StepTime): number =>
      reports.reduce((total, { time }) => total + time[phase], 0) / reports.length;
    const phaseTotals = STEP_PHASES.map((phase) => [phase, soFar.time[phase] + meanOf(phase)]);
    soFar.time = { ...soFar.time, ...Object.fromEntries(phaseTotals) };
    soFar.seconds += seconds;
    soFar.bytesSent += Math.max(...reports.map(({ bytesSent }) => bytesSent));
    training.iteration += steps;
    // With model averaging a block continues past a non-finite loss, which must still be reported.
    training.loss = losses.find((loss) => !Number.isFinite(loss)) ?? losses[steps - 1];
    training.epochEnded = soFar.rows === this.rows;
    if (training.epochEnded) training.epoch++;
    return {
      kind: 'steps',
      iteration: training.iteration,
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

  recordValidation(scores: Scores): void {
    const { iteration, epoch, soFar, validations } = this.training;
    soFar.validation = scores;
    this.training.validations = appended(validations, { iteration, epoch, scores: numericScores(scores) });
  }

  /** The figures of the current epoch so far. */
  epochRecord(): EpochRecord {
    const { iteration, epoch, soFar } = this.training;
    const { rows, seconds, time, bytesSent, validation } = soFar;
    const complete = rows === this.rows;
    const metrics = this.#prepared.metrics.map(({ metric }, index) => [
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
    const record = this.epochRecord();
    this.training.epochs = appended(this.training.epochs, record);
    this.epochLosses = appended(this.epochLosses, record.loss);
    this.training.soFar = freshEpoch();
    return record;
  }
}

export function numericScores(scores: Scores): Record<string, number> {
  return Object.fromEntries(scalarScores(scores));
}
