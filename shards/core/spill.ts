/** Tables in a temporary file, as consecutive Arrow IPC streams. */
import { randomUUID } from 'node:crypto';
import { closeSync, openSync, readSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Table } from 'apache-arrow';
import { DATA_LOST } from '../../src/cluster/failure.ts';
import { decodeTable, encodeInParts } from '../arrow/ipc.ts';
import { scratchFailure, scratchFolder } from './scratch.ts';

/** Node reads less than 2 GiB in one call. */
const MAX_READ_BYTES = 2 ** 30;

/** Until `close`, the tables stay readable even if the file is deleted. */
export class Spill {
  readonly #path = join(scratchFolder(), `${randomUUID()}.arrows`);
  readonly #offsets = [0];
  #file: number | undefined;

  /** Whether the file still exists at its full size. */
  get isIntact(): boolean {
    return (statSync(this.#path, { throwIfNoEntry: false })?.size ?? 0) === this.#offsets.at(-1);
  }

  append(table: Table, advice = ''): void {
    try {
      this.#file ??= openSync(this.#path, 'wx+');
      let end = this.#offsets[this.#offsets.length - 1];
      for (const part of encodeInParts(table)) {
        writeFileSync(this.#file, part);
        end += part.byteLength;
      }
      this.#offsets.push(end);
    } catch (cause) {
      this.remove();
      // The folder was deleted between the check and the write. A retry creates a new one.
      if ((cause as NodeJS.ErrnoException).code === 'ENOENT') throw this.#loss('removed');
      throw scratchFailure(this.#path, cause, advice);
    }
  }

  read(index: number): Table {
    const [from, to] = [this.#offsets[index], this.#offsets[index + 1]];
    const bytes = Buffer.allocUnsafeSlow(to - from);
    const file = this.#file ?? this.#reopen();
    try {
      for (let filled = 0; filled < bytes.length; ) {
        const read = readSync(file, bytes, filled, Math.min(bytes.length - filled, MAX_READ_BYTES), from + filled);
        if (read === 0) throw this.#loss('cut short');
        filled += read;
      }
    } finally {
      if (file !== this.#file) closeSync(file);
    }
    return decodeTable(bytes);
  }

  close(): void {
    if (this.#file !== undefined) closeSync(this.#file);
    this.#file = undefined;
  }

  remove(): void {
    this.close();
    rmSync(this.#path, { force: true });
  }

  #reopen(): number {
    try {
      return openSync(this.#path, 'r');
    } catch (error) {
      throw (error as NodeJS.ErrnoException).code === 'ENOENT' ? this.#loss('removed') : error;
    }
  }

  #loss(how: string): Error {
    const message =
      `The temporary file ${this.#path} was ${how} while it was in use. ` +
      'Point TMPDIR at a folder that nothing cleans while the job runs.';
    return Object.assign(new Error(message), { code: DATA_LOST });
  }
}

/** Closes the file, since an executor may have more spill files than a process may keep open. */
export function spillTables(tables: readonly Table[]): Spill {
  const spill = new Spill();
  for (const table of tables) spill.append(table, ' Or give the executors more memory.');
  spill.close();
  return spill;
}
