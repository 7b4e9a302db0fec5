import { randomBytes, randomUUID } from 'node:crypto';
import { closeSync, ftruncateSync, openSync, readlinkSync, readSync, writeSync } from 'node:fs';
import { PAGE_BYTES } from '../../../backends/native/system/libc.ts';
import { bufferOf, createMemoryFile, type Mapping, mapFile, mapZerosOver, unmap } from './mapping.ts';

/** What another process needs to open a shared file. */
export interface SharedFileAddress {
  readonly pid: number;
  readonly descriptor: number;
  readonly name: string;
  readonly token: string;
}

// A larger view aborts Node 20.
const REGION_BYTES = 2 ** 32;

const TOKEN_BYTES = 16;

// Reading a view of unmapped memory would crash, and views cannot be revoked, so unmapping waits for their collection.
const unmapWhenUnreachable = new FinalizationRegistry<Mapping>(unmap);

/**
 * Memory shared by processes on one host, as numbered regions that start as zeros. The regions lie far apart in a
 * sparse file, so each can grow without coordination, and only touched pages use memory.
 */
export class SharedFile {
  readonly address: SharedFileAddress;
  #descriptor: number | undefined;
  readonly #latest = new Map<number, ArrayBuffer>();
  readonly #mappings = new Map<ArrayBuffer, Mapping>();

  static create(regions: number): SharedFile {
    const [name, token] = [`shardfit-${randomUUID()}`, randomBytes(TOKEN_BYTES)];
    const descriptor = createMemoryFile(name);
    try {
      ftruncateSync(descriptor, offsetOf(regions));
      writeSync(descriptor, token, 0, TOKEN_BYTES, 0);
    } catch (error) {
      closeSync(descriptor);
      throw error;
    }
    return new SharedFile(descriptor, { pid: process.pid, descriptor, name, token: token.toString('hex') });
  }

  /** Undefined if the file is unreachable: the same host name and pid may belong to another machine or container. */
  static open(address: SharedFileAddress): SharedFile | undefined {
    const path = `/proc/${address.pid}/fd/${address.descriptor}`;
    let descriptor: number | undefined;
    try {
      // Just opening an unrelated process's pipe or device could disturb it, so the name is checked first.
      if (!readlinkSync(path).startsWith(`/memfd:${address.name}`)) return undefined;
      descriptor = openSync(path, 'r+');
      const token = Buffer.alloc(TOKEN_BYTES);
      readSync(descriptor, token, 0, TOKEN_BYTES, 0);
      if (token.toString('hex') === address.token) return new SharedFile(descriptor, address);
    } catch {
      // There is no such process here, or it is another user's.
    }
    if (descriptor !== undefined) closeSync(descriptor);
    return undefined;
  }

  private constructor(descriptor: number, address: SharedFileAddress) {
    this.#descriptor = descriptor;
    this.address = address;
  }

  /** Maps at least the first `bytes` of a region. Buffers from earlier calls stay valid, and alias the same memory. */
  region(index: number, bytes: number): ArrayBuffer {
    if (this.#descriptor === undefined) throw new Error('The shared memory has been released.');
    const latest = this.#latest.get(index);
    if (latest && latest.byteLength >= bytes) return latest;
    if (bytes > REGION_BYTES) {
      throw new RangeError(
        `Executors would share an array of ${(bytes / 2 ** 30).toFixed(2)} GiB, and one may have 4 GiB. Use a smaller model or batch.`,
      );
    }
    const wanted = Math.max(1, bytes, 2 * (latest?.byteLength ?? 0));
    const mapped = Math.min(REGION_BYTES, Math.ceil(wanted / PAGE_BYTES) * PAGE_BYTES);
    const mapping = mapFile(this.#descriptor, offsetOf(index), mapped);
    const buffer = bufferOf(mapping);
    unmapWhenUnreachable.register(buffer, mapping);
    this.#mappings.set(buffer, mapping);
    this.#latest.set(index, buffer);
    return buffer;
  }

  holds(view: Float32Array): boolean {
    return this.#mappings.has(view.buffer as ArrayBuffer);
  }

  /** Releases the file immediately. The views in `kept` become private copies, and all others read as zeros. */
  close(kept: readonly Float32Array[] = []): void {
    if (this.#descriptor === undefined) return;
    closeSync(this.#descriptor);
    this.#descriptor = undefined;
    const copies = kept.map((view) => view.slice());
    for (const mapping of this.#mappings.values()) mapZerosOver(mapping);
    for (const [index, view] of kept.entries()) view.set(copies[index]);
    this.#mappings.clear();
    this.#latest.clear();
  }
}

/** The token comes before the first region. */
function offsetOf(region: number): number {
  return (region + 1) * REGION_BYTES;
}
