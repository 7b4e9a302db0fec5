/** Twins of dilated and causal convolutions, made of what tfjs can differentiate by itself. */

import * as tf from '@tensorflow/tfjs';

/** Puts zeros between the taps along the leading axes, by a product with a matrix of zeros and ones for each. */
export function zeroStuffed(filter: tf.Tensor, dilations: number[]) {
  return dilations.reduce((taps, dilation, axis) => {
    const count = taps.shape[axis];
    const span = (count - 1) * dilation + 1;
    const places = tf.oneHot(tf.range(0, span, dilation, 'int32'), span, 1, 0, 'float32');
    const swap = [...taps.shape.keys()].with(axis, taps.rank - 1).with(-1, axis);
    const lines = taps.transpose(swap);
    return lines.reshape([-1, count]).matMul(places).reshape(lines.shape.with(-1, span)).transpose(swap);
  }, filter);
}

/** Makes the layer an undilated one that reads a zero-stuffed kernel, and pads for itself where it was causal. */
export function undilated(layer) {
  const { call, dilationRate, padding } = layer;
  const field = layer.getClassName() === 'SeparableConv2D' ? 'depthwiseKernel' : 'kernel';
  layer.call = (inputs, kwargs) => {
    const kernel = zeroStuffed(layer[field].read(), dilationRate);
    const [x] = [inputs].flat();
    const twin = Object.create(layer, {
      [field]: { value: { read: () => kernel } },
      dilationRate: { value: dilationRate.map(() => 1) },
      padding: { value: padding === 'causal' ? 'valid' : padding },
    });
    const past = () => tf.zeros(x.shape.with(1, kernel.shape[0] - 1));
    return call.call(twin, padding === 'causal' ? tf.concat([past(), x], 1) : x, kwargs);
  };
  return layer;
}

/** A temporal convolutional network: residual blocks of causal convolutions whose dilation doubles. */
export function temporalNetwork(adapt = (layer) => layer) {
  const inputs = tf.input({ shape: [9, 3] });
  const features = [1, 2, 4].reduce((x, dilationRate) => {
    const options = { filters: 3, kernelSize: 3, dilationRate, padding: 'causal', activation: 'tanh' } as const;
    return tf.layers.add().apply([x, adapt(tf.layers.conv1d(options)).apply(x)]);
  }, inputs);
  return tf.model({ inputs, outputs: tf.layers.dense({ units: 2 }).apply(tf.layers.flatten().apply(features)) });
}
