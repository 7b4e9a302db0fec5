/**
 * Encodes each tag's event once and then only patches its three numbers. Encoding every point afresh would take a small
 * model several percent of its speed.
 */
import type { TaggedPoint } from '../scalars.ts';
import { encodeEvent } from './messages.ts';
import { FramedRecord } from './records.ts';

// An event is its time (a key and a double), its step (a key and a varint), and a summary that ends in the value.
const TIME_AT = 1;
const STEP_AT = 10;
/** A varint may be padded, so every step can take the room of the largest. */
const STEP_BYTES = 6;

interface Template {
  readonly record: FramedRecord;
  readonly payload: DataView;
}

export class ScalarEncoder {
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
      const record = new FramedRecord(
        encodeEvent({ wallTime: 0, step, summary: { values: [{ tag, simpleValue: 0 }] } }),
      );
      const { buffer, byteOffset, length } = record.payload;
      template = { record, payload: new DataView(buffer, byteOffset, length) };
      this.#templates.set(tag, template);
    }
    return template;
  }
}
