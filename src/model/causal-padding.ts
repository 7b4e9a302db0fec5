/**
 * tfjs accepts `conv1d({ padding: 'causal' })`, gives it the output length of 'valid', and throws when it runs. A
 * model's shapes are fixed while the user builds it, so this patch is installed permanently, on import. It affects no
 * layer that could run without it. shardfit's main entry point loads no tfjs, so a user who builds such a model imports
 * this file as `shardfit/causal-padding`. shardfit imports it itself before loading a model.
 */

import * as tf from '@tensorflow/tfjs';
import { type ConvolutionLayer, prototypeOfLayer } from './built-in-classes.ts';
import { withOverrides } from './override.ts';

const conv1d = prototypeOfLayer<ConvolutionLayer>('Conv1D');
const { call, computeOutputShape } = conv1d;

conv1d.computeOutputShape = function (this: ConvolutionLayer, inputShape): tf.Shape {
  const compute = (): tf.Shape => computeOutputShape.call(this, inputShape);
  return this.padding === 'causal' ? withOverrides(this, { padding: 'same' }, compute) : compute();
};

conv1d.call = function (this: ConvolutionLayer, inputs, kwargs): tf.Tensor {
  if (this.padding !== 'causal') return call.call(this, inputs, kwargs);
  const timeAxis = this.dataFormat === 'channelsFirst' ? 2 : 1;
  const reach = (this.kernelSize[0] - 1) * this.dilationRate[0];
  const margins = [0, 1, 2].map((axis): [number, number] => [axis === timeAxis ? reach : 0, 0]);
  return tf.tidy(() => {
    const padded = [inputs].flat().map((x) => tf.pad(x, margins));
    return withOverrides(this, { padding: 'valid' }, () => call.call(this, padded, kwargs));
  });
};

/** Rejects a causal layer that was added to its model before this module loaded, and so has the wrong length. */
export function checkCausalLength(layer: tf.layers.Layer): void {
  if (Reflect.get(layer, 'padding') !== 'causal') return;
  for (const { inputTensors, outputTensors } of layer.inboundNodes) {
    if (String(layer.computeOutputShape(inputTensors[0].shape)) === String(outputTensors[0].shape)) continue;
    throw new TypeError(
      `Layer "${layer.name}" has causal padding, for which TensorFlow.js by itself computes the wrong output length. ` +
        "Add import 'shardfit/causal-padding' before you build or load the model.",
    );
  }
}
