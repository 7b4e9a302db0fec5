/** Channels-last convolutions: Winograd where it is faster, otherwise direct. Grouped ones use plain loops. */
import type { Window } from '../../../plan/operators.ts';
import type { Shape } from '../../../plan/plan.ts';
import type { KernelBuilder } from '../graph/builder.ts';
import { apply, integer } from '../graph/kernel.ts';
import { repeated, restride, type Tensor, type View, type ViewAxis, viewAxesOf } from '../graph/tensor.ts';
import { accumulateInto, contract } from './contraction.ts';
import { batchedFilterGradient, batchedForward, batchedInputGradient, isBatchedProduct } from './depthwise.ts';
import type { OpLowerings } from './lowering.ts';
import {
  filterGradientProduct,
  flipped,
  forwardProduct,
  gatheringMargins,
  scatteringProduct,
} from './window-products.ts';
import { areaOf, padded, unpadded, windowAxes } from './windows.ts';
import { Winograd } from './winograd.ts';

function inputGradient(builder: KernelBuilder, gradient: Tensor, filter: View, window: Window, shape: Shape): Tensor {
  const margins = gatheringMargins(window, areaOf(shape), areaOf(gradient.shape));
  if (margins) {
    const image = padded(builder, gradient, margins, integer(0));
    return contract(builder, forwardProduct(image, flipped(filter), window, areaOf(shape)));
  }
  const stored = builder.withFixedStrides(gradient);
  return unpadded(builder, shape, window, true, (whole) => {
    const product = scatteringProduct(whole, stored, (lines) => builder.stored(builder.reshape(filter, lines)), window);
    accumulateInto(builder, product.target, product);
  });
}

/** For groups, which are too narrow for tiles: views over [rows, ...places, ...taps, groups, inputs, outputs]. */
function groupViews(window: Window, outputShape: Shape, filterShape: Shape) {
  const { places, taps } = windowAxes(window, areaOf(outputShape));
  const last = outputShape.length - 1;
  const rows = { length: outputShape[0], along: 0 };
  const [groups, inputs, outputs] = [window.groups, filterShape[last - 1], filterShape[last] / window.groups];
  const split = (each: number): ViewAxis => ({ length: groups, along: last, step: each });
  const plain = (axes: readonly ViewAxis[], first: number): ViewAxis[] =>
    axes.map(({ length }, axis) => ({ length, along: first + axis }));
  const [input, output] = [inputs, outputs].map((length) => ({ length, along: last }));
  const shape = [rows, ...places, ...taps, split(1), input, output].map(({ length }) => length);
  return {
    image: <Kind extends Tensor>(x: Kind): Kind =>
      restride(x, [rows, ...places, ...taps, split(inputs), input, ...repeated(output)]),
    output: (y: Tensor): Tensor =>
      restride(y, [rows, ...plain(places, 1), ...repeated(...taps), split(outputs), ...repeated(input), output]),
    filter: (w: Tensor): Tensor =>
      restride(w, [
        ...repeated(rows, ...places),
        ...plain(taps, 0),
        split(outputs),
        { length: inputs, along: last - 1 },
        output,
      ]),
    times: (a: Tensor, b: Tensor): Tensor => ({ shape, expr: apply('mul', a.expr, b.expr) }),
    placeAxes: [...Array(last).keys()],
    tapAxes: taps.map((_, axis) => last + axis),
    inputAxis: shape.length - 2,
  };
}

export const convolutionLowerings: OpLowerings<'Convolve' | 'ConvolveInputGradient' | 'ConvolveFilterGradient'> = {
  Convolve({ builder, operands, attributes: window, shape }) {
    const winograd = Winograd.of(builder, window, operands[0].shape, shape);
    if (winograd) return winograd.convolve(operands[0], operands[1]);
    const [image, filter] = [padded(builder, operands[0], window, integer(0)), builder.stored(operands[1])];
    if (window.groups === 1) return contract(builder, forwardProduct(image, filter, window, areaOf(shape)));
    if (isBatchedProduct(window, image.shape, filter.shape)) return batchedForward(builder, image, filter, shape);
    const views = groupViews(window, shape, filter.shape);
    const terms = views.times(views.image(image), views.filter(filter));
    return builder.reshape(builder.reduce('add', terms, [...views.tapAxes, views.inputAxis]), shape);
  },
  ConvolveInputGradient({ builder, operands: [gradient, weights], attributes: window, shape }) {
    const winograd = Winograd.of(builder, window, shape, gradient.shape);
    if (winograd) return winograd.inputGradient(gradient, weights, shape);
    const filter = builder.stored(weights);
    if (window.groups === 1) return inputGradient(builder, gradient, filter, window, shape);
    if (isBatchedProduct(window, shape, filter.shape)) return batchedInputGradient(builder, gradient, filter, shape);
    const views = groupViews(window, gradient.shape, filter.shape);
    const terms = views.times(views.output(builder.stored(gradient)), views.filter(filter));
    return unpadded(builder, shape, window, true, (whole) =>
      builder.store(views.image(whole), terms.expr, { accumulate: 'add' }),
    );
  },
  ConvolveFilterGradient({ builder, operands, attributes: window, shape }) {
    const winograd = Winograd.of(builder, window, operands[0].shape, operands[1].shape);
    if (winograd) return winograd.filterGradient(operands[0], operands[1], shape);
    const [image, gradient] = [padded(builder, operands[0], window, integer(0)), builder.stored(operands[1])];
    if (window.groups === 1)
      return builder.reshape(contract(builder, filterGradientProduct(image, gradient, window)), shape);
    if (isBatchedProduct(window, image.shape, shape)) return batchedFilterGradient(builder, image, gradient, shape);
    const views = groupViews(window, gradient.shape, shape);
    const sums = builder.reduce('add', views.times(views.image(image), views.output(gradient)), views.placeAxes);
    const axes = viewAxesOf(sums).slice(views.placeAxes.length);
    const [groups, inputs, outputs] = axes.splice(-3);
    return builder.reshape(restride(sums, [...axes, inputs, groups, outputs]), shape);
  },
};
