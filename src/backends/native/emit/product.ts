/**
 * The template for products. A tile of the result stays in registers while one operand is broadcast and the other
 * loaded; then the epilogue runs on it. Panels are processed in groups that stay in the L2 cache for all the rows.
 */

import { CACHE_LINE_FLOATS } from '../../../platform/cache-line.ts';
import {
  type Access,
  accessesOf,
  type Indirection,
  type Kernel,
  PRODUCT,
  type Product,
  withAccesses,
} from '../graph/kernel.ts';
import { fixedPart, isFixed, scaled, ZERO } from '../graph/size.ts';
import { evenTiles, loadsWholeLines, tallestTile, vectorWidths } from '../graph/tiles.ts';
import type { Integer, Scalar, Vector } from '../vector/language.ts';
import { canJoin, joinAxes, sharedSpan, wholeSpan } from './axes.ts';
import { type AxisRange, FIELDS_BYTES, type Frame, Position } from './position.ts';
import { Evaluator } from './values.ts';

/** The bytes that can stay in the L1 and L2 caches, beside the data that streams through them. */
const RESIDENT_BYTES = { first: 8 * 1024, second: 128 * 1024, largeSecond: 384 * 1024 };
/** The prefetch distance, in steps of depth. */
const STEPS_AHEAD = 8;
/** The unroll factor of the innermost loop, and the largest depth that is unrolled completely. */
const UNROLLED = 4;
const MAX_WITHOUT_LOOP = 9;

export type ProductKernel = Kernel & { readonly product: Product };

/** Merges depth axes with each other, and outer axes with the row axis of the tiles. */
function withFewestAxes(original: ProductKernel): ProductKernel {
  let kernel = original;
  const isCut = kernel.product.chunk !== undefined || kernel.product.acrossThreads === true;
  const join = (axis: number): boolean => {
    const lengths = [...kernel.shape, ...kernel.product.depth];
    const accesses = accessesOf(kernel);
    const staysFixed = lengths[axis + 1] !== 1 || accesses.every(({ strides }) => isFixed(strides[axis] ?? ZERO));
    const isPossible = staysFixed && canJoin(accesses, lengths, axis);
    if (isPossible) kernel = joinAxes(kernel, axis) as ProductKernel;
    return isPossible;
  };
  const rank = kernel.shape.length;
  for (let axis = rank + kernel.product.depth.length - 2; axis >= rank + Number(isCut); axis--) join(axis);
  for (let axis = rank - 3; axis >= 0; axis--) {
    if (kernel.product.right.strides[axis].length > 0 || kernel.stores[0].accumulate || !join(axis)) break;
  }
  return kernel;
}

/** Gives every access a last axis that goes from panel to panel. */
export function withPanelAxis(kernel: ProductKernel): ProductKernel {
  const { shape, product } = kernel;
  const axes = [...shape, ...product.depth];
  return withAccesses(kernel, (access) => {
    const packed = access === product.right ? product.panelStride : undefined;
    const strides = axes.map((_, axis) => access.strides[axis] ?? ZERO);
    return { ...access, strides: [...strides, packed ?? scaled(strides[shape.length - 1], product.panelWidth)] };
  }) as ProductKernel;
}

/** Runs `body` on the rows of each thread in turn, with the length of the first depth axis for that thread. */
export function eachThread(
  frame: Frame,
  { left, right, depth }: Product,
  start: Position,
  body: (position: Position, count: Scalar) => void,
): void {
  const { code, placement } = frame;
  const [thread, fields] = [code.assign(0), code.assign(placement.fields)];
  code.repeat(placement.threads, () => {
    const moves = [left, right].map((access): [Access, Integer] => [
      access,
      frame.distanceTo(access.buffer, thread, fields),
    ]);
    body(start.displaced(moves), frame.iterationsOf(depth[0], fields));
    code.advance(thread, 1);
    code.advance(fields, FIELDS_BYTES);
  });
}

class Tiles {
  readonly #frame: Frame;
  readonly #kernel: ProductKernel;
  readonly #evaluator: Evaluator;
  readonly #rowAxis: number;
  readonly #columnAxis: number;
  readonly #panelAxis: number;
  readonly #dividedAxis: number | undefined;
  /** The length of the current chunk, if the first depth axis is chunked. */
  #depthCount: Scalar | undefined;

  constructor(frame: Frame, kernel: ProductKernel, isDivided: boolean, checks: Indirection[]) {
    const { shape, product } = kernel;
    this.#frame = frame;
    this.#kernel = kernel;
    this.#rowAxis = shape.length - 2;
    this.#columnAxis = shape.length - 1;
    this.#panelAxis = shape.length + product.depth.length;
    this.#evaluator = new Evaluator(frame, this.#columnAxis, checks);
    const outer = shape.slice(0, -1);
    this.#dividedAxis = isDivided ? outer.indexOf(Math.max(...outer)) : undefined;
  }

  emit(): void {
    const frame = this.#frame;
    const { shape, product } = this.#kernel;
    const start = Position.start(frame, accessesOf(this.#kernel));
    if (product.chunk === undefined) {
      this.#panels(start);
      return;
    }
    start.inChunks(shape.length, wholeSpan(frame, product.depth[0]).count, product.chunk, (position, count) => {
      this.#depthCount = count;
      this.#panels(position);
    });
  }

  #panels(start: Position): void {
    const { code, placement } = this.#frame;
    const { shape, product } = this.#kernel;
    const { panelWidth, depth, chunk } = product;
    const whole = Math.floor(shape[this.#columnAxis] / panelWidth);
    const rest = shape[this.#columnAxis] % panelWidth;
    const lengths = depth.map((length) =>
      length < 0 ? -length * placement.rows * (product.acrossThreads ? placement.threads : 1) : length,
    );
    const panelBytes = lengths.with(0, chunk ?? lengths[0]).reduce((bytes, length) => bytes * length, 4 * panelWidth);
    const height = shape
      .slice(0, -1)
      .reduce((total, length) => total * (length < 0 ? -length * placement.rows : length), 1);
    const second = loadsWholeLines(code) ? RESIDENT_BYTES.largeSecond : RESIDENT_BYTES.second;
    // A small left operand costs little to read again for every few panels, which then stay in the L1 cache.
    const isLeftResident = (height * panelBytes) / panelWidth <= second;
    const groupBytes = isLeftResident && panelBytes <= RESIDENT_BYTES.first ? RESIDENT_BYTES.first : second;
    const groups = Math.ceil(whole / Math.max(1, Math.floor(groupBytes / panelBytes)));
    if (groups === 1) this.#outer(0, start, whole, panelWidth);
    else if (groups > 1) {
      start.inChunks(this.#panelAxis, whole, Math.ceil(whole / groups), (position, count) =>
        this.#outer(0, position, count, panelWidth),
      );
    }
    if (rest > 0)
      start.each(this.#panelAxis, { from: whole, count: 1 }, (position) => this.#outer(0, position, 1, rest));
  }

  #spanOf(axis: number, unit: number): AxisRange {
    const length = this.#kernel.shape[axis];
    return axis === this.#dividedAxis ? sharedSpan(this.#frame, length, unit) : wholeSpan(this.#frame, length);
  }

  /** The loops from `axis` inward, over `panels` panels of one width. */
  #outer(axis: number, start: Position, panels: Integer, width: number): void {
    if (axis < this.#rowAxis) {
      start.each(axis, this.#spanOf(axis, 1), (position) => this.#outer(axis + 1, position, panels, width));
      return;
    }
    const { code } = this.#frame;
    const tallest = tallestTile(code, Math.ceil(width / code.lanes));
    const rowOfTiles = (first: Position, height: number): void =>
      first.each(this.#panelAxis, { from: 0, count: panels }, (position) => this.#tile(position, height, width));
    const span = this.#spanOf(axis, tallest);
    if (typeof span.count !== 'number') {
      start.inPieces(axis, span, [tallest, ...[4, 2, 1].filter((height) => height < tallest)], rowOfTiles);
      return;
    }
    let from = 0;
    for (const [height, count] of evenTiles(span.count, tallest)) {
      start.inPieces(axis, { from, count: height * count }, [height], rowOfTiles);
      from += height * count;
    }
  }

  #tile(start: Position, height: number, width: number): void {
    const { code } = this.#frame;
    const widths = vectorWidths(code, width);
    const sums = Array.from({ length: height }, () => widths.map(() => code.apply('copy', 0)));
    this.#prefetchEpilogue(start, height, width);
    const step = (position: Position): void => this.#multiply(position, sums, widths);
    if (this.#kernel.product.acrossThreads)
      eachThread(this.#frame, this.#kernel.product, start, (position, count) => this.#depth(0, position, step, count));
    else this.#depth(0, start, step, this.#depthCount);
    for (const [row, vectors] of sums.entries()) {
      for (const [vector, sum] of vectors.entries()) {
        const position = start.ahead(this.#rowAxis, row).ahead(this.#columnAxis, vector * code.lanes);
        const values = this.#evaluator.at({ position, lanes: widths[vector] }, new Map([[PRODUCT, sum]]));
        for (const store of this.#kernel.stores) values.store(store);
      }
    }
  }

  /** Prefetches the epilogue's cache lines, so that they arrive while the tile is being summed. */
  #prefetchEpilogue(start: Position, height: number, width: number): void {
    const { left, right } = this.#kernel.product;
    for (const access of new Set(accessesOf(this.#kernel))) {
      const [rowStride, columnStride] = [this.#rowAxis, this.#columnAxis].map((axis) =>
        fixedPart(access.strides[axis]),
      );
      if (access === left || access === right || !access.buffer || columnStride !== 1 || rowStride <= 2 * width)
        continue;
      for (let row = 0; row < height; row++) {
        for (let column = 0; column < width; column += CACHE_LINE_FLOATS) {
          const from = start.ahead(this.#rowAxis, row).ahead(this.#columnAxis, column).addressOf(access);
          this.#frame.code.emit({ is: 'prefetch', from });
        }
      }
    }
  }

  #depth(level: number, start: Position, step: (position: Position) => void, count?: Integer): void {
    const { shape, product } = this.#kernel;
    const axis = shape.length + level;
    const span = count === undefined ? wholeSpan(this.#frame, product.depth[level]) : { from: 0, count };
    if (level < product.depth.length - 1) {
      start.each(axis, span, (position) => this.#depth(level + 1, position, step));
      return;
    }
    const unrolled = typeof span.count === 'number' && span.count <= MAX_WITHOUT_LOOP ? span.count : UNROLLED;
    start.inPieces(axis, span, [unrolled, 1], (position, steps) => {
      for (let index = 0; index < steps; index++) step(position.ahead(axis, index));
    });
  }

  /** Prefetches packed panels, and a left operand with a large depth stride, as in a weight's gradient. */
  #prefetchOperands(position: Position, height: number, vectors: number): void {
    const { code } = this.#frame;
    const { left, right, panelStride } = this.#kernel.product;
    const depthAxis = this.#panelAxis - 1;
    const coming = position.ahead(depthAxis, STEPS_AHEAD);
    for (let vector = 0; panelStride && vector < vectors; vector++)
      code.emit({ is: 'prefetch', from: coming.ahead(this.#columnAxis, vector * code.lanes).addressOf(right) });
    if (fixedPart(left.strides[depthAxis]) >= 8 * CACHE_LINE_FLOATS)
      code.emit({ is: 'prefetch', from: coming.ahead(this.#rowAxis, height - 1).addressOf(left) });
  }

  #multiply(position: Position, sums: readonly Vector[][], widths: readonly number[]): void {
    const { code } = this.#frame;
    const { left, right, panelStride, paired } = this.#kernel.product;
    const op = paired ? 'dotPairs' : 'multiplyAdd';
    const loaded = widths.map((lanes, vector) =>
      code.load(
        position.ahead(this.#columnAxis, vector * code.lanes).addressOf(right),
        panelStride ? code.lanes : lanes,
      ),
    );
    if (loadsWholeLines(code)) this.#prefetchOperands(position, sums.length, widths.length);
    for (const [row, vectors] of sums.entries()) {
      const factor = code.broadcast(position.ahead(this.#rowAxis, row).addressOf(left));
      for (const [vector, sum] of vectors.entries()) code.applyTo(sum, op, factor, loaded[vector], sum);
    }
  }
}

export function emitProduct(frame: Frame, kernel: ProductKernel, isDivided: boolean, checks: Indirection[]): void {
  new Tiles(frame, withPanelAxis(withFewestAxes(kernel)), isDivided, checks).emit();
}
