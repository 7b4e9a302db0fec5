/** A plan's images have channels last. */

import type { Builder } from './builder.ts';
import type { BackendNode, Value } from './plan.ts';

export function channelsFirst(builder: Builder<BackendNode>, image: Value): Value {
  const axes = [...image.shape.keys()];
  return builder.transpose(image, [0, axes.length - 1, ...axes.slice(1, -1)]);
}

export function channelsLast(builder: Builder<BackendNode>, image: Value): Value {
  return builder.transpose(image, [0, ...[...image.shape.keys()].slice(2), 1]);
}

export function channelsOf(image: Value): number {
  return image.shape[image.shape.length - 1];
}
