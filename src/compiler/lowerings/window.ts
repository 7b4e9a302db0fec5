import type { Window } from '../../plan/operators.ts';

/** The result of tfjs's `computeConv2DInfo` and similar functions. Depths are present only for three spatial axes. */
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
