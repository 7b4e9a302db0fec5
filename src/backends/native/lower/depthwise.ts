/** A depthwise convolution whose one window is the whole image is a matrix product for each channel. */
import type { Window } from '../../../plan/operators.ts';
import { type Shape, sameShape } from '../../../plan/plan.ts';
import { elementCount } from '../../../plan/shapes.ts';
import type { KernelBuilder } from '../graph/builder.ts';
import { type Tensor, transposed, type View } from '../graph/tensor.ts';
import { multiply } from './products.ts';
import { areaOf } from './windows.ts';

const MIN_CHANNELS_FOR_LOOPS = 16;

/** With one output for each channel, plain loops do as well if the channels fill a vector. */
export function isBatchedProduct(window: Window, image: Shape, filter: Shape): boolean {
  const isPlain =
    [...window.before, ...window.after].every((margin) => margin === 0) && window.dilations.every((step) => step === 1);
  const [inputs, outputs] = filter.slice(-2);
  const gains = outputs > window.groups || (outputs < MIN_CHANNELS_FOR_LOOPS && elementCount(window.size) > outputs);
  return isPlain && sameShape(window.size, areaOf(image)) && inputs === 1 && gains;
}

function matricesOf(builder: KernelBuilder, image: Shape) {
  const [rows, taps, channels] = [image[0], elementCount(areaOf(image)), image[image.length - 1]];
  const as = (tensor: Tensor, shape: Shape, perm: readonly number[]): View =>
    transposed(builder.stored(builder.reshape(tensor, shape)), perm);
  const outputsOf = ({ shape }: Tensor): number => shape[shape.length - 1] / channels;
  return {
    /** [channels, rows, taps] */
    image: (x: Tensor) => as(x, [rows, taps, channels], [2, 0, 1]),
    /** [channels, taps, outputs] */
    filter: (w: Tensor) => as(w, [taps, channels, outputsOf(w)], [1, 0, 2]),
    /** [channels, rows, outputs] */
    result: (y: Tensor) => as(y, [rows, channels, outputsOf(y)], [1, 0, 2]),
  };
}

const transposeEach = (matrices: View): View => transposed(matrices, [0, 2, 1]);

function product(builder: KernelBuilder, a: View, b: View, perm: readonly number[], shape: Shape): Tensor {
  return builder.reshape(transposed(multiply(builder, a, b, [a.shape[0], a.shape[1], b.shape[2]]), perm), shape);
}

export function batchedForward(builder: KernelBuilder, image: Tensor, filter: Tensor, shape: Shape): Tensor {
  const as = matricesOf(builder, image.shape);
  return product(builder, as.image(image), as.filter(filter), [1, 0, 2], shape);
}

export function batchedInputGradient(builder: KernelBuilder, gradient: Tensor, filter: Tensor, shape: Shape): Tensor {
  const as = matricesOf(builder, shape);
  return product(builder, as.result(gradient), transposeEach(as.filter(filter)), [1, 2, 0], shape);
}

export function batchedFilterGradient(builder: KernelBuilder, image: Tensor, gradient: Tensor, shape: Shape): Tensor {
  const as = matricesOf(builder, image.shape);
  const [taps, outputs] = [as.image(image), as.result(gradient)];
  // Vectorise along the longer of the two axes.
  return taps.shape[2] > outputs.shape[2]
    ? product(builder, transposeEach(outputs), taps, [2, 0, 1], shape)
    : product(builder, transposeEach(taps), outputs, [1, 0, 2], shape);
}
