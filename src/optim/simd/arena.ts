import { CACHE_LINE_BYTES } from '../../platform/cache-line.ts';
import { WASM_PAGE_BYTES, type WasmFunction } from '../../platform/wasm.ts';
import type { Arena, LoopBody, RowSums, RowsToAdd, UpdateKernel } from '../arena.ts';
import { add, array } from '../expression.ts';
import { STAGED_FLOATS } from '../row-gradient.ts';
import { narrowingRoutine, wideningRoutine } from './bfloat16.ts';
import { everyRowKernel, LoopWriter, listedRowsKernel, type WasmMemory } from './loops.ts';

// One page short of 4 GiB, so that the address just past any array still fits in 32 bits.
const MAX_PAGES = 65_535;
// Room for the kernels' scalars and totals, and for rounding each array up to a cache line.
const SPARE_PAGES = 16;

/** The most floats that one arena holds. */
export const MAX_ARENA_FLOATS = ((MAX_PAGES - SPARE_PAGES) * WASM_PAGE_BYTES) / 4;

const gibibytes = (floats: number): string => `${(floats / 2 ** 28).toFixed(2)} GiB`;

/**
 * Memory that WebAssembly kernels, ONNX Runtime and sockets all use in place. Growing it would detach every view, so it
 * is reserved once; the system commits a page only when it is first written.
 */
export class WasmArena implements Arena, WasmMemory {
  readonly flushesSubnormals = false;
  readonly memory: WebAssembly.Memory;
  readonly scalars: Float32Array;
  readonly totals: Float64Array;
  readonly #buffer: ArrayBuffer;
  readonly #capacity: number;
  #usedBytes = 0;
  #narrow: WasmFunction | undefined;
  #widen: WasmFunction | undefined;

  constructor(capacityInFloats: number) {
    if (!(capacityInFloats >= 0)) throw new RangeError(`An arena's capacity cannot be ${capacityInFloats}.`);
    if (capacityInFloats > MAX_ARENA_FLOATS) {
      throw new RangeError(
        `Weights, gradients and optimizer state need ${gibibytes(capacityInFloats)} on one executor, and its 32-bit ` +
          `kernel memory holds ${gibibytes(MAX_ARENA_FLOATS)}. Use a smaller model, freeze some of its layers, or ` +
          'choose an optimizer with less state, such as SGD.',
      );
    }
    const pages = Math.ceil((capacityInFloats * 4) / WASM_PAGE_BYTES) + SPARE_PAGES;
    this.memory = new WebAssembly.Memory({ initial: pages, maximum: pages });
    this.#buffer = this.memory.buffer;
    this.#capacity = capacityInFloats;
    this.scalars = this.floats(128);
    this.totals = new Float64Array(this.#buffer, this.#allocate(8, 8), 8);
  }

  floats(count: number): Float32Array<ArrayBuffer> {
    return new Float32Array(this.#buffer, this.#allocate(count, 4), count);
  }

  int32s(count: number): Int32Array<ArrayBuffer> {
    return new Int32Array(this.#buffer, this.#allocate(count, 4), count);
  }

  uint16s(count: number): Uint16Array<ArrayBuffer> {
    return new Uint16Array(this.#buffer, this.#allocate(count, 2), count);
  }

  /** A view of other memory is refused: its offset would point at unrelated values. */
  addressOf(view: ArrayBufferView): number {
    if (view.buffer !== this.#buffer && view.byteLength > 0) {
      throw new TypeError('A kernel was given an array from outside its arena. Allocate it with arena.floats().');
    }
    return view.byteOffset;
  }

  denseKernel<Context>(arrays: number, body: LoopBody<Context>): UpdateKernel<Context> {
    const writer = new LoopWriter<Context>(this);
    return writer.link(writer.loop('$run', arrays, body));
  }

  listedRowsKernel<Context>(tables: number, body: LoopBody<Context>): UpdateKernel<Context> {
    return listedRowsKernel(this, tables, body);
  }

  everyRowKernel<Context>(tables: number, body: LoopBody<Context>, idle: LoopBody<Context>): UpdateKernel<Context> {
    return everyRowKernel(this, tables, body, idle);
  }

  rowAdder(target: RowSums): (rows: RowsToAdd) => void {
    const { width, sums, sumOfRow } = target;
    const indices = this.int32s(Math.max(1, Math.floor(STAGED_FLOATS / Math.max(1, width))));
    const staged = this.floats(indices.length * width);
    const kernel = listedRowsKernel<undefined>(this, 1, { stores: new Map([[0, add(array(0), array(1))]]) });
    return ({ ids, values, firstRow, firstNewSum }) => {
      sums.fill(0, firstNewSum * width, target.count * width);
      for (let start = 0; start < ids.length; start += indices.length) {
        const count = Math.min(indices.length, ids.length - start);
        for (let index = 0; index < count; index++) indices[index] = sumOfRow[ids[start + index] - firstRow] ?? -1;
        staged.set(values.subarray(start * width, (start + count) * width));
        kernel(undefined, [count, indices.byteOffset, width, sums.byteOffset, staged.byteOffset]);
      }
    };
  }

  toBfloat16(target: Uint16Array, source: Float32Array): void {
    this.#narrow ??= narrowingRoutine(this);
    this.#narrow(source.length, this.addressOf(target), this.addressOf(source));
  }

  fromBfloat16(target: Float32Array, source: Uint16Array): void {
    this.#widen ??= wideningRoutine(this);
    this.#widen(source.length, this.addressOf(source), this.addressOf(target));
  }

  #allocate(count: number, bytesEach: number): number {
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
