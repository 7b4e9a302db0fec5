import type { Arena, LoopBody, RowSums, RowsToAdd, UpdateKernel } from '../../../optim/arena.ts';
import { addressOf } from '../system/libc.ts';
import { alignedArray, setInteger } from '../system/memory.ts';
import { type Loaded, load } from '../system/processor.ts';
import { CONTEXT, type Threads } from '../system/threads.ts';
import { at, Routine, type Scalar } from '../vector/language.ts';
import { addRowsLoop, denseLoop, everyRowLoop, listedRowsLoop, narrowingLoop, wideningLoop } from './loops.ts';
import { Sweeper } from './sweep.ts';

/** Below this many values, waking the other threads takes longer than the work. */
const MIN_VALUES_TO_SHARE = 4096;
const MAX_SCALARS = 64;
const ADD_ROWS_VALUES = 11;

type Loop<Context> = (code: Routine, sweeper: Sweeper<Context>, values: readonly Scalar[]) => void;

/** The optimizer's kernels as machine code, on all of an executor's threads. Their arrays may be in any memory. */
export class NativeArena implements Arena {
  readonly totals = new Float64Array(8);
  readonly flushesSubnormals = true;
  readonly addressOf = addressOf;
  readonly #threads: Threads;
  /** Kernels hold only raw addresses, so this keeps the arrays from being collected. */
  readonly #arrays: ArrayBufferView[] = [];
  readonly #loaded: Loaded[] = [];
  #addRows: UpdateKernel<undefined> | undefined;
  #narrow: UpdateKernel<undefined> | undefined;
  #widen: UpdateKernel<undefined> | undefined;

  constructor(threads: Threads) {
    this.#threads = threads;
  }

  floats(count: number): Float32Array<ArrayBuffer> {
    return this.#keep(alignedArray(Float32Array, count));
  }

  int32s(count: number): Int32Array<ArrayBuffer> {
    return this.#keep(alignedArray(Int32Array, count));
  }

  uint16s(count: number): Uint16Array<ArrayBuffer> {
    return this.#keep(alignedArray(Uint16Array, count));
  }

  denseKernel<Context>(arrays: number, body: LoopBody<Context>): UpdateKernel<Context> {
    return this.#kernel(1 + arrays, [body], (...parts) => denseLoop(...parts, body));
  }

  listedRowsKernel<Context>(tables: number, body: LoopBody<Context>): UpdateKernel<Context> {
    return this.#kernel(4 + tables, [body], (...parts) => listedRowsLoop(...parts, body), 2);
  }

  everyRowKernel<Context>(tables: number, body: LoopBody<Context>, idle: LoopBody<Context>): UpdateKernel<Context> {
    return this.#kernel(4 + tables, [body, idle], (...parts) => everyRowLoop(...parts, body, idle), 2);
  }

  rowAdder(target: RowSums): (rows: RowsToAdd) => void {
    this.#addRows ??= this.#kernel<undefined>(ADD_ROWS_VALUES, [], addRowsLoop, 8);
    const kernel = this.#addRows;
    const { rows, width } = target;
    const [rowOfSum, sumOfRow, sums] = [target.rowOfSum, target.sumOfRow, target.sums].map(addressOf);
    return ({ ids, values, firstRow, firstNewSum }) =>
      kernel(undefined, [
        ...[ids.length, addressOf(ids), firstRow, rows, rowOfSum, sumOfRow],
        ...[firstNewSum, target.count, width, sums, addressOf(values)],
      ]);
  }

  toBfloat16(target: Uint16Array, source: Float32Array): void {
    this.#narrow ??= this.#kernel<undefined>(3, [], (code, _, values) => narrowingLoop(code, values));
    this.#narrow(undefined, [Math.floor(source.length / 2), addressOf(target), addressOf(source)]);
    if (source.length % 2 === 0) return;
    const pair = new Uint16Array(2);
    this.toBfloat16(pair, Float32Array.of(source[source.length - 1], 0));
    target[target.length - 1] = pair[0];
  }

  fromBfloat16(target: Float32Array, source: Uint16Array): void {
    this.#widen ??= this.#kernel<undefined>(3, [], (code, _, values) => wideningLoop(code, values));
    const last = source.length - 1;
    this.#widen(undefined, [last, addressOf(source), addressOf(target)]);
    new Int32Array(target.buffer, target.byteOffset)[last] = source[last] << 16;
  }

  free(): void {
    for (const loaded of this.#loaded.splice(0)) loaded.free();
    this.#arrays.length = 0;
  }

  #keep<View extends ArrayBufferView>(view: View): View {
    this.#arrays.push(view);
    return view;
  }

  /** The kernel takes `count` integer arguments. Its amount of work is the first, times the row width at `widthAt`. */
  #kernel<Context>(
    count: number,
    bodies: LoopBody<Context>[],
    loop: Loop<Context>,
    widthAt?: number,
  ): UpdateKernel<Context> {
    const threads = this.#threads;
    const code = new Routine(threads.processor.instructionSet);
    const [integers, floats] = [this.int32s(2 * count), this.floats(MAX_SCALARS)];
    const sweeper = new Sweeper(code, at(code.assign(addressOf(floats))), bodies);
    const { scalars, sums } = sweeper;
    const list = code.assign(addressOf(integers));
    const parameters = Array.from({ length: count }, (_, place) => code.loadScalar(at(list, 8 * place)));
    loop(code, sweeper, parameters);
    const doubles = code.lanes / 2;
    const partials = this.#keep(alignedArray(Float64Array, threads.count * sums.length * doubles));
    if (sums.length > 0) {
      const own = code.scalar('mul', code.loadScalar(at(code.argument, CONTEXT.index)), 8 * sums.length * doubles);
      code.advance(own, addressOf(partials));
      for (const [index, sum] of sums.entries()) code.store(at(own, 8 * doubles * index), sum);
    }
    const loaded = load(threads.processor, [code]);
    this.#loaded.push(loaded);
    const entry = loaded.addressOf(code);

    return (context, values) => {
      for (let place = 0; place < count; place++) setInteger(integers, place, values[place]);
      for (let place = 0; place < scalars.length; place++) floats[place] = scalars[place](context);
      const isShared = values[0] * (widthAt ? values[widthAt] : 1) >= MIN_VALUES_TO_SHARE;
      if (isShared) threads.run(entry);
      else threads.runAlone(entry);
      const filled = isShared ? partials.length : sums.length * doubles;
      for (let place = 0; place < filled; place++)
        this.totals[Math.floor(place / doubles) % sums.length] += partials[place];
    };
  }
}
