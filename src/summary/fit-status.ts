import type {
  EndEvent,
  EpochRecord,
  ExecutorName,
  FitEvent,
  Scores,
  StartEvent,
  StepsEvent,
  StepTime,
  TraceSpan,
} from './events.ts';
import { Pace } from './pace.ts';
import { Stragglers } from './stragglers.ts';
import { incident } from './wording.ts';

export const STEP_PHASES = ['data', 'compute', 'exchange', 'update'] as const satisfies (keyof StepTime)[];

/** Each list keeps only this many of its latest entries. */
const LIST_LENGTH = 100;

export interface ExecutorStatus {
  readonly name: ExecutorName;
  state: 'live' | 'slow' | 'left' | 'lost';
  steps: number;
  rows: number;
  readonly time: Record<keyof StepTime, number>;
}

export interface Moment {
  readonly iteration: number;
  readonly elapsed: number;
}

/** The status of one fit, built from its events. Totals, checkpoints and incidents carry over from the previous fit. */
export class FitStatus {
  readonly start: StartEvent;
  readonly pace: Pace;
  executors = new Map<number, ExecutorStatus>();
  readonly checkpoints: Moment[];
  readonly incidents: (Moment & { readonly text: string })[];
  /** This fit's incidents that report a problem with an executor. */
  readonly alerts: string[] = [];
  readonly spans: TraceSpan[] = [];
  /** Summed over the epochs that have ended, including partial ones. */
  readonly totals: { rows: number; seconds: number };
  bestCheckpoint?: Moment;
  iteration: number;
  epoch: number;
  epochShare = 0;
  loss?: number;
  validation?: Scores;
  end?: EndEvent;
  /** The previous fit's status, which is shown again if this fit ends without taking a step. */
  #earlier?: FitStatus;
  readonly #stragglers = new Stragglers();

  constructor(start: StartEvent, earlier?: FitStatus) {
    this.start = start;
    this.pace = new Pace(start);
    this.iteration = start.iteration;
    this.epoch = start.epoch;
    this.checkpoints = earlier?.checkpoints.filter(({ iteration }) => iteration <= start.iteration) ?? [];
    this.incidents = [...(earlier?.incidents ?? [])];
    this.totals = { rows: 0, seconds: 0, ...earlier?.totals };
    if (earlier?.bestCheckpoint && earlier.bestCheckpoint.iteration <= start.iteration) {
      this.bestCheckpoint = earlier.bestCheckpoint;
    }
    if (earlier?.iteration === start.iteration) this.#earlier = earlier;
    for (const executor of start.executors) this.#executor(executor);
  }

  add(event: FitEvent, elapsed: number): void {
    const text = incident(event);
    if (text !== undefined) this.#addIncident(text, elapsed, event.kind === 'lost' || event.kind === 'recovery');
    switch (event.kind) {
      case 'steps':
        this.#addSteps(event, elapsed);
        break;
      case 'validation':
        this.validation = event.scores;
        break;
      case 'epoch':
        this.#addEpoch(event.record);
        break;
      case 'checkpoint':
        keepLatest(this.checkpoints, { iteration: event.iteration, elapsed });
        if (event.best) this.bestCheckpoint = this.checkpoints.at(-1);
        break;
      case 'joined':
      case 'left':
      case 'lost':
        this.#executor(event.executor).state = event.kind === 'joined' ? 'live' : event.kind;
        break;
      case 'end':
        this.#addEnd(event);
    }
  }

  #addEpoch({ iteration, rows, seconds, loss, validation }: EpochRecord): void {
    this.iteration = iteration;
    this.loss = loss;
    this.validation = validation ?? this.validation;
    this.totals.rows += rows;
    this.totals.seconds += seconds;
  }

  #addEnd(end: EndEvent): void {
    const earlier = end.iteration === this.start.iteration ? this.#earlier : undefined;
    this.#earlier = undefined;
    this.end = end;
    this.iteration = end.iteration;
    if (!earlier) return;
    this.executors = earlier.executors;
    this.epoch = Math.max(this.epoch, earlier.epoch);
    this.loss ??= earlier.loss;
    this.validation ??= earlier.validation;
  }

  #addSteps(event: StepsEvent, elapsed: number): void {
    this.pace.add(event);
    this.iteration = event.iteration;
    this.epoch = event.epoch + 1;
    this.epochShare = event.epochShare;
    this.loss = event.epochLoss;
    for (const span of event.spans) this.spans.push(span);
    for (const message of this.#stragglers.add(event)) this.#addIncident(message, elapsed, true);
    for (const work of event.executors) {
      const status = this.#executor(work);
      if (status.state === 'live' || status.state === 'slow') {
        status.state = this.#stragglers.isSlow(work.id) ? 'slow' : 'live';
      }
      status.steps += event.losses.length;
      status.rows += work.rows;
      for (const phase of STEP_PHASES) status.time[phase] += work.time[phase];
    }
  }

  #addIncident(text: string, elapsed: number, isAlert: boolean): void {
    keepLatest(this.incidents, { iteration: this.iteration, elapsed, text });
    if (isAlert) keepLatest(this.alerts, text);
  }

  #executor({ id, host, pid }: ExecutorName): ExecutorStatus {
    const status = this.executors.get(id) ?? {
      name: { id, host, pid },
      state: 'live',
      steps: 0,
      rows: 0,
      time: { data: 0, compute: 0, exchange: 0, update: 0 },
    };
    this.executors.set(id, status);
    return status;
  }
}

function keepLatest<Entry>(list: Entry[], entry: Entry): void {
  if (list.push(entry) > LIST_LENGTH) list.shift();
}
