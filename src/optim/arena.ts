const PAGE_BYTES = 65_536;
const CACHE_LINE_BYTES = 64;
// One page short of 4 GiB, so that the address just past any array still fits in 32 bits.
const MAX_PAGES = 65_535;
// Room for the kernels' own numbers, and for rounding each array up to a cache line.
const SPARE_PAGES = 16;

/** The most floats that one arena holds. */
export const MAX_ARENA_FLOATS = ((MAX_PAGES - SPARE_PAGES) * PAGE_BYTES) / 4;

const gibibytes = (floats: number): string => `${(floats / 2 ** 28).toFixed(2)} GiB`;

/**
 * Memory that WebAssembly kernels, ONNX Runtime and sockets all use in place. Growing it would detach every view, so it
 * is reserved once; the system commits a page only when it is first written.
 */
export class Arena {
  readonly memory: WebAssembly.Memory;
  /** Where a kernel finds the scalars of the call in progress. */
  readonly scalars: Float32Array;
  /** Where a kernel adds up its sums of squares. */
  readonly totals: Float64Array;
  readonly #buffer: ArrayBuffer;
  readonly #capacity: number;
  #usedBytes = 0;

  constructor(capacityInFloats: number = 2 ** 24) {
    if (!(capacityInFloats >= 0)) throw new RangeError(`An arena's capacity cannot be ${capacityInFloats}.`);
    if (capacityInFloats > MAX_ARENA_FLOATS) {
      throw new RangeError(
        `Weights, gradients and optimizer state need ${gibibytes(capacityInFloats)} on one executor, and its 32-bit ` +
          `kernel memory holds ${gibibytes(MAX_ARENA_FLOATS)}. Use a smaller model, freeze some of its layers, or ` +
          'choose an optimizer with less state, such as SGD.',
      );
    }
    const pages = Math.ceil((capacityInFloats * 4) / PAGE_BYTES) + SPARE_PAGES;
    this.memory = new WebAssembly.Memory({ initial: pages, maximum: pages });
    this.#buffer = this.memory.buffer;
    this.#capacity = capacityInFloats;
    this.scalars = this.floats(128);
    this.totals = new Float64Array(this.#buffer, this.#claim(8, 8), 8);
  }

  /** A zeroed array on a 64-byte boundary, valid for as long as the arena. */
  floats(count: number): Float32Array<ArrayBuffer> {
    return new Float32Array(this.#buffer, this.#claim(count, 4), count);
  }

  int32s(count: number): Int32Array<ArrayBuffer> {
    return new Int32Array(this.#buffer, this.#claim(count, 4), count);
  }

  uint16s(count: number): Uint16Array<ArrayBuffer> {
    return new Uint16Array(this.#buffer, this.#claim(count, 2), count);
  }

  /** Where a kernel finds `view`. A view of other memory is refused: its offset would point at unrelated values. */
  addressOf(view: ArrayBufferView): number {
    if (view.buffer !== this.#buffer && view.byteLength > 0) {
      throw new TypeError('A kernel was given an array from outside its arena. Allocate it with arena.floats().');
    }
    return view.byteOffset;
  }

  #claim(count: number, bytesEach: number): number {
    if (!Number.isInteger(count) || count < 0) throw new RangeError(`An array cannot have ${count} values.`);
    const start = this.#usedBytes;
    const end = start + Math.ceil((count * bytesEach) / CACHE_LINE_BYTES) * CACHE_LINE_BYTES;
    if (end > this.#buffer.byteLength) {
      throw new RangeError(`An arena made for ${this.#capacity} floats has no room for ${count} more values.`);
    }
    this.#usedBytes = end;
    return start;
  }
}
