import type { ExecutorName, FitEvent, Scores, Span, StartEvent, StepsEvent, StepTime } from './events.ts';
import { Pace } from './pace.ts';
import { describeStraggler, Stragglers } from './stragglers.ts';
import { incident } from './wording.ts';

export const STEP_PHASES = ['data', 'compute', 'exchange', 'update'] as const satisfies (keyof StepTime)[];

/** Lists keep this many of their latest entries. */
const LIST_LENGTH = 100;

export interface ExecutorStatus {
  readonly name: ExecutorName;
  state: 'live' | 'slow' | 'left' | 'lost';
  steps: number;
  rows: number;
  readonly time: Record<keyof StepTime, number>;
}

/** Where one fit stands, gathered from its events. */
export class FitStatus {
  readonly start: StartEvent;
  readonly pace: Pace;
  readonly executors = new Map<number, ExecutorStatus>();
  readonly checkpoints: { iteration: number; elapsed: number }[] = [];
  readonly incidents: { iteration: number; elapsed: number; text: string }[] = [];
  readonly spans: Span[] = [];
  readonly totals = { rows: 0, seconds: 0 };
  bestCheckpoint?: { iteration: number; elapsed: number };
  epoch: number;
  epochShare = 0;
  loss?: number;
  validation?: Scores;
  end?: Extract<FitEvent, { kind: 'end' }>;
  readonly #stragglers = new Stragglers();

  constructor(start: StartEvent) {
    this.start = start;
    this.pace = new Pace(start);
    this.epoch = start.epoch;
    for (const executor of start.executors) this.#executor(executor);
  }

  add(event: FitEvent, elapsed: number): void {
    const text = incident(event);
    if (text !== undefined) this.#tell(text, elapsed);
    switch (event.kind) {
      case 'steps':
        this.#addSteps(event, elapsed);
        break;
      case 'validation':
        this.validation = event.scores;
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
        this.end = event;
    }
  }

  #addSteps(event: StepsEvent, elapsed: number): void {
    this.pace.add(event);
    this.epoch = event.epoch + 1;
    this.epochShare = event.epochShare;
    this.loss = event.epochLoss;
    this.totals.rows += event.rows;
    this.totals.seconds += event.seconds;
    for (const span of event.spans) this.spans.push(span);
    for (const straggler of this.#stragglers.add(event)) this.#tell(describeStraggler(straggler), elapsed);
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

  #tell(text: string, elapsed: number): void {
    keepLatest(this.incidents, { iteration: this.pace.iteration, elapsed, text });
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
