import type * as tf from '@tensorflow/tfjs';
import { type Builder, constant, scalar } from '../../plan/builder.ts';
import { sizeOf, type Value } from '../../plan/plan.ts';
import { supportedType } from './elementwise.ts';
import { type Lowerings, NotCompilable } from './lowering.ts';
import { axesOf } from './reductions.ts';

const range = (count: number): Value => constant([...Array(count).keys()], [count], 'int32');

/** `sparse.ts` recognises these nodes, and takes an embedding's ids and rows from them. */
function segmentSum(b: Builder, x: Value, segmentIds: Value, count: number): Value {
  const width = sizeOf(x.shape.slice(1));
  const rows = b.reshape(x, [x.shape[0], width]);
  // tfjs drops rows with a negative id. ONNX counts those from the end, so they go to a spare last row.
  const targets = b.expand(b.map('Max', b.reshape(segmentIds, [x.shape[0], 1]), -1), rows.shape);
  const zeros = b.expand(scalar(0, x.dtype), [count + 1, width]);
  const sums = b.emit('ScatterElements', [zeros, targets, rows], zeros.shape, {
    attributes: { axis: 0, reduction: 'add' },
  });
  return b.reshape(b.slice(sums, [0, 0], [count, width]), x.shape.with(0, count));
}

export const indexing: Lowerings = {
  GatherV2: (b, { x, indices }, attrs: tf.GatherV2Attrs) => {
    const [axis] = axesOf(x, attrs.axis);
    if (!attrs.batchDims) return b.gather(x, indices, axis);
    if (attrs.batchDims !== axis) throw new NotCompilable('gathers with batchDims that differ from the axis');
    const shape = [...indices.shape, ...x.shape.slice(axis + 1)];
    const coordinates = b.cast(b.reshape(indices, [...indices.shape, 1]), 'int64');
    return b.emit('GatherND', [x, coordinates], shape, { attributes: { batch_dims: axis } });
  },
  UnsortedSegmentSum: (b, { x, segmentIds }, { numSegments }: tf.UnsortedSegmentSumAttrs) =>
    segmentSum(b, x, segmentIds, numSegments),
  OneHot: (b, { indices }, { depth, onValue, offValue, dtype }: tf.OneHotAttrs) => {
    const hot = b.map('Equal', b.reshape(indices, [...indices.shape, 1]), range(depth));
    return b.cast(onValue === 1 && offValue === 0 ? hot : b.map('Where', hot, onValue, offValue), supportedType(dtype));
  },
};
