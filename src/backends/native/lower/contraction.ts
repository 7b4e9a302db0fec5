/** Lowers matrix products and convolutions to kernels that keep a tile of the result in registers. */
import type { Shape } from '../../../plan/plan.ts';
import { CACHE_LINE_FLOATS } from '../../../platform/cache-line.ts';
import { growsWithRows, type KernelBuilder } from '../graph/builder.ts';
import { type Access, apply, type Buffer, PRODUCT, type Product } from '../graph/kernel.ts';
import { equal, fixedPart, isFixed, ONE, type Size, sizeFrom, ZERO } from '../graph/size.ts';
import {
  narrowed,
  restride,
  type Tensor,
  transposed,
  type View,
  type ViewAxis,
  viewAxesOf,
  viewOf,
} from '../graph/tensor.ts';
import { loadsWholeLines, panelWidthFor, SKIPPING, skippingPanelWidth } from '../graph/tiles.ts';
import { isSparse } from '../graph/zeros.ts';
import { gainsFromPairs, type PackedOperand, pairedProduct } from './pairs.ts';

/** Both operands have the axes of the result, then those that are summed. */
export interface Operands {
  /** Broadcast along the result's last axis. */
  readonly left: View;
  /** Broadcast along the result's second-to-last axis. */
  readonly right: View;
  readonly rank: number;
}

/** A long sum over the rows is split into chunks, whose operands stay in cache for all tiles. */
const MAX_UNCUT_DEPTH = 256;
const CHUNK_DEPTH = 64;
/** Packing is a pass over the right operand, which pays only if that is then read this many times. */
const MIN_USES_TO_PACK = 16;
/** A thread's own activations are in its cache already, so packing them pays only in a large product. */
const SHORTEST_SIDE_TO_PACK_OWN_ROWS = 256;
const MIN_TERMS_TO_SKIP = 2 ** 21;

/** Products with the same right operand share its packed copy. */
function packed(builder: KernelBuilder, right: View, columns: number, width: number): PackedOperand {
  const { buffer, offset, strides, thread, perIteration } = right.expr.access;
  const axes = viewAxesOf(right).filter((_, axis) => axis !== columns && strides[axis].length > 0);
  const pack = (): PackedOperand => packPanels(builder, right, axes, columns, width);
  // A slice of a sequence is repacked in every iteration, so another loop would find only the last slice's panels.
  return perIteration
    ? pack()
    : builder.cached(buffer, [offset, strides, axes, right.shape[columns], width, thread], pack);
}

/** Copies the right operand into panels, so that a tile reads it sequentially. `axes` are those beside the columns. */
function packPanels(
  builder: KernelBuilder,
  right: View,
  axes: ViewAxis[],
  columns: number,
  width: number,
): PackedOperand {
  const { strides } = right.expr.access;
  // Threads read each other's panels, so the strides must not depend on the rows.
  const stridesAt = (index: number): Size =>
    sizeFrom(width * builder.capacity(axes.slice(index).map(({ length }) => length)));
  const panelStride = stridesAt(0);
  const inner = axes.map((_, index) => stridesAt(index + 1));
  const total = right.shape[columns];
  const panels: Buffer = {
    perThread: axes.some(({ length }) => length < 0),
    size: sizeFrom(Math.ceil(total / width) * fixedPart(panelStride)),
  };
  const whole = Math.floor(total / width);
  const target = viewOf(panels, [whole + 1, ...axes.map(({ length }) => length), width], [panelStride, ...inner, ONE]);
  const source = restride(right, [
    { length: whole + 1, along: columns, step: width },
    ...axes,
    { length: width, along: columns },
  ]);
  // The copy reads the source sequentially, which suits the hardware prefetcher.
  const inOrder = (view: View): View => {
    const [panel, ...inner] = viewAxesOf(view);
    return equal(strides[columns], ONE) ? restride(view, inner.toSpliced(-1, 0, panel)) : view;
  };
  const copy = (part: (view: View) => View): View => builder.store(inOrder(part(target)), inOrder(part(source)).expr);
  copy((view) => narrowed(view, 0, 0, whole));
  copy((view) => narrowed(narrowed(view, 0, whole, 1), axes.length + 1, 0, total % width));

  const packedStrides = strides.map((_, axis) =>
    axis === columns ? ONE : (inner[axes.findIndex(({ along }) => along === axis)] ?? ZERO),
  );
  return { right: { buffer: panels, offset: ZERO, strides: packedStrides }, panelStride };
}

/** Whether a matrix product is large enough, and its left operand sparse enough, to skip the zeros. */
function skipsZeros(builder: KernelBuilder, { left, right }: Operands): boolean {
  const { buffer, strides } = left.expr.access;
  const [height, width, depth] = left.shape.map((length) => builder.capacity([length]));
  const canMask = equal(strides[0], ONE) || (left.shape[2] > 0 && equal(strides[2], ONE));
  const isLong = Math.min(height, width, depth) >= SKIPPING.depth && height * width * depth >= MIN_TERMS_TO_SKIP;
  const isPlain = left.shape.length === 3 && !right.expr.access.perIteration && builder.target.lanes === SKIPPING.lanes;
  return isPlain && isSparse(buffer) && canMask && isLong;
}

function skippingProduct(builder: KernelBuilder, { left, right }: Operands): Product {
  const depth = left.shape.slice(2);
  const chunks = Math.ceil(builder.capacity(depth) / SKIPPING.depth) * (depth[0] < 0 ? builder.target.threads : 1);
  const scratch = (words: number): Access => ({ ...builder.dense([words], true).expr.access, strides: [] });
  const panelWidth = skippingPanelWidth(left.shape[1]);
  const skipping = { masks: scratch(2 * SKIPPING.rows * chunks), sums: scratch(SKIPPING.rows * panelWidth) };
  return { depth, left: left.expr.access, panelWidth, skipping, ...packed(builder, right, 1, panelWidth) };
}

function productOf(builder: KernelBuilder, operands: Operands, acrossThreads = false): Product {
  if (skipsZeros(builder, operands)) return skippingProduct(builder, operands);
  const { left, right, rank } = operands;
  const { shape } = left;
  const columns = rank - 1;
  const { strides, buffer } = right.expr.access;
  const panelWidth = panelWidthFor(builder.target, builder.capacity([shape[rank - 2]]), shape[columns]);
  if (builder.target.precision === 'bfloat16' && gainsFromPairs(right, rank))
    return pairedProduct(builder, left, right, rank, panelWidth);
  const uses = builder.capacity(shape.slice(0, columns).filter((_, axis) => strides[axis].length === 0));
  const isInOrder = shape[columns] === 1 || equal(strides[columns], ONE);
  const isOnePanel = shape[columns] === panelWidth;
  const isWide = loadsWholeLines(builder.target) && Math.min(uses, shape[columns]) >= SHORTEST_SIDE_TO_PACK_OWN_ROWS;
  const gains = uses >= MIN_USES_TO_PACK && !isOnePanel && (acrossThreads || !buffer.perThread || isWide);
  const operand = !isInOrder || gains ? packed(builder, right, columns, panelWidth) : { right: right.expr.access };
  return { depth: shape.slice(rank), left: left.expr.access, panelWidth, ...operand };
}

/** Within a tile, every address is a constant offset from the first. */
function fitsTiles({ left, right, rank }: Operands): boolean {
  const inTile = ({ strides }: Access): Size[] => [strides[rank - 2], strides[rank - 1], strides[strides.length - 1]];
  const hasFixedStrides = [left, right].flatMap(({ expr }) => inTile(expr.access)).every(isFixed);
  return hasFixedStrides && left.shape[rank - 1] > 0 && !left.shape.includes(0);
}

/** Adds the sums to `target`, whose elements may overlap anywhere but within a tile. */
export function accumulateInto(builder: KernelBuilder, target: View, operands: Operands, chunk?: number): void {
  const stores = [{ access: target.expr.access, value: PRODUCT, accumulate: 'add' as const }];
  builder.add({ shape: target.shape, stores, product: { ...productOf(builder, operands), chunk } });
}

function into(builder: KernelBuilder, result: View, product: Product): View {
  builder.add({ shape: result.shape, stores: [{ access: result.expr.access, value: PRODUCT }], product });
  return result;
}

/** Whether the schedule is saving memory, and a copy of this shape would exceed its limit. */
function isLarge(builder: KernelBuilder, shape: Shape): boolean {
  return builder.capacity(shape) > (builder.target.mostPacked ?? Infinity);
}

/** A product for each run of columns, so that only a part of the right operand is packed at any time. */
function inRuns(builder: KernelBuilder, { left, right, rank }: Operands, result: View): View {
  const columns = rank - 1;
  const fitting = (builder.target.mostPacked as number) / builder.capacity(left.shape.slice(rank));
  const width = CACHE_LINE_FLOATS * Math.max(1, Math.floor(fitting / CACHE_LINE_FLOATS));
  for (let start = 0; start < result.shape[columns]; start += width) {
    const runOf = (view: View): View => narrowed(view, columns, start, Math.min(width, view.shape[columns] - start));
    into(builder, runOf(result), productOf(builder, { left: runOf(left), right: runOf(right), rank }));
  }
  return result;
}

/** A weight's gradient. Threads exchange either their partial results or their operands, whichever is smaller. */
function overRows(builder: KernelBuilder, operands: Operands, shape: Shape, depth: Shape): Tensor {
  const { left, right } = operands;
  const sizeIn = ({ shape: lengths, expr }: View): number =>
    builder.capacity(lengths.filter((_, axis) => expr.access.strides[axis].length > 0));
  const isPlain = [left, right].every(({ expr: { access } }) => [access.offset, ...access.strides].every(isFixed));
  const { threads, stripCount } = builder.target;
  if (threads > 1 && stripCount === 1 && isPlain && builder.capacity(shape) > sizeIn(left) + sizeIn(right)) {
    const product = productOf(builder, operands, true);
    const [first, second] = [product.left, product.right].map((access) => ({ ...access, thread: 0 }));
    return into(builder, builder.dense(shape), { ...product, left: first, right: second, acrossThreads: true });
  }
  const isCut = builder.capacity(depth) > MAX_UNCUT_DEPTH && !skipsZeros(builder, operands) && !isLarge(builder, shape);
  if (!isCut && stripCount === 1)
    return builder.overThreads(into(builder, builder.partial(shape, depth), productOf(builder, operands)));
  const total = builder.total(shape);
  const chunk = Math.ceil(CHUNK_DEPTH / builder.capacity(depth.slice(1)));
  accumulateInto(builder, total, operands, isCut ? chunk : undefined);
  return builder.overThreads(total);
}

export function contract(builder: KernelBuilder, operands: Operands): Tensor {
  const { left, right, rank } = operands;
  const [shape, depth] = [left.shape.slice(0, rank), left.shape.slice(rank)];
  if (!fitsTiles(operands) || growsWithRows(depth.slice(1)) || (depth[0] < 0 && growsWithRows(shape))) {
    const terms = { shape: left.shape, expr: apply('mul', left.expr, right.expr) };
    return builder.reshape(builder.reduce('add', terms, [...left.shape.keys()].slice(rank)), shape);
  }
  if (rank === 2 && depth[0] < 0 && !skipsZeros(builder, operands) && !isLarge(builder, shape)) {
    // A weight's gradient may have its zeros on the right. Computing its transpose is then cheaper, even with the copy.
    const swapped = { left: transposed(right, [1, 0, 2]), right: transposed(left, [1, 0, 2]), rank };
    if (depth.length === 1 && skipsZeros(builder, swapped))
      return transposed(overRows(builder, swapped, shape.toReversed(), depth), [1, 0]);
  }
  if (depth[0] < 0) return overRows(builder, operands, shape, depth);
  const result = builder.allocate(shape);
  const isLargeWeight = !right.expr.access.buffer.perThread && isLarge(builder, [shape[rank - 1], ...depth]);
  return isLargeWeight ? inRuns(builder, operands, result) : into(builder, result, productOf(builder, operands));
}
