/**
 * Snapshots that executors on the driver's machine write straight into the driver's files. Each costs a copy into the
 * page cache, a fraction of the cost of sending it, so they can be taken often enough to keep a replay short.
 */
import { closeSync, openSync, readlinkSync, readSync, writevSync } from 'node:fs';
import { openNamelessFile, type ScratchFile } from '../storage/scratch.ts';
import type { WeightState } from './protocol.ts';
import { fetchRanges, type Shipment } from './transfer.ts';

/** How another process finds one of the driver's open files. */
export interface FileAddress {
  readonly link: string;
  readonly name: string;
}

/** 256 MiB. A larger model takes so long to reload that a shorter replay is not worth the disk space. */
const MAX_FLOATS = 2 ** 26;

/** Runs on an executor. Returns false if the file is unreachable, as from another host, or if the disk is full. */
export function writeLocalSnapshot({ link, name }: FileAddress, arrays: readonly Float32Array[]): boolean {
  let descriptor: number | undefined;
  try {
    // The link may belong to another process, or to another file by now, so it is checked before and after opening.
    if (!readlinkSync(link).includes(name)) return false;
    descriptor = openSync(link, 'r+');
    if (!readlinkSync(`/proc/self/fd/${descriptor}`).includes(name)) return false;
    const bytes = arrays.reduce((total, { byteLength }) => total + byteLength, 0);
    return bytes === 0 || writevSync(descriptor, arrays, 0) === bytes;
  } catch {
    return false;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

type Write = (shipment: Shipment, file: FileAddress) => Promise<boolean>;
type Files = readonly ScratchFile[];

/** Each rank has two files, so that a loss in the middle of a snapshot leaves the previous snapshot intact. */
export class LocalSnapshots {
  readonly #shipments: readonly Shipment[];
  readonly #write: Write;
  readonly #sets: Files[] = [];
  #latest: Files | undefined;
  #isPossible: boolean;

  constructor(shipments: readonly Shipment[], write: Write) {
    const floats = shipments.flatMap(({ ranges }) => ranges).reduce((total, { length }) => total + length, 0);
    this.#shipments = shipments;
    this.#write = write;
    this.#isPossible = process.platform === 'linux' && floats <= MAX_FLOATS;
  }

  /** Whether both sets of files have been written. Later snapshots reuse the pages, and are several times faster. */
  get isWarm(): boolean {
    return this.#sets.length === 2;
  }

  /** Returns whether a snapshot was taken. After the first failure, no more are tried. */
  async take(): Promise<boolean> {
    if (!this.#isPossible) return false;
    const files = this.#sets.find((set) => set !== this.#latest) ?? this.#openSet();
    const writes = files.map(({ descriptor, name }, rank) =>
      this.#write(this.#shipments[rank], { link: `/proc/${process.pid}/fd/${descriptor}`, name }),
    );
    await Promise.allSettled(writes);
    this.#isPossible = (await Promise.all(writes)).filter(Boolean).length === this.#shipments.length;
    if (this.#isPossible) this.#latest = files;
    return this.#isPossible;
  }

  /** `previous`, updated with the values of the latest snapshot. */
  read(previous: readonly WeightState[]): Promise<WeightState[]> {
    return fetchRanges(previous, this.#shipments, async ({ executorId, ranges, floatsBefore }) => {
      const rank = this.#shipments.findIndex((shipment) => shipment.executorId === executorId);
      const { descriptor } = (this.#latest as Files)[rank];
      let position = 4 * floatsBefore;
      return ranges.map(({ length }) => {
        const values = new Float32Array(length);
        const bytes = readSync(descriptor, values, 0, values.byteLength, position);
        if (bytes < values.byteLength)
          throw new Error('A temporary file with a snapshot of the weights was cut short.');
        position += bytes;
        return values;
      });
    });
  }

  close(): void {
    this.#isPossible = false;
    for (const { descriptor } of this.#sets.splice(0).flat()) closeSync(descriptor);
  }

  #openSet(): Files {
    const files = this.#shipments.flatMap(() => openNamelessFile() ?? []);
    this.#sets.push(files);
    return files;
  }
}
