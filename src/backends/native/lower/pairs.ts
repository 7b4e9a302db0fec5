/**
 * Products in bfloat16. Ordinary kernels round both operands and pack them in pairs along one depth axis, one pair per
 * 32-bit word. The usual tiles then run over half the depth, and add both products of each pair to their float32 sums.
 */

import type { Shape } from '../../../plan/plan.ts';
import { elementCount } from '../../../plan/shapes.ts';
import { CACHE_LINE_FLOATS } from '../../../platform/cache-line.ts';
import { CONFLICTING_FLOATS, growsWithRows, type KernelBuilder } from '../graph/builder.ts';
import { type Access, apply, integer, type Product, type RowCount } from '../graph/kernel.ts';
import { fixedPart, isFixed, ONE, type Size, scaled, sizeFrom, valueAt, ZERO } from '../graph/size.ts';
import { narrowed, restride, type View, type ViewAxis, viewAxesOf, viewOf, withLeaves } from '../graph/tensor.ts';

/** With fewer rows, columns or terms than this, a product would save less than its packing costs. */
const SHORTEST_SIDE = 16;

export type PackedOperand = Pick<Product, 'right' | 'panelStride'>;

/** The batch axis always counts as long, so that which products are rounded does not depend on how rows are split. */
export function gainsFromPairs({ shape, expr }: View, rank: number): boolean {
  const height = shape.slice(0, rank - 1).filter((_, axis) => expr.access.strides[axis].length === 0);
  const isLong = (side: Shape): boolean => growsWithRows(side) || elementCount(side) >= SHORTEST_SIDE;
  return [height, [shape[rank - 1]], shape.slice(rank)].every(isLong);
}

/** Rounds `source` into `target`, which has the same axes but holds only the pairs along `axis`. */
function storePairs(builder: KernelBuilder, target: View, source: View, axis: number): void {
  if (source.shape.includes(0)) return;
  const part = (view: View, start: Size, length: number, step = 1): View =>
    restride(
      view,
      viewAxesOf(view).with(axis, { length, along: axis, step }),
      view.shape.map(() => ZERO).with(axis, start),
    );
  const store = ({ shape, expr }: View, low: View, high?: View, rowCount?: RowCount): void => {
    const value = apply('pairUp', low.expr, high?.expr ?? integer(0));
    builder.add({ shape, stores: [{ access: expr.access, value }], rowCount });
  };
  const length = source.shape[axis];
  if (length < 0) {
    const [even, odd] = [ZERO, ONE].map((start) => part(source, start, length, 2));
    store(part(target, ZERO, length), even, odd, 'whole pairs');
    // This runs only for an odd number of rows, when half of all but the last is a whole number.
    const lastRow = sizeFrom(length, -length);
    store(part(target, scaled(lastRow, 0.5), length), part(source, lastRow, length), undefined, 'odd row');
    return;
  }
  // Any order of terms works. Pairing the first half with the second, unlike neighbours, loads whole vectors.
  const whole = Math.floor(length / 2);
  store(part(target, ZERO, whole), part(source, ZERO, whole), part(source, sizeFrom(length - whole), whole));
  if (length % 2 > 0) store(part(target, sizeFrom(whole), 1), part(source, sizeFrom(whole), 1));
}

/** Allocates the pairs of `source` along `axis`. Threads read each other's, so strides must not depend on the rows. */
function allocatePairs(builder: KernelBuilder, { shape, expr }: View, axis: number, spare = 0): View {
  const { rows } = builder.target;
  const lengths = shape.map((length, other) => {
    if (other !== axis) return builder.capacity([length]);
    return length < 0 ? -length * Math.ceil(rows / 2) : Math.ceil(length / 2);
  });
  const line = lengths[lengths.length - 1];
  const room = lengths.with(-1, line % CONFLICTING_FLOATS === 0 ? line + spare : line);
  const wordsFrom = (first: number): Size => sizeFrom(builder.capacity(room.slice(first)));
  // A loop has no barriers, so each thread packs its own copy of what changes between iterations.
  const perThread = growsWithRows(shape) || expr.access.perIteration !== undefined;
  return viewOf(
    { perThread, size: wordsFrom(0) },
    shape,
    shape.map((_, other) => wordsFrom(other + 1)),
  );
}

/** One axis of the footprint, and the original's axes that are merged into it. */
interface Run {
  stride: Size;
  length: number;
  readonly members: number[];
}

/** A row count that is only used to sort strides: it puts those that grow with the rows after the fixed ones. */
const MANY_ROWS = 2 ** 20;

const commonDivisor = (a: number, b: number): number => (b === 0 ? a : commonDivisor(b, a % b));

/**
 * The memory under a view whose elements repeat or overlap, as a view with each element once and the shortest stride
 * last. `restride` with `axes` turns it, or a copy of it, back into the original. The axis `apart` is never merged.
 */
function footprintOf(original: View, apart: number): { view: View; axes: ViewAxis[] } {
  const { shape } = original;
  const { strides } = original.expr.access;
  const distance = (axis: number): number => Math.abs(valueAt(strides[axis], MANY_ROWS));
  const canMerge = (axis: number): boolean =>
    axis !== apart && shape[axis] > 0 && isFixed(strides[axis]) && fixedPart(strides[axis]) > 0;
  const moving = [...shape.keys()]
    .filter((axis) => axis === apart || (shape[axis] !== 1 && strides[axis].length > 0))
    .sort((a, b) => distance(a) - distance(b));

  const runs: Run[] = [];
  for (const axis of moving) {
    const run = canMerge(axis) ? runs.findLast(({ members }) => canMerge(members[0])) : undefined;
    const reach = run ? fixedPart(run.stride) * (run.length - 1) : 0;
    if (run && distance(axis) <= reach) {
      const unit = commonDivisor(fixedPart(run.stride), distance(axis));
      run.stride = sizeFrom(unit);
      run.length = 1 + (reach + distance(axis) * (shape[axis] - 1)) / unit;
      run.members.push(axis);
    } else runs.push({ stride: strides[axis], length: shape[axis], members: [axis] });
  }
  runs.reverse();

  const axes = shape.map((length, axis): ViewAxis => {
    const along = runs.findIndex(({ members }) => members.includes(axis));
    if (along < 0) return { length };
    return { length, along, step: canMerge(axis) ? distance(axis) / fixedPart(runs[along].stride) : 1 };
  });
  const view = withLeaves(
    original,
    runs.map(({ length }) => length),
    (access) => ({ ...access, strides: runs.map(({ stride }) => stride) }),
  );
  return { view, axes };
}

/** The left operand keeps its order in memory, and overlapping windows still overlap. */
function pairedLeft(builder: KernelBuilder, left: View, axis: number): Access {
  const { view, axes } = footprintOf(left, axis);
  const along = axes[axis].along as number;
  const pairs = allocatePairs(builder, view, along, CACHE_LINE_FLOATS);
  storePairs(builder, pairs, view, along);
  return restride(pairs, axes).expr.access;
}

/** The right operand goes straight into panels, so that rounding needs no extra pass over the weights. */
function pairedRight(builder: KernelBuilder, right: View, axis: number, columns: number, width: number): PackedOperand {
  const { strides } = right.expr.access;
  const kept = [...strides.keys()].filter((other) => other === axis || (other !== columns && strides[other].length));
  const total = right.shape[columns];
  const source = restride(right, [
    { length: Math.ceil(total / width), along: columns, step: width },
    ...kept.map((along) => ({ length: right.shape[along], along })),
    { length: width, along: columns },
  ]);
  const along = 1 + kept.indexOf(axis);
  const panels = allocatePairs(builder, source, along);
  const whole = Math.floor(total / width);
  const pack = (part: (view: View) => View): void => storePairs(builder, part(panels), part(source), along);
  pack((view) => narrowed(view, 0, 0, whole));
  pack((view) => narrowed(narrowed(view, 0, whole, 1), kept.length + 1, 0, total % width));

  const { buffer, strides: packed } = panels.expr.access;
  const strideOf = (other: number): Size => (kept.includes(other) ? packed[1 + kept.indexOf(other)] : ZERO);
  return {
    right: { buffer, offset: ZERO, strides: strides.map((_, other) => (other === columns ? ONE : strideOf(other))) },
    panelStride: packed[0],
  };
}

/** Both operands have the `rank` axes of the result, then those that are summed. */
export function pairedProduct(
  builder: KernelBuilder,
  left: View,
  right: View,
  rank: number,
  panelWidth: number,
): Product {
  const depth = left.shape.slice(rank);
  // No window slides along the rows or the channels, so pairing those copies no value twice.
  const level = depth[0] < 0 ? 0 : depth.findLastIndex((length) => length > 1);
  return {
    depth: depth[level] < 0 ? depth : depth.with(level, Math.ceil(depth[level] / 2)),
    left: pairedLeft(builder, left, rank + level),
    ...pairedRight(builder, right, rank + level, rank - 1, panelWidth),
    panelWidth,
    paired: true,
  };
}
