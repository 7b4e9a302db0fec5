import { type AvgPoolAttrs, backend_util } from '@tensorflow/tfjs';
import { constant } from '../../plan/builder.ts';
import { channelsOf } from '../../plan/images.ts';
import type { Window } from '../../plan/operators.ts';
import { type Shape, sizeOf, type Value } from '../../plan/plan.ts';
import type { Lowering, Lowerings } from './lowering.ts';
import { windowFrom } from './window.ts';

function measure({ shape }: Value, attrs: AvgPoolAttrs): { window: Window; output: Shape } {
  const { filterSize, strides, pad, dimRoundingMode } = attrs;
  const geometry =
    shape.length === 5
      ? backend_util.computePool3DInfo(
          shape as [number, number, number, number, number],
          filterSize as number,
          strides as number,
          1,
          pad as 'same',
          dimRoundingMode,
        )
      : backend_util.computePool2DInfo(
          shape as [number, number, number, number],
          filterSize,
          strides,
          1,
          pad,
          dimRoundingMode,
        );
  return { window: windowFrom(geometry), output: geometry.outShape };
}

function pool(op: 'MaxPool' | 'AveragePool'): Lowering {
  return (builder, { x }, attrs: AvgPoolAttrs) => {
    const { window, output } = measure(x, attrs);
    return builder.emit(op, [x], output, window);
  };
}

const maxPoolGradient: Lowering = (builder, { dy, input, output }, attrs: AvgPoolAttrs) =>
  builder.emit('MaxPoolGradient', [dy, input, output], input.shape, measure(input, attrs).window);

/** As in tfjs, the gradient is divided over the whole window, although the forward average excludes padding. */
const averagePoolGradient: Lowering = (builder, { dy, input }, attrs: AvgPoolAttrs) => {
  const { window } = measure(input, attrs);
  const groups = channelsOf(input);
  const area = sizeOf(window.size);
  const shares = constant(new Float32Array(area * groups).fill(1 / area), [...window.size, 1, groups]);
  return builder.emit('ConvolveInputGradient', [dy, shares], input.shape, { ...window, groups });
};

export const pooling: Lowerings = {
  MaxPool: pool('MaxPool'),
  MaxPool3D: pool('MaxPool'),
  AvgPool: pool('AveragePool'),
  AvgPool3D: pool('AveragePool'),
  MaxPoolGrad: maxPoolGradient,
  MaxPool3DGrad: maxPoolGradient,
  AvgPoolGrad: averagePoolGradient,
  AvgPool3DGrad: averagePoolGradient,
};
