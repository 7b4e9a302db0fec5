/** Temporary replacements for tfjs kernels that are wrong or slow in a backward pass. */

import * as tf from '@tensorflow/tfjs';
import { GRADIENT_KERNELS, isDilated } from '../../model/dilation.ts';
import { withOverrides } from '../../model/override.ts';

/** `dilations` has one entry for each spatial axis, and `attrs` has none. */
type DilatedKernel = (
  kernel: string,
  inputs: tf.NamedTensorMap,
  attrs: tf.NamedAttrMap,
  dilations: number[],
) => tf.Tensor;

const spanOf = (taps: number, dilation: number): number => (taps - 1) * dilation + 1;

const inputGradient: DilatedKernel = (kernel, { dy, filter }, attrs, dilations) => {
  const spread = dilations.reduce((taps, dilation, axis) => {
    const count = taps.shape[axis];
    const withZero = tf.concat([taps, tf.zeros(taps.shape.with(axis, 1))], axis);
    const sources = Array.from({ length: spanOf(count, dilation) }, (_, i) => (i % dilation ? count : i / dilation));
    return tf.gather(withZero, sources, axis);
  }, filter);
  return tf.engine().runKernel(kernel, { dy, filter: spread }, attrs);
};

const filterGradient: DilatedKernel = (kernel, inputs, attrs, dilations) => {
  const shape = attrs.filterShape as number[];
  const filterShape = shape.map((length, axis) => spanOf(length, dilations[axis] ?? 1));
  const spread = tf.engine().runKernel<tf.Tensor>(kernel, inputs, { ...attrs, filterShape });
  return dilations.reduce((gradient, dilation, axis) => {
    const taps = Array.from({ length: shape[axis] }, (_, tap) => tap * dilation);
    return tf.gather(gradient, taps, axis);
  }, spread);
};

/**
 * tfjs's convolution gradient kernels ignore dilations. A dilated filter equals a larger, ordinary filter with zeros
 * between its taps, so the replacement calls tfjs's kernel with that filter.
 */
function withDilation<R>(kernel: string, dilated: DilatedKernel, body: () => R): R {
  const config = tf.getKernel(kernel, tf.getBackend());
  const undilated = config.kernelFunc;
  const kernelFunc: tf.KernelFunc = (call) => {
    const { dilations, ...attrs } = call.attrs ?? {};
    if (!isDilated(dilations)) return undilated(call);
    const inputs = call.inputs as tf.NamedTensorMap;
    const byAxis = Array.isArray(dilations) ? dilations : Array(inputs.dy.rank - 2).fill(dilations);
    return tf.tidy(() => dilated(kernel, inputs, { ...attrs, dilations: 1 }, byAxis));
  };
  return withOverrides(config, { kernelFunc }, body);
}

/** For an embedding's gradient, tfjs's CPU kernel scans the whole batch once for each id in the table. */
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

export function withReplacedKernels<R>(body: () => R): R {
  const run = Object.values(GRADIENT_KERNELS).reduce(
    (inner, [ofInput, ofFilter]) =>
      () =>
        withDilation(ofInput, inputGradient, () => withDilation(ofFilter, filterGradient, inner)),
    body,
  );
  return withOverrides(tf.getKernel(tf.UnsortedSegmentSum, 'cpu'), { kernelFunc: segmentSum }, run);
}
