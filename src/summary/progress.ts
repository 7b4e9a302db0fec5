import { withCommas } from '../wording/numbers.ts';
import type { EndEvent, EpochRecord, FitEvent, FitObserver, StepsEvent } from './events.ts';
import { Pace } from './pace.ts';
import { Stragglers } from './stragglers.ts';
import { duration, figure, incident, scoreList } from './wording.ts';

export interface ProgressStream {
  write(text: string): unknown;
  readonly isTTY?: boolean;
  readonly columns?: number;
}

const REDRAW_MILLISECONDS = 100;
const BAR_CELLS = 20;
const ERASE_LINE = '\r\x1b[K';

/** Prints a line for each epoch and each incident. On a terminal, a bar below them shows the steps. */
export function progressObserver(stream: ProgressStream = process.stderr): FitObserver {
  const drawsBar = stream.isTTY === true && process.env.TERM !== 'dumb';
  const stragglers = new Stragglers();
  let pace: Pace | undefined;
  let barShown = false;
  let drawnAt = -Infinity;

  function eraseBar(): void {
    if (barShown) stream.write(ERASE_LINE);
    barShown = false;
  }

  function print(line: string): void {
    eraseBar();
    stream.write(`${line}\n`);
  }

  function onSteps(event: StepsEvent): void {
    for (const message of stragglers.add(event)) print(message);
    if (!drawsBar || !pace) return;
    pace.add(event);
    if (performance.now() - drawnAt < REDRAW_MILLISECONDS) return;
    drawnAt = performance.now();
    // A line that wrapped could not be erased.
    stream.write(ERASE_LINE + barLine(event, pace).slice(0, (stream.columns || 80) - 1));
    barShown = true;
  }

  return {
    onEvent(event: FitEvent): void {
      const sentence = incident(event);
      if (sentence !== undefined) print(sentence);
      else if (event.kind === 'start') pace = new Pace(event);
      else if (event.kind === 'steps') onSteps(event);
      else if (event.kind === 'epoch') print(epochLine(event.record, pace?.lastEpoch));
      // The error that `fit` rejects with already reports a failure.
      else if (event.kind === 'end' && event.failed) eraseBar();
      else if (event.kind === 'end') print(endLine(event));
    },
  };
}

function barLine(event: StepsEvent, pace: Pace): string {
  const filled = Math.round((pace.share ?? event.epochShare) * BAR_CELLS);
  const { rowsPerSecond, secondsLeft } = pace;
  return joined([
    `${epochName(event.epoch + 1, pace.lastEpoch)} ${'█'.repeat(filled).padEnd(BAR_CELLS, '░')}`,
    `loss ${figure(event.epochLoss)}`,
    rowsPerSecond !== undefined && `${withCommas(rowsPerSecond)} rows/s`,
    secondsLeft !== undefined && `${pace.mayEndSooner ? 'at most ' : ''}${duration(Math.ceil(secondsLeft))} left`,
  ]);
}

function endLine({ iteration, interrupted, reason, explanation = reason }: EndEvent): string {
  return `${interrupted ? 'Stopped' : 'Ended'} at step ${withCommas(iteration)}: ${explanation}`;
}

function epochLine(record: EpochRecord, lastEpoch: number | undefined): string {
  return joined([
    epochName(record.epoch, lastEpoch) + (record.complete ? '' : ' (part)'),
    scoreList({ loss: record.loss, ...record.metrics }),
    record.validation !== undefined && `validation: ${scoreList(record.validation)}`,
    record.seconds > 0 && `${withCommas(record.rows / record.seconds)} rows/s`,
    duration(record.seconds),
  ]);
}

function epochName(epoch: number, lastEpoch: number | undefined): string {
  return lastEpoch === undefined ? `Epoch ${epoch}` : `Epoch ${epoch}/${Math.max(epoch, lastEpoch)}`;
}

function joined(parts: (string | false)[]): string {
  return parts.filter(Boolean).join('  ');
}
