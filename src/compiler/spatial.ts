/**
 * Convolutions, pooling and their gradients stay whole, as nodes of their own domain, until the layout pass knows
 * which operators the target has. Their images have channels last, and their filters are [...window, inputs, outputs].
 *
 * | Operator | Inputs |
 * |---|---|
 * | `Convolve` | image, filter |
 * | `ConvolveInputGradient` | output gradient, filter |
 * | `ConvolveFilterGradient` | image, output gradient |
 * | `MaxPool`, `AveragePool` | image |
 * | `MaxPoolGradient` | output gradient, image, output |
 */
import type { Builder } from '../plan/builder.ts';
import type { Node, Shape, Value } from '../plan/plan.ts';

export const SPATIAL = 'shardfit';

export type SpatialOp =
  'Convolve' | 'ConvolveInputGradient' | 'ConvolveFilterGradient' | 'MaxPool' | 'MaxPoolGradient' | 'AveragePool';

/** The lists have one entry for each spatial axis. */
export type Window = {
  readonly size: readonly number[];
  readonly strides: readonly number[];
  readonly dilations: readonly number[];
  readonly before: readonly number[];
  /** The padding that the last window reaches into; negative when it ends before the image does. */
  readonly after: readonly number[];
  readonly groups: number;
};

export function windowOf(node: Node): Window {
  return node.attributes as Window;
}

export function emitSpatial(builder: Builder, op: SpatialOp, inputs: Value[], shape: Shape, window: Window): Value {
  return builder.emit(op, inputs, shape, { domain: SPATIAL, attributes: window });
}

/** What tfjs's `computeConv2DInfo` and its kin work out; the depths are present for three spatial axes. */
type Geometry = Partial<
  Record<`${'in' | 'out' | 'filter' | 'stride' | 'dilation'}${'Depth' | 'Height' | 'Width'}`, number>
> & {
  readonly padInfo: { readonly top: number; readonly left: number; readonly front?: number };
};

export function windowFrom(geometry: Geometry, groups = 1): Window {
  const { front, top, left } = geometry.padInfo;
  const axes = (['Depth', 'Height', 'Width'] as const).slice(geometry.inDepth === undefined ? 1 : 0);
  const [input, output, size, strides, dilations] = (['in', 'out', 'filter', 'stride', 'dilation'] as const).map(
    (field) => axes.map((axis) => geometry[`${field}${axis}`] as number),
  );
  const before = [front ?? 0, top, left].slice(-axes.length);
  const after = before.map(
    (pad, i) => (output[i] - 1) * strides[i] + (size[i] - 1) * dilations[i] + 1 - input[i] - pad,
  );
  return { size, strides, dilations, before, after, groups };
}

export function channelsFirst(builder: Builder, image: Value): Value {
  const axes = [...image.shape.keys()];
  return builder.transpose(image, [0, axes.length - 1, ...axes.slice(1, -1)]);
}

export function channelsLast(builder: Builder, image: Value): Value {
  return builder.transpose(image, [0, ...[...image.shape.keys()].slice(2), 1]);
}

export function channelsOf(image: Value): number {
  return image.shape[image.shape.length - 1];
}
