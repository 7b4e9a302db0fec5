/** Large arrays that a process only passes on, kept in a temporary file so that they take none of its memory. */
import { randomUUID } from 'node:crypto';
import { closeSync, openSync, readSync, unlinkSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** The subset of `Float32Array` that a file-backed array also implements. */
export interface ReadableFloats {
  readonly length: number;
  /** May return a copy. */
  subarray(start: number, end: number): Float32Array;
}

export interface WritableFloats extends ReadableFloats {
  set(values: Float32Array, start: number): void;
}

/** 64 MiB. */
const MAX_FLOATS_IN_MEMORY = 2 ** 24;

// The arrays are passed around like any others and have no owner, so garbage collection closes their file.
const closeWhenUnreachable = new FinalizationRegistry<number>(closeSync);

export interface ScratchFile {
  readonly descriptor: number;
  /** The file's name before it was unlinked. */
  readonly name: string;
}

/** An allocator of zeroed arrays with `total` floats in all. If the disk has no space, they stay in memory. */
export function scratchAllocator(total: number): (length: number) => WritableFloats {
  const file = total > MAX_FLOATS_IN_MEMORY ? openNamelessFile() : undefined;
  if (!file) return (length) => new Float32Array(length);
  closeWhenUnreachable.register(file, file.descriptor);
  let used = 0;
  return (length) => {
    used += length;
    return new FileFloats(file, used - length, length);
  };
}

/** Unlinks the file at once, so a kill leaves nothing behind, and no temporary-file cleaner can remove it. */
export function openNamelessFile(): ScratchFile | undefined {
  const name = `shardfit-${randomUUID()}`;
  const path = join(tmpdir(), name);
  try {
    const file = { descriptor: openSync(path, 'wx+', 0o600), name };
    unlinkSync(path);
    return file;
  } catch {
    return undefined;
  }
}

class FileFloats implements WritableFloats {
  readonly length: number;
  readonly #file: ScratchFile;
  readonly #offset: number;
  /** Replaces the file after a write has failed. */
  #inMemory: Float32Array | undefined;

  constructor(file: ScratchFile, offset: number, length: number) {
    this.length = length;
    this.#file = file;
    this.#offset = offset;
  }

  subarray(start: number, end: number): Float32Array {
    if (this.#inMemory) return this.#inMemory.subarray(start, end);
    const values = new Float32Array(Math.min(end, this.length) - start);
    this.#transfer(readSync, values, start);
    return values;
  }

  set(values: Float32Array, start: number): void {
    try {
      if (!this.#inMemory) this.#transfer(writeSync, values, start);
    } catch {
      this.#inMemory = this.subarray(0, this.length);
    }
    this.#inMemory?.set(values, start);
  }

  #transfer(
    move: (descriptor: number, values: Float32Array, offset: number, bytes: number, position: number) => number,
    values: Float32Array,
    start: number,
  ): void {
    const position = 4 * (this.#offset + start);
    // A call may transfer fewer bytes than asked. A read of 0 bytes has reached the unwritten part, which stays zeros.
    for (let done = 0, moved = 1; done < values.byteLength && moved > 0; done += moved) {
      moved = move(this.#file.descriptor, values, done, Math.min(2 ** 30, values.byteLength - done), position + done);
    }
  }
}
