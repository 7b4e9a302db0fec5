/** A folder that TensorBoard opens: the hyperparameters at its top, and a run for each phase below. */
import { concurrently, join, type Log, namesIn, openLog, read } from '../../storage/index.ts';
import type { Curves } from '../curves.ts';
import type { StartEvent } from '../events.ts';
import { PHASES, type SummaryPhase, type TaggedPoint } from '../scalars.ts';
import { decodeEvent, encodeEvent, hyperparametersEvent, SESSION_START, type TensorBoardEvent } from './messages.ts';
import { FramedRecord, readRecords } from './records.ts';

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
    // TensorBoard discards earlier files' points from this step on, so repeated steps do not show twice.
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
  // Files are read in name order. A counter keeps that order right where timestamps from different clocks would not.
  const count = Number((await fileNames(folder)).at(-1)?.split('.')[3] ?? 0) + 1;
  return openLog(join(folder, `events.out.tfevents.${String(count).padStart(10, '0')}.shardfit`));
}

function beginFile(log: Log, first: TensorBoardEvent): void {
  const events = [{ wallTime: first.wallTime, fileVersion: 'brain.Event:2' }, first];
  log.append(Buffer.concat(events.map((event) => new FramedRecord(encodeEvent(event)).sealed())));
}

// An event is its time (a key and a double), its step (a key and a varint), and a summary that ends in the value.
const TIME_AT = 1;
const STEP_AT = 10;
/** A varint may be padded, so every step can use the same number of bytes. */
const STEP_BYTES = 6;

interface Template {
  readonly record: FramedRecord;
  readonly payload: DataView;
}

/**
 * Encodes each tag's event once and then only patches its three numbers. Encoding every point afresh would slow a small
 * model down by several percent.
 */
class ScalarEncoder {
  readonly #templates = new Map<string, Template>();

  encode(scalars: readonly TaggedPoint[]): Uint8Array {
    let length = 0;
    for (const { tag } of scalars) length += this.#template(tag).record.bytes.length;
    const bytes = new Uint8Array(length);
    let offset = 0;
    for (const scalar of scalars) {
      const record = this.#filled(scalar);
      bytes.set(record, offset);
      offset += record.length;
    }
    return bytes;
  }

  #filled({ tag, iteration, value, wallTime }: TaggedPoint): Uint8Array {
    const { record, payload } = this.#template(tag);
    payload.setFloat64(TIME_AT, wallTime, true);
    for (let index = 0, rest = iteration; index < STEP_BYTES; index++, rest = Math.floor(rest / 128)) {
      payload.setUint8(STEP_AT + index, (rest & 127) | (index < STEP_BYTES - 1 ? 128 : 0));
    }
    payload.setFloat32(payload.byteLength - 4, value, true);
    return record.sealed();
  }

  #template(tag: string): Template {
    let template = this.#templates.get(tag);
    if (!template) {
      const step = 128 ** (STEP_BYTES - 1);
      const event = { wallTime: 0, step, summary: { values: [{ tag, simpleValue: 0 }] } };
      const record = new FramedRecord(encodeEvent(event));
      const { buffer, byteOffset, length } = record.payload;
      template = { record, payload: new DataView(buffer, byteOffset, length) };
      this.#templates.set(tag, template);
    }
    return template;
  }
}
