import { randomUUID } from 'node:crypto';
import { closeSync, openSync, readSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFailure } from '../core/scratch.ts';
import { type Records, viewRecords } from './layout.ts';

const MAX_WINDOW_BYTES = 64 * 1024;

/** A partition's records in a scratch file, written in visiting order so that a shuffled pass reads sequentially. */
export class Spool {
  readonly window: Records;
  readonly #path: string;
  readonly #file: number;
  readonly #recordBytes: number;
  readonly #capacity: number;
  #first = 0;
  #held = 0;

  /** The read buffer, `window`, takes about `room` bytes at most, but always holds at least one record. */
  constructor(folder: string, source: Int32Array, words: number, order: Uint32Array | undefined, room: number) {
    this.#recordBytes = words * 4;
    this.#capacity = Math.ceil(Math.min(room, MAX_WINDOW_BYTES) / this.#recordBytes);
    this.window = viewRecords(new Int32Array(this.#capacity * words));
    this.#path = join(folder, `${randomUUID()}.records`);
    this.#file = openSync(this.#path, 'wx+', 0o600);
    try {
      if (order) this.#writeInOrder(source, words, order);
      else writeFileSync(this.#file, viewRecords(source).uint8);
    } catch (cause) {
      this.close();
      throw scratchFailure(this.#path, cause, ' Or give the executors more memory.');
    }
  }

  #writeInOrder(source: Int32Array, words: number, order: Uint32Array): void {
    const { int32, uint8 } = this.window;
    for (let first = 0; first < order.length; first += this.#capacity) {
      const count = Math.min(this.#capacity, order.length - first);
      for (let record = 0, to = 0; record < count; record++) {
        const from = order[first + record] * words;
        for (let i = 0; i < words; i++) int32[to++] = source[from + i];
      }
      writeFileSync(this.#file, uint8.subarray(0, count * this.#recordBytes));
    }
  }

  /** Loads the record at that position of the order into `window`, and returns its index there. */
  seek(position: number): number {
    if (position < this.#first || position >= this.#first + this.#held) {
      const { uint8 } = this.window;
      const bytes = readSync(this.#file, uint8, 0, uint8.length, position * this.#recordBytes);
      this.#first = position;
      this.#held = Math.floor(bytes / this.#recordBytes);
      if (this.#held === 0) throw new Error(`The scratch file ${this.#path} was cut short while it was in use.`);
    }
    return position - this.#first;
  }

  close(): void {
    closeSync(this.#file);
    rmSync(this.#path, { force: true });
  }
}
