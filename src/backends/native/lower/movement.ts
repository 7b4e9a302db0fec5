/** Operators that move elements, or look them up, without computing on them. */

import { growsWithRows } from '../graph/builder.ts';
import { apply, type Expr, float, integer, type Leaf } from '../graph/kernel.ts';
import { sizeFrom } from '../graph/size.ts';
import { broadcast, counter, narrowed, repeated, restride, transposed, viewAxesOf } from '../graph/tensor.ts';
import type { OpLowerings } from './lowering.ts';

type Movement = 'Reshape' | 'Expand' | 'Tile' | 'Transpose' | 'Concat' | 'Split' | 'Slice' | 'Pad';

function startsOf(lengths: readonly number[]): number[] {
  let start = 0;
  return lengths.map((length) => {
    start += length;
    return start - length;
  });
}

export const movementLowerings: OpLowerings<Movement | 'Range' | 'RowCount' | 'Gather' | 'SegmentSum'> = {
  Range: ({ shape }) => counter(shape, 0),
  RowCount: ({ rows }) => ({ shape: [], expr: apply('toFloat', rows.expr) }),

  Reshape: ({ builder, operands: [x], shape }) => builder.reshape(x, shape),
  Expand: ({ builder, operands: [x], shape }) => builder.expand(x, shape),
  // Store first if the last axis moves: an inlined expression would have to gather each of its operands.
  Transpose: ({ builder, operands: [x], attributes: { perm } }) =>
    transposed(perm.at(-1) === perm.length - 1 ? x : builder.reusable(x), perm),
  Tile({ builder, operands: [x], shape }) {
    const axes = viewAxesOf(x).flatMap((axis, index) => [{ length: shape[index] / axis.length }, axis]);
    return builder.reshape(restride(builder.reusable(x), axes), shape);
  },
  Slice: ({ operands: [x], attributes: { starts, steps }, shape }) =>
    restride(
      x,
      shape.map((length, along) => ({ length, along, step: steps[along] })),
      starts.map(({ fixed, perRow }) => sizeFrom(fixed, perRow)),
    ),
  Split({ operands: [x], attributes: { axis }, outputs }) {
    const lengths = outputs.map(({ shape }) => shape[axis]);
    return startsOf(lengths).map((start, part) => narrowed(x, axis, start, lengths[part]));
  },
  Concat({ builder, operands, attributes: { axis }, shape }) {
    const whole = builder.allocate(shape);
    const lengths = operands.map((part) => part.shape[axis]);
    for (const [part, start] of startsOf(lengths).entries()) {
      builder.store(narrowed(whole, axis, start, lengths[part]), operands[part].expr);
    }
    return whole;
  },
  Pad({ builder, operands: [x], attributes: { before, after, fill }, inputs: [{ dtype }] }) {
    const fills: Record<typeof dtype, Expr> = { float32: float(fill), int32: integer(fill), bool: integer(fill && -1) };
    return builder.pad(x, before, after, fills[dtype]);
  },

  Gather({ builder, operands, attributes: { axis, batchDims }, shape }) {
    const [data, indices] = operands.map((operand) => builder.stored(operand));
    const [leading, trailing] = [viewAxesOf(data).slice(0, axis), viewAxesOf(data).slice(axis + 1)];
    const picked = viewAxesOf(indices).slice(batchDims);
    const shared = batchDims > 0 ? leading : repeated(...leading);
    const { access } = restride(data, [...leading, ...repeated(...picked), ...trailing]).expr;
    const index = restride(indices, [...shared, ...picked, ...repeated(...trailing)]).expr;
    const lookup = { index, stride: data.expr.access.strides[axis], length: data.shape[axis], origin: builder.origin };
    return { shape, expr: { op: 'load', access, lookup } satisfies Leaf };
  },
  SegmentSum({ builder, operands: [rows, ids], inputs: [{ dtype }], shape, rows: rowCount }) {
    const isOverRows = growsWithRows(rows.shape) && !growsWithRows(shape);
    const sums = isOverRows ? builder.total(shape) : builder.store(builder.dense(shape), integer(0));
    const [count, width] = viewAxesOf(rows);
    const id = restride(builder.stored(ids), [count, { length: width.length }]).expr;
    const segments =
      shape[0] < 0 ? apply('mulInt', integer(-shape[0]), broadcast(rowCount, rows.shape).expr) : integer(shape[0]);
    const isKept = apply('and', apply('greaterInt', id, integer(-1)), apply('greaterInt', segments, id));
    const index = apply('and', isKept, id);
    const lookup = { index, stride: sums.expr.access.strides[0], length: shape[0], origin: builder.origin };
    const value = apply('and', isKept, rows.expr);
    const accumulate = dtype === 'float32' ? 'add' : 'addInt';
    builder.store(restride(sums, [{ length: count.length }, width]), value, { accumulate, lookup });
    return builder.overThreads(sums, accumulate);
  },
};
