/** Direct convolutions with channels last, as products whose depth goes through a window. */
import type { Window } from '../../../plan/operators.ts';
import type { Shape } from '../../../plan/plan.ts';
import { elementCount } from '../../../plan/shapes.ts';
import type { KernelBuilder } from '../graph/builder.ts';
import { apply, integer } from '../graph/kernel.ts';
import { equal, ONE, sizeOf } from '../graph/size.ts';
import { type Axis, axesOf, repeated, restride, type Tensor, type View } from '../graph/tensor.ts';
import { accumulateInto, contract } from './contraction.ts';
import type { Lowerings } from './lowering.ts';
import { areaOf, padded, unpadded, windowAxes } from './windows.ts';

/** Up to this much more arithmetic, a padded gradient that is gathered beats one that is added up in memory. */
const MOST_WASTE = 1.3;

function convolve(builder: KernelBuilder, image: View, filter: View, window: Window, area: Shape): Tensor {
  const { places, taps } = windowAxes(window, area);
  const [rows, channels] = [axesOf(image)[0], axesOf(image)[image.shape.length - 1]];
  const [depth, outputs] = [axesOf(filter).slice(0, -1), axesOf(filter).slice(-1)];
  return contract(builder, {
    left: restride(image, [rows, ...places, ...repeated(...outputs), ...taps, channels]),
    right: restride(filter, [...repeated(rows, ...places), ...outputs, ...depth]),
    rank: image.shape.length,
  });
}

/** A convolution of the padded gradient with the filter turned around. Undefined where that would be wasteful. */
function gatheredGradient(
  builder: KernelBuilder,
  gradient: Tensor,
  filter: View,
  window: Window,
  shape: Shape,
): Tensor | undefined {
  const [area, from] = [areaOf(shape), areaOf(gradient.shape)];
  const reach = window.size.map((size, axis) => (size - 1) * window.dilations[axis]);
  const before = reach.map((length, axis) => length - window.before[axis]);
  const after = area.map((length, axis) => length + window.before[axis] - from[axis]);
  const isDense =
    window.strides.every((stride) => stride === 1) && [...before, ...after].every((margin) => margin >= 0);
  if (!isDense || elementCount(area) > MOST_WASTE * elementCount(from)) return undefined;
  const axes = axesOf(filter);
  const turned = restride(
    filter,
    [...axes.slice(0, -2).map((axis) => ({ ...axis, step: -1 })), ...axes.slice(-2).reverse()],
    window.size.map((size) => sizeOf(size - 1)),
  );
  return convolve(builder, padded(builder, gradient, { before, after }, integer(0)), turned, window, area);
}

/** The last axis of the window and the channels as one axis, where they lie side by side in the image. */
function lineOf(image: View, window: Window, taps: readonly Axis[]): { outer: Axis[]; line: Axis } {
  const last = image.shape.length - 1;
  const { strides } = image.expr.access;
  const isLine =
    window.dilations.at(-1) === 1 && equal(strides[last - 1], sizeOf(image.shape[last])) && equal(strides[last], ONE);
  const length = image.shape[last] * (isLine ? taps[taps.length - 1].length : 1);
  return { outer: taps.slice(0, isLine ? -1 : undefined), line: { length, along: last } };
}

/** Each place's gradient is spread over its window, a line of the window at a time. */
function scatteredGradient(builder: KernelBuilder, gradient: View, filter: Tensor, window: Window, shape: Shape): View {
  return unpadded(builder, shape, window, true, (whole) => {
    const { places, taps } = windowAxes(window, areaOf(gradient.shape));
    const { outer, line } = lineOf(whole, window, taps);
    const [rows, ...area] = axesOf(gradient);
    const outputs = area.pop() as Axis;
    const lines = builder.stored(
      builder.reshape(filter, [...outer.map(({ length }) => length), line.length, outputs.length]),
    );
    const [lineTaps, lineAxes] = [axesOf(lines).slice(0, -2), axesOf(lines).slice(-2)];
    // A tile goes down the first axis, where its windows lie far apart, so that no addition waits for another.
    const target = restride(whole, [rows, ...outer, ...places.toReversed(), line]);
    accumulateInto(builder, target, {
      left: restride(gradient, [rows, ...repeated(...outer), ...area.toReversed(), ...repeated(line), outputs]),
      right: restride(lines, [...repeated(rows), ...lineTaps, ...repeated(...area.toReversed()), ...lineAxes]),
      rank: target.shape.length,
    });
  });
}

function filterGradient(builder: KernelBuilder, image: View, gradient: View, window: Window): Tensor {
  const { places, taps } = windowAxes(window, areaOf(gradient.shape));
  const { outer, line } = lineOf(image, window, taps);
  const [depth, outputs] = [axesOf(gradient).slice(0, -1), axesOf(gradient).slice(-1)];
  return contract(builder, {
    left: restride(image, [...outer, line, ...repeated(...outputs), depth[0], ...places]),
    right: restride(gradient, [...repeated(...outer, line), ...outputs, ...depth]),
    rank: outer.length + 2,
  });
}

/** For groups, which are too narrow for tiles: views over [rows, ...places, ...taps, groups, inputs, outputs]. */
function groupViews(window: Window, outputShape: Shape, filterShape: Shape) {
  const { places, taps } = windowAxes(window, areaOf(outputShape));
  const last = outputShape.length - 1;
  const rows = { length: outputShape[0], along: 0 };
  const [groups, inputs, outputs] = [window.groups, filterShape[last - 1], filterShape[last] / window.groups];
  const split = (each: number): Axis => ({ length: groups, along: last, step: each });
  const plain = (axes: readonly Axis[], first: number): Axis[] =>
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

export const convolutionLowerings: Lowerings<'Convolve' | 'ConvolveInputGradient' | 'ConvolveFilterGradient'> = {
  Convolve({ builder, operands, attributes: window, shape }) {
    const [image, filter] = [padded(builder, operands[0], window, integer(0)), builder.stored(operands[1])];
    if (window.groups === 1) return convolve(builder, image, filter, window, areaOf(shape));
    const views = groupViews(window, shape, filter.shape);
    const terms = views.times(views.image(image), views.filter(filter));
    return builder.reshape(builder.reduce('add', terms, [...views.tapAxes, views.inputAxis]), shape);
  },
  ConvolveInputGradient({ builder, operands: [gradient, weights], attributes: window, shape }) {
    const filter = builder.stored(weights);
    if (window.groups === 1) {
      const gathered = gatheredGradient(builder, gradient, filter, window, shape);
      return gathered ?? scatteredGradient(builder, builder.withFixedStrides(gradient), filter, window, shape);
    }
    const views = groupViews(window, gradient.shape, filter.shape);
    const terms = views.times(views.output(builder.stored(gradient)), views.filter(filter));
    return unpadded(builder, shape, window, true, (whole) =>
      builder.store(views.image(whole), terms.expr, { accumulate: 'add' }),
    );
  },
  ConvolveFilterGradient({ builder, operands, attributes: window, shape }) {
    const [image, gradient] = [padded(builder, operands[0], window, integer(0)), builder.stored(operands[1])];
    if (window.groups === 1) return builder.reshape(filterGradient(builder, image, gradient, window), shape);
    const views = groupViews(window, gradient.shape, shape);
    const sums = builder.reduce('add', views.times(views.image(image), views.output(gradient)), views.placeAxes);
    const axes = axesOf(sums).slice(views.placeAxes.length);
    const [groups, inputs, outputs] = axes.splice(-3);
    return builder.reshape(restride(sums, [...axes, inputs, groups, outputs]), shape);
  },
};
