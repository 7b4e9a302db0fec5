import type * as tf from '@tensorflow/tfjs';
import { type Builder, constant } from '../../plan/builder.ts';
import { sizeOf, type Value } from '../../plan/plan.ts';
import { supportedType } from './elementwise.ts';
import { type Lowerings, NotCompilable } from './lowering.ts';
import { parseAxes } from './reductions.ts';

const range = (count: number): Value => constant([...Array(count).keys()], [count], 'int32');

/** `sparse.ts` recognises these nodes, and takes an embedding's ids and rows from them. */
function segmentSum(b: Builder, x: Value, segmentIds: Value, count: number): Value {
  const width = sizeOf(x.shape.slice(1));
  const rows = b.reshape(x, [x.shape[0], width]);
  const sums = b.emit('SegmentSum', [rows, b.reshape(segmentIds, [x.shape[0]])], [count, width], {});
  return b.reshape(sums, x.shape.with(0, count));
}

export const indexing: Lowerings = {
  GatherV2: (b, { x, indices }, attrs: tf.GatherV2Attrs) => {
    const [axis] = parseAxes(x, attrs.axis);
    if (!attrs.batchDims) return b.gather(x, indices, axis);
    if (attrs.batchDims !== axis) throw new NotCompilable('gathers with batchDims that differ from the axis');
    const shape = [...indices.shape, ...x.shape.slice(axis + 1)];
    return b.emit('Gather', [x, indices], shape, { axis, batchDims: axis });
  },
  UnsortedSegmentSum: (b, { x, segmentIds }, { numSegments }: tf.UnsortedSegmentSumAttrs) =>
    segmentSum(b, x, segmentIds, numSegments),
  OneHot: (b, { indices }, { depth, onValue, offValue, dtype }: tf.OneHotAttrs) => {
    const hot = b.map('Equal', b.reshape(indices, [...indices.shape, 1]), range(depth));
    return b.cast(onValue === 1 && offValue === 0 ? hot : b.map('Where', hot, onValue, offValue), supportedType(dtype));
  },
};
