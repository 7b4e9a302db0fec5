import type { Window } from '../../../plan/operators.ts';
import type { Shape } from '../../../plan/plan.ts';
import { apply, type Expr, float, integer } from '../graph/kernel.ts';
import { rowMajor, ZERO } from '../graph/size.ts';
import { broadcast, restride, type Tensor, viewAxesOf } from '../graph/tensor.ts';
import type { OpLowerings } from './lowering.ts';
import { areaOf, padded, unpadded, windowAxes } from './windows.ts';

/** The image as [rows, ...places, ...taps, channels], for a result of this shape. */
function inWindows<Kind extends Tensor>(image: Kind, window: Window, pooled: Shape): Kind {
  const { places, taps } = windowAxes(window, areaOf(pooled));
  const axes = viewAxesOf(image);
  return restride(image, [axes[0], ...places, ...taps, ...axes.slice(-1)]);
}

const tapAxesOf = ({ size }: Window): number[] => size.map((_, axis) => 1 + size.length + axis);

/** For each output position, the number of pixels in its window that are not padding. */
function pixelCounts({ size, strides, before }: Window, image: Shape, pooled: Shape): Int32Array {
  const counts = areaOf(pooled).reduce(
    (outer, length, axis) =>
      outer.flatMap((count) =>
        Array.from({ length }, (_, place) => {
          const start = place * strides[axis] - before[axis];
          return count * (Math.min(start + size[axis], image[1 + axis]) - Math.max(start, 0));
        }),
      ),
    [1],
  );
  return new Int32Array(Float32Array.from(counts).buffer);
}

export const poolingLowerings: OpLowerings<'MaxPool' | 'AveragePool' | 'MaxPoolGradient'> = {
  MaxPool({ builder, operands: [image], attributes: window, shape }) {
    const windows = inWindows(padded(builder, image, window, float(-Infinity)), window, shape);
    return builder.reshape(builder.reduce('max', windows, tapAxesOf(window)), shape);
  },
  AveragePool({ builder, operands: [image], attributes: window, shape }) {
    const windows = inWindows(padded(builder, image, window, integer(0)), window, shape);
    const sums = builder.reshape(builder.reduce('add', windows, tapAxesOf(window)), shape);
    const counts = builder.literal(pixelCounts(window, image.shape, shape), [...areaOf(shape), 1]);
    return builder.map('div', shape, sums, counts);
  },
  MaxPoolGradient({ builder, operands: [gradient, image, maxima], attributes: window, shape }) {
    const { size, strides, after } = window;
    const windows = inWindows(padded(builder, image, window, float(-Infinity)), window, gradient.shape);
    const overTaps = (pooled: Tensor): Expr => {
      const axes = viewAxesOf(pooled);
      return restride(builder.reusable(pooled), axes.toSpliced(-1, 0, ...size.map((length) => ({ length })))).expr;
    };
    const tapStrides = [...gradient.shape.slice(0, -1).map(() => ZERO), ...rowMajor(size), ZERO];
    const tap: Expr = { op: 'load', access: { offset: ZERO, strides: tapStrides } };
    const candidates = apply('select', apply('equal', windows.expr, overTaps(maxima)), tap, integer(2 ** 31 - 1));
    const first = builder.reduce('minInt', { shape: windows.shape, expr: candidates }, tapAxesOf(window));
    const routed = apply('and', apply('equalInt', tap, broadcast(first, windows.shape).expr), overTaps(gradient));
    const tiles = size.every((length, axis) => length === strides[axis] && after[axis] >= 0);
    return unpadded(builder, shape, window, !tiles, (whole) =>
      builder.store(inWindows(whole, window, gradient.shape), routed, tiles ? {} : { accumulate: 'add' }),
    );
  },
};
