/**
 * Gradients of dilated convolutions, which tfjs rejects. They call the usual gradient kernels with a `dilations`
 * attribute. The compiler lowers those directly, and the tfjs engine patches its kernels to honour the attribute.
 */

import * as tf from '@tensorflow/tfjs';
import { type ConvolutionLayer, prototypeOfLayer } from './built-in-classes.ts';
import { withOverrides } from './override.ts';

/** For each kind of convolution, the kernels of the gradients of its input and of its filter. */
export const GRADIENT_KERNELS: Readonly<Record<string, readonly [input: string, filter: string]>> = {
  [tf.Conv2D]: [tf.Conv2DBackpropInput, tf.Conv2DBackpropFilter],
  [tf.Conv3D]: [tf.Conv3DBackpropInputV2, tf.Conv3DBackpropFilterV2],
  [tf.DepthwiseConv2dNative]: [tf.DepthwiseConv2dNativeBackpropInput, tf.DepthwiseConv2dNativeBackpropFilter],
};

export function isDilated(dilations: unknown): boolean {
  return [dilations ?? 1].flat().some((dilation) => dilation !== 1);
}

/** By kernel name. */
export const convolutionGradients: Readonly<Record<string, tf.GradFunc>> = Object.fromEntries(
  Object.entries(GRADIENT_KERNELS).map(([kernel, [ofInput, ofFilter]]) => {
    const undilated = tf.getGradient(kernel).gradFunc;
    const gradient: tf.GradFunc = (outputGradient, saved, attrs) => {
      if (!isDilated(attrs.dilations)) return undilated(outputGradient, saved, attrs);
      const [dy, x, filter] = [outputGradient as tf.Tensor, ...saved];
      return {
        x: () => tf.engine().runKernel(ofInput, { dy, filter }, { ...attrs, inputShape: x.shape }),
        filter: () => tf.engine().runKernel(ofFilter, { x, dy }, { ...attrs, filterShape: filter.shape }),
      };
    };
    return [kernel, gradient];
  }),
);

function convolveUnfused(layer: ConvolutionLayer, input: tf.Tensor, padding: 'valid' | 'same'): tf.Tensor {
  const isChannelsFirst = layer.dataFormat === 'channelsFirst';
  const image = (isChannelsFirst ? tf.transpose(input, [0, 2, 3, 1]) : input) as tf.Tensor4D;
  const [strides, dilations] = [layer.strides, layer.dilationRate] as [number, number][];
  const sums = tf.conv2d(image, layer.kernel.read() as tf.Tensor4D, strides, padding, 'NHWC', dilations);
  const biased = layer.bias ? tf.add(sums, layer.bias.read()) : sums;
  return layer.activation.apply(isChannelsFirst ? tf.transpose(biased, [0, 3, 1, 2]) : biased);
}

/** Runs `body` with dilated `conv2d` layers unfused, since the fused operation's gradient cannot be replaced. */
export function withDilatedLayersUnfused<R>(body: () => R): R {
  const conv2d = prototypeOfLayer<ConvolutionLayer>('Conv2D');
  const fused = conv2d.call;
  const call: typeof fused = function (this: ConvolutionLayer, inputs, kwargs) {
    const { padding } = this;
    if (!isDilated(this.dilationRate) || padding === 'causal') return fused.call(this, inputs, kwargs);
    return tf.tidy(() => convolveUnfused(this, [inputs].flat()[0], padding));
  };
  return withOverrides(conv2d, { call }, body);
}
