import * as tf from '@tensorflow/tfjs';
import { withOverrides } from '../../model/override.ts';

const segmentSum: tf.KernelFunc = ({ inputs, attrs }) => {
  const { x, segmentIds } = inputs as Record<string, tf.Tensor>;
  const { numSegments } = attrs as unknown as tf.UnsortedSegmentSumAttrs;
  const values = x.dataSync();
  const ids = segmentIds.dataSync();
  const width = x.size / ids.length;
  const sums = new Float32Array(numSegments * width);
  for (let row = 0; row < ids.length; row++) {
    if (ids[row] < 0 || ids[row] >= numSegments) continue;
    for (let i = 0; i < width; i++) sums[ids[row] * width + i] += values[row * width + i];
  }
  return tf.tensor(sums, x.shape.with(0, numSegments), x.dtype);
};

/** For an embedding's gradient, tfjs's CPU kernel passes over the whole batch once for each id in the table. */
export function withLinearSegmentSum<R>(body: () => R): R {
  return withOverrides(tf.getKernel(tf.UnsortedSegmentSum, 'cpu'), { kernelFunc: segmentSum }, body);
}
