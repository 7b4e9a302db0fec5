/** Convolutions and pooling see an image through views in which its windows overlap. No patches are gathered. */
import type { Window } from '../../../plan/operators.ts';
import type { Shape } from '../../../plan/plan.ts';
import type { KernelBuilder } from '../graph/builder.ts';
import { type Expr, integer } from '../graph/kernel.ts';
import { subview, type Tensor, type View, type ViewAxis } from '../graph/tensor.ts';

export type Margins = Pick<Window, 'before' | 'after'>;

export const areaOf = (image: Shape): number[] => image.slice(1, -1);

/** An image's view axes across windows (`places`) and within a window (`taps`). */
export function windowAxes(
  { size, strides, dilations }: Window,
  area: Shape,
): { places: ViewAxis[]; taps: ViewAxis[] } {
  return {
    places: area.map((length, axis) => ({ length, along: 1 + axis, step: strides[axis] })),
    taps: size.map((length, axis) => ({ length, along: 1 + axis, step: dilations[axis] })),
  };
}

function marginsOf({ before, after }: Margins): [number[], number[]] {
  return [
    [0, ...before, 0],
    [0, ...after.map((margin) => Math.max(margin, 0)), 0],
  ];
}

/** The image in memory, with its padding. The forward and the backward pass share it. */
export function padded(builder: KernelBuilder, image: Tensor, window: Margins, fill: Expr): View {
  const margins = marginsOf(window);
  return builder.cached(image, ['padded', margins, fill], () => builder.stored(builder.pad(image, ...margins, fill)));
}

/** An image's gradient. `write` fills in the padded image's gradient or, with `startsAtZero`, accumulates into it. */
export function unpadded(
  builder: KernelBuilder,
  shape: Shape,
  window: Margins,
  startsAtZero: boolean,
  write: (whole: View) => void,
): View {
  const [before, after] = marginsOf(window);
  const whole = builder.dense(shape.map((length, axis) => before[axis] + length + after[axis]));
  write(startsAtZero ? builder.store(whole, integer(0)) : whole);
  return subview(whole, before, shape);
}
