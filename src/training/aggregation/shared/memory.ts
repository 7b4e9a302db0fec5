import type { Signature } from '../../../plan/signature.ts';
import { flatSize, sizeOfRole, tablesOf } from '../slices.ts';
import { BARRIER_BYTES, Barrier } from './barrier.ts';
import type { SharedFile } from './file.ts';
import { evictPages, useHugePages } from './mapping.ts';

const REGION = { barrier: 0, weights: 1, sums: [2, 3], firstOfRanks: 4 };
// A rank's state has a region for each slot of the optimizer and each kind of extra. Unused regions cost nothing.
const REGION_OF_RANK = { header: 0, gradients: 1, log: 2, firstState: 3, firstTable: 16 };

/**
 * The contents of the file that the neighbours in one fit share: one copy of the weights, and each rank's gradients and
 * optimizer state, which therefore survive the loss of that rank.
 */
export class SharedMemory {
  readonly barrier: Barrier;
  readonly weights: Float32Array;
  readonly #file: SharedFile;
  readonly #signature: Signature;
  readonly #parties: number;
  readonly #terms: Float64Array[] = REGION.sums.map(() => new Float64Array(0));
  #sumsTaken = 0;

  static regionsFor(signature: Signature, ranks: number): number {
    return REGION.firstOfRanks + ranks * (REGION_OF_RANK.firstTable + tablesOf(signature).length);
  }

  constructor(file: SharedFile, signature: Signature, parties: number) {
    this.#file = file;
    this.#signature = signature;
    this.#parties = parties;
    this.barrier = new Barrier(file.region(REGION.barrier, BARRIER_BYTES), parties);
    this.weights = this.#floats(REGION.weights, flatSize(signature));
  }

  headerOf(rank: number, length: number): Float64Array {
    return new Float64Array(this.#file.region(this.#regionOf(rank, REGION_OF_RANK.header), 8 * length), 0, length);
  }

  gradientsOf(rank: number): Float32Array {
    return this.#floats(this.#regionOf(rank, REGION_OF_RANK.gradients), this.weights.length);
  }

  /** One kind of array, such as a slot of the optimizer, for all the pieces of a rank's slice. */
  stateOf(rank: number, kind: number, length: number): Float32Array {
    return this.#floats(this.#regionOf(rank, REGION_OF_RANK.firstState + kind), length);
  }

  logBufferOf(rank: number): (bytes: number) => ArrayBuffer {
    return (bytes) => this.#file.region(this.#regionOf(rank, REGION_OF_RANK.log), bytes);
  }

  /** Allocates the weights and one rank's arrays, in huge pages. Before this call they are only mapped. */
  commit(rank: number, stateLengths: readonly number[]): void {
    // The tables' part of the gradients stays untouched, and so costs nothing.
    const gradients = this.gradientsOf(rank).subarray(0, sizeOfRole(this.#signature, 'dense'));
    const state = stateLengths.map((length, kind) => this.stateOf(rank, kind, length));
    for (const vector of [this.weights, gradients, ...state]) useHugePages(vector);
  }

  /** The growable buffer for the ids and rows of one rank's gradient of one table. */
  tableBufferOf(rank: number, table: number): (bytes: number) => ArrayBuffer {
    const region = this.#regionOf(rank, REGION_OF_RANK.firstTable + table);
    return (bytes) => this.#file.region(region, bytes);
  }

  /** Replaces `values` with their sum over the parties, added in order of `place`. Returns a promise only to wait. */
  sum(values: Float32Array | Float64Array, place: number, signal: AbortSignal): Promise<void> | undefined {
    const terms = this.#termsBuffer(values.length * this.#parties);
    terms.set(values, place * values.length);
    const waiting = this.barrier.wait(signal);
    if (waiting) return waiting.then(() => this.#addUp(terms, values));
    this.#addUp(terms, values);
    return undefined;
  }

  /** Copies `view` and evicts its pages from this process. Undefined if it is not a view of the shared file. */
  copyAndEvict(view: Float32Array): Float32Array | undefined {
    if (!this.#file.holds(view)) return undefined;
    const copy = view.slice();
    evictPages(view);
    return copy;
  }

  /** The views in `kept` become private copies, and all others read as zeros. */
  release(kept?: readonly Float32Array[]): void {
    this.barrier.close();
    this.#file.close(kept);
  }

  #termsBuffer(length: number): Float64Array {
    // Two buffers alternate, since a slow party may still be reading the previous sum's terms, but no earlier ones.
    const turn = this.#sumsTaken++ % 2;
    if (this.#terms[turn].length < length) {
      this.#terms[turn] = new Float64Array(this.#file.region(REGION.sums[turn], 8 * length));
    }
    return this.#terms[turn];
  }

  /** Each partial sum is rounded to the type of `values`, as it is over sockets. */
  #addUp(terms: Float64Array, values: Float32Array | Float64Array): void {
    const { length } = values;
    for (let index = 0; index < length; index++) values[index] = terms[index];
    for (let party = 1; party < this.#parties; party++) {
      for (let index = 0; index < length; index++) values[index] += terms[party * length + index];
    }
  }

  #regionOf(rank: number, part: number): number {
    return SharedMemory.regionsFor(this.#signature, rank) + part;
  }

  #floats(region: number, length: number): Float32Array {
    return new Float32Array(this.#file.region(region, 4 * length), 0, length);
  }
}
