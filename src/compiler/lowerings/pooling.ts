import * as tf from '@tensorflow/tfjs';
import { type Builder, constant, scalar } from '../builder.ts';
import { sizeOf, type Value } from '../plan.ts';
import type { Lowering, Lowerings } from './lowering.ts';
import { channelsFirst, channelsLast, spreadBack, type Window, windowAttributes, windowOf } from './windows.ts';

function poolingWindow({ shape }: Value, { filterSize, strides, pad, dimRoundingMode }: tf.MaxPoolAttrs): Window {
  const { computePool2DInfo, computePool3DInfo } = tf.backend_util;
  return windowOf(
    shape.length === 5
      ? computePool3DInfo(shape as never, filterSize as number, strides as number, 1, pad as 'same', dimRoundingMode)
      : computePool2DInfo(shape as never, filterSize, strides, 1, pad, dimRoundingMode),
  );
}

function forward(op: string): Lowering {
  return (b, { x }, attrs: tf.MaxPoolAttrs) => {
    const window = poolingWindow(x, attrs);
    const input = channelsFirst(b, b.cast(x, 'float32'));
    const shape = [...input.shape.slice(0, 2), ...window.output];
    return channelsLast(b, b.emit(op, [input], shape, { attributes: windowAttributes(window) }));
  };
}

const flatten = (b: Builder, x: Value): Value => b.reshape(x, [sizeOf(x.shape)]);

const maxGradient: Lowering = (b, { dy, input }, attrs: tf.MaxPoolAttrs) => {
  const x = channelsFirst(b, input);
  const errors = channelsFirst(b, dy);
  const winners: Value = { dtype: 'int64', shape: errors.shape };
  const attributes = windowAttributes(poolingWindow(input, attrs));
  b.emitMany('MaxPool', [x], [{ dtype: 'float32', shape: errors.shape }, winners], { attributes });
  const zeros = b.expand(scalar(0), [sizeOf(x.shape)]);
  const spread = b.emit('ScatterElements', [zeros, flatten(b, winners), flatten(b, errors)], zeros.shape, {
    attributes: { axis: 0, reduction: 'add' },
  });
  return channelsLast(b, b.reshape(spread, x.shape));
};

/** As in tfjs, the divisor is the whole window even where it overlaps the padding, which the forward pass leaves out. */
const averageGradient: Lowering = (b, { dy, input }, attrs: tf.MaxPoolAttrs) => {
  const window = poolingWindow(input, attrs);
  const errors = channelsFirst(b, dy);
  const [rows, channels] = errors.shape;
  const area = sizeOf(window.kernel);
  const filter = constant(Array(area).fill(1 / area), [1, 1, ...window.kernel]);
  const spread = spreadBack(b, b.reshape(errors, [rows * channels, 1, ...window.output]), filter, window);
  return channelsLast(b, b.reshape(spread, [rows, channels, ...window.input]));
};

export const pooling: Lowerings = {
  MaxPool: forward('MaxPool'),
  MaxPool3D: forward('MaxPool'),
  AvgPool: forward('AveragePool'),
  AvgPool3D: forward('AveragePool'),
  MaxPoolGrad: maxGradient,
  MaxPool3DGrad: maxGradient,
  AvgPoolGrad: averageGradient,
  AvgPool3DGrad: averageGradient,
};
