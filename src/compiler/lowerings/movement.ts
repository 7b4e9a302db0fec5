/** Kernels that rearrange, gather or scatter elements. */

import * as tf from '@tensorflow/tfjs';
import { type Builder, constant } from '../../plan/builder.ts';
import { sizeOf, type Value } from '../../plan/plan.ts';
import { supportedType } from './elementwise.ts';
import { type Lowerings, NotCompilable } from './lowering.ts';
import { parseAxes } from './reductions.ts';

function withNewAxis(b: Builder, x: Value, axis: number): Value {
  return b.reshape(x, x.shape.toSpliced(axis < 0 ? axis + x.shape.length + 1 : axis, 0, 1));
}

function concat(b: Builder, parts: Value[], axis: number): Value {
  const shapes = parts.map((part) => [...part.shape]);
  tf.backend_util.assertParamsConsistent(shapes, axis);
  const dtype = parts.some((part) => part.dtype === 'float32') ? 'float32' : parts[0].dtype;
  const promoted = parts.map((part) => b.cast(part, dtype));
  return b.concat(promoted, axis);
}

/** A fake tensor for those tfjs helpers that read only a tensor's shape. */
const shapeHolder = (x: Value): tf.Tensor => ({ shape: [...x.shape] }) as tf.Tensor;

const range = (count: number): Value => constant([...Array(count).keys()], [count], 'int32');

/** `sparse.ts` recognises these nodes, and takes an embedding's ids and rows from them. */
function segmentSum(b: Builder, x: Value, segmentIds: Value, count: number): Value {
  const width = sizeOf(x.shape.slice(1));
  const rows = b.reshape(x, [x.shape[0], width]);
  const sums = b.emit('SegmentSum', [rows, b.reshape(segmentIds, [x.shape[0]])], [count, width], {});
  return b.reshape(sums, x.shape.with(0, count));
}

export const movement: Lowerings = {
  Reshape: (b, { x }, { shape }: tf.ReshapeAttrs) =>
    b.reshape(x, tf.util.inferFromImplicitShape([...shape], sizeOf(x.shape))),
  ExpandDims: (b, { input }, { dim }: tf.ExpandDimsAttrs) => withNewAxis(b, input, dim),
  Transpose: (b, { x }, { perm }: tf.TransposeAttrs) => b.transpose(x, perm),
  Concat: (b, parts, { axis }: tf.ConcatAttrs) => concat(b, Object.values(parts), parseAxes(parts[0], axis)[0]),
  Pack: (b, inputs, { axis }: tf.PackAttrs) => {
    const parts = Object.values(inputs).map((part) => withNewAxis(b, part, axis));
    return concat(b, parts, parseAxes(parts[0], axis)[0]);
  },
  SplitV: (b, { x }, attrs: tf.SplitVAttrs) => {
    const [axis] = parseAxes(x, attrs.axis);
    return b.split(x, tf.backend_util.prepareSplitSize(shapeHolder(x), attrs.numOrSizeSplits, axis), axis);
  },
  Unpack: (b, { value }, attrs: tf.UnpackAttrs) => {
    const [axis] = parseAxes(value, attrs.axis);
    const parts = b.split(value, Array(value.shape[axis]).fill(1), axis);
    return parts.map((part) => b.reshape(part, value.shape.toSpliced(axis, 1)));
  },
  Slice: (b, { x }, attrs: tf.SliceAttrs) => {
    const [begin, size] = tf.slice_util.parseSliceParams(shapeHolder(x), attrs.begin, attrs.size);
    tf.slice_util.assertParamsValid(shapeHolder(x), begin, size);
    return b.slice(x, begin, size);
  },
  StridedSlice: (b, { x }, attrs: tf.StridedSliceAttrs) => {
    const { begin, end, strides, finalShape } = tf.slice_util.sliceInfo(
      [...x.shape],
      attrs.begin,
      attrs.end,
      attrs.strides,
      attrs.beginMask,
      attrs.endMask,
      attrs.ellipsisMask,
      attrs.newAxisMask,
      attrs.shrinkAxisMask,
    );
    const shape = begin.map((from, axis) => Math.max(0, Math.ceil((end[axis] - from) / strides[axis])));
    // An empty backward slice may begin before the first element.
    const starts = begin.map((from) => Math.max(from, 0));
    return b.reshape(b.slice(x, starts, shape, strides), finalShape);
  },
  Reverse: (b, { x }, { dims }: tf.ReverseAttrs) => {
    const axes = parseAxes(x, dims);
    if (axes.length === 0) return x;
    const steps = x.shape.map((_, axis) => (axes.includes(axis) ? -1 : 1));
    const starts = x.shape.map((length, axis) => (axes.includes(axis) ? Math.max(length - 1, 0) : 0));
    return b.slice(x, starts, x.shape, steps);
  },
  Tile: (b, { x }, { reps }: tf.TileAttrs) => {
    if (reps.every((count) => count === 1)) return x;
    const shape = x.shape.map((length, axis) => length * reps[axis]);
    const broadcasts = reps.every((count, axis) => count === 1 || x.shape[axis] === 1);
    return broadcasts ? b.expand(x, shape) : b.emit('Tile', [x], shape, {});
  },
  MirrorPad: (b, { x }, { paddings, mode }: tf.MirrorPadAttrs) =>
    paddings.reduce((padded, [before, after], axis) => {
      if (before + after === 0) return padded;
      const length = x.shape[axis];
      const repeated = Number(mode === 'symmetric');
      const sources = Array.from({ length: before + length + after }, (_, i) => {
        const position = i - before;
        if (position < 0) return -position - repeated;
        return position < length ? position : 2 * (length - 1) - position + repeated;
      });
      return b.gather(padded, constant(sources, [sources.length], 'int32'), axis);
    }, x),
  PadV2: (b, { x }, { paddings, constantValue }: tf.PadV2Attrs) => {
    const [before, after] = [0, 1].map((side) => paddings.map((margins) => margins[side]));
    return b.pad(x, before, after, constantValue);
  },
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
