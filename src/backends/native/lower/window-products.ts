/** A convolution and its gradients, with channels last, as the operands of products whose depth spans a window. */
import type { Window } from '../../../plan/operators.ts';
import type { Shape } from '../../../plan/plan.ts';
import { elementCount } from '../../../plan/shapes.ts';
import { equal, ONE, sizeFrom } from '../graph/size.ts';
import { repeated, restride, type View, type ViewAxis, viewAxesOf } from '../graph/tensor.ts';
import type { Operands } from './contraction.ts';
import { areaOf, type Margins, windowAxes } from './windows.ts';

/** Gathering from a padded gradient beats scatter-adding in memory, up to this factor of extra arithmetic. */
const MAX_WASTE = 1.3;

/** `image` is already padded, and `area` is the result's spatial shape. */
export function forwardProduct(image: View, filter: View, window: Window, area: Shape): Operands {
  const { places, taps } = windowAxes(window, area);
  const [rows, channels] = [viewAxesOf(image)[0], viewAxesOf(image)[image.shape.length - 1]];
  const [depth, outputs] = [viewAxesOf(filter).slice(0, -1), viewAxesOf(filter).slice(-1)];
  return {
    left: restride(image, [rows, ...places, ...repeated(...outputs), ...taps, channels]),
    right: restride(filter, [...repeated(rows, ...places), ...outputs, ...depth]),
    rank: image.shape.length,
  };
}

/**
 * The image's gradient is the result's gradient, padded by these margins, convolved with the flipped filter. Undefined
 * where that would be wasteful.
 */
export function gatheringMargins(window: Window, area: Shape, resultArea: Shape): Margins | undefined {
  const before = window.size.map((size, axis) => (size - 1) * window.dilations[axis] - window.before[axis]);
  const after = area.map((length, axis) => length + window.before[axis] - resultArea[axis]);
  const isDense =
    window.strides.every((stride) => stride === 1) && [...before, ...after].every((margin) => margin >= 0);
  return isDense && elementCount(area) <= MAX_WASTE * elementCount(resultArea) ? { before, after } : undefined;
}

export function flipped(filter: View): View {
  const [taps, channels] = [viewAxesOf(filter).slice(0, -2), viewAxesOf(filter).slice(-2)];
  return restride(
    filter,
    [...taps.map((axis) => ({ ...axis, step: -1 })), ...channels.reverse()],
    taps.map(({ length }) => sizeFrom(length - 1)),
  );
}

/** Merges the window's last axis with the channels, if they are contiguous in the image. */
function lineOf(image: View, window: Window, taps: readonly ViewAxis[]): { outer: ViewAxis[]; line: ViewAxis } {
  const last = image.shape.length - 1;
  const { strides } = image.expr.access;
  const isLine =
    window.dilations.at(-1) === 1 && equal(strides[last - 1], sizeFrom(image.shape[last])) && equal(strides[last], ONE);
  const length = image.shape[last] * (isLine ? taps[taps.length - 1].length : 1);
  return { outer: taps.slice(0, isLine ? -1 : undefined), line: { length, along: last } };
}

/**
 * Scatters each output position's gradient over its window in `whole`, the padded image's gradient, one line of the
 * window at a time. `filterAs` reshapes the filter.
 */
export function scatteringProduct(
  whole: View,
  gradient: View,
  filterAs: (shape: Shape) => View,
  window: Window,
): Operands & { target: View } {
  const { places, taps } = windowAxes(window, areaOf(gradient.shape));
  const { outer, line } = lineOf(whole, window, taps);
  const [rows, ...area] = viewAxesOf(gradient);
  const outputs = area.pop() as ViewAxis;
  const lines = filterAs([...outer.map(({ length }) => length), line.length, outputs.length]);
  const [lineTaps, lineAxes] = [viewAxesOf(lines).slice(0, -2), viewAxesOf(lines).slice(-2)];
  // A tile runs along the first spatial axis, where its windows are far apart, so that no addition waits for another.
  const target = restride(whole, [rows, ...outer, ...places.toReversed(), line]);
  return {
    target,
    left: restride(gradient, [rows, ...repeated(...outer), ...area.toReversed(), ...repeated(line), outputs]),
    right: restride(lines, [...repeated(rows), ...lineTaps, ...repeated(...area.toReversed()), ...lineAxes]),
    rank: target.shape.length,
  };
}

/** The result has the filter's elements in order, but not its shape. */
export function filterGradientProduct(image: View, gradient: View, window: Window): Operands {
  const { places, taps } = windowAxes(window, areaOf(gradient.shape));
  const { outer, line } = lineOf(image, window, taps);
  const [depth, outputs] = [viewAxesOf(gradient).slice(0, -1), viewAxesOf(gradient).slice(-1)];
  return {
    left: restride(image, [...outer, line, ...repeated(...outputs), depth[0], ...places]),
    right: restride(gradient, [...repeated(...outer, line), ...outputs, ...depth]),
    rank: outer.length + 2,
  };
}
