/** A folder that TensorBoard opens: the hyperparameters at its top, and a run for each phase below. */
import { concurrently, join, type Log, namesIn, openLog, read } from '../../storage/index.ts';
import type { Curves } from '../curves.ts';
import type { StartEvent } from '../events.ts';
import { PHASES, type SummaryPhase, type TaggedPoint } from '../scalars.ts';
import { decodeEvent, encodeEvent, hyperparametersEvent, SESSION_START, type TensorBoardEvent } from './messages.ts';
import { FramedRecord, readRecords } from './records.ts';
import { ScalarEncoder } from './scalar-encoder.ts';

const FILE_NAME = /^events\.out\.tfevents\.\d+\.shardfit$/;

type Logs = Record<SummaryPhase | 'hyperparameters', Log>;

/** The files of one fit. */
export class EventFiles {
  readonly #logs: Logs;
  readonly #encoder = new ScalarEncoder();

  static async open(folder: string): Promise<EventFiles> {
    return new EventFiles({
      hyperparameters: await nextFile(folder),
      train: await nextFile(join(folder, 'train')),
      validation: await nextFile(join(folder, 'validation')),
    });
  }

  private constructor(logs: Logs) {
    this.#logs = logs;
  }

  begin(start: StartEvent, wallTime: number): void {
    beginFile(this.#logs.hyperparameters, hyperparametersEvent(start.hyperparameters, wallTime));
    // TensorBoard forgets what earlier files say from this step on, so steps taken again do not show twice.
    const restart = { wallTime, step: start.iteration + 1, sessionLog: { status: SESSION_START } };
    for (const phase of PHASES) beginFile(this.#logs[phase], restart);
  }

  write(phase: SummaryPhase, scalars: readonly TaggedPoint[]): void {
    this.#logs[phase].append(this.#encoder.encode(scalars));
  }

  async sync(): Promise<void> {
    for (const log of Object.values(this.#logs)) await log.sync();
  }
}

/** Adds what earlier fits wrote to `curves`, as TensorBoard would show it. */
export async function readEventFiles(folder: string, curves: Curves): Promise<void> {
  for (const phase of PHASES) {
    const names = await fileNames(join(folder, phase));
    for (const bytes of await concurrently(names, (name) => read(join(folder, phase, name)))) {
      for (const record of readRecords(bytes)) {
        const { wallTime, step: iteration = 0, summary, sessionLog } = decodeEvent(record);
        if (sessionLog?.status === SESSION_START) curves.dropFrom(phase, iteration);
        for (const { tag, simpleValue: value } of summary?.values ?? []) {
          if (value !== undefined) curves.add(phase, [{ tag, iteration, value, wallTime }]);
        }
      }
    }
  }
}

async function fileNames(folder: string): Promise<string[]> {
  return (await namesIn(folder)).filter((name) => FILE_NAME.test(name)).sort();
}

async function nextFile(folder: string): Promise<Log> {
  // Files are read in the order of their names, which a count keeps right where clocks differ.
  const count = Number((await fileNames(folder)).at(-1)?.split('.')[3] ?? 0) + 1;
  return openLog(join(folder, `events.out.tfevents.${String(count).padStart(10, '0')}.shardfit`));
}

function beginFile(log: Log, first: TensorBoardEvent): void {
  const events = [{ wallTime: first.wallTime, fileVersion: 'brain.Event:2' }, first];
  log.append(Buffer.concat(events.map((event) => new FramedRecord(encodeEvent(event)).sealed())));
}
