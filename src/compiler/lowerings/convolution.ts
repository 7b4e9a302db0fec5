import * as tf from '@tensorflow/tfjs';
import type { Builder } from '../builder.ts';
import type { Shape, Value } from '../plan.ts';
import { activate, type FusedAttrs } from './elementwise.ts';
import type { Lowering, Lowerings } from './lowering.ts';
import { channelsFirst, channelsLast, spreadBack, type Window, windowAttributes, windowOf } from './windows.ts';

type Attrs = Partial<tf.Conv2DAttrs> & Pick<tf.Conv2DAttrs, 'strides' | 'pad'> & FusedAttrs;
type Four = [number, number, number, number];
type Five = [number, number, number, number, number];

function convolutionWindow(input: Shape, filter: Shape, attrs: Attrs, depthwise: boolean): Window {
  const { strides, pad, dimRoundingMode } = attrs;
  const dilations = attrs.dilations ?? 1;
  if (input.length === 5) {
    const [steps, gaps] = [strides as number, dilations as number];
    return windowOf(tf.backend_util.computeConv3DInfo(input as Five, filter as Five, steps, gaps, pad as 'same'));
  }
  const format = attrs.dataFormat === 'NCHW' ? 'channelsFirst' : 'channelsLast';
  return windowOf(
    tf.backend_util.computeConv2DInfo(
      input as Four,
      filter as Four,
      strides,
      dilations,
      pad,
      dimRoundingMode,
      depthwise,
      format,
    ),
  );
}

const enter = (b: Builder, x: Value, attrs: Attrs): Value => (attrs.dataFormat === 'NCHW' ? x : channelsFirst(b, x));
const leave = (b: Builder, x: Value, attrs: Attrs): Value => (attrs.dataFormat === 'NCHW' ? x : channelsLast(b, x));

/** From tfjs's `[...kernel, in, out]`, or `[...kernel, in, multiplier]`, to ONNX's `[out, in / group, ...kernel]`. */
function onnxFilter(b: Builder, filter: Value, depthwise: boolean): Value {
  const kernel = filter.shape.slice(0, -2);
  const [inputs, outputs] = filter.shape.slice(-2);
  const grouped = depthwise ? b.reshape(filter, [...kernel, 1, inputs * outputs]) : filter;
  return b.transpose(grouped, [kernel.length + 1, kernel.length, ...kernel.keys()]);
}

function forward(depthwise: boolean): Lowering {
  return (b, { x, filter, bias, preluActivationWeights }, attrs: Attrs) => {
    const window = convolutionWindow(x.shape, filter.shape, attrs, depthwise);
    const input = enter(b, b.cast(x, 'float32'), attrs);
    const weights = onnxFilter(b, filter, depthwise);
    const [channels] = weights.shape;
    const attributes = {
      ...windowAttributes(window),
      dilations: window.dilations,
      group: depthwise ? input.shape[1] : 1,
    };
    const fusesBias = bias?.shape.length === 1 && bias.shape[0] === channels;
    const operands = fusesBias ? [input, weights, bias] : [input, weights];
    const result = leave(b, b.emit('Conv', operands, [x.shape[0], channels, ...window.output], { attributes }), attrs);
    const slopes =
      attrs.dataFormat === 'NCHW' && preluActivationWeights?.shape.length === 1
        ? b.reshape(preluActivationWeights, [preluActivationWeights.shape[0], 1, 1])
        : preluActivationWeights;
    return activate(b, bias && !fusesBias ? b.map('Add', result, bias) : result, attrs, slopes);
  };
}

function inputGradient(depthwise: boolean): Lowering {
  return (b, { dy, filter }, attrs: Attrs & { inputShape: Shape }) => {
    const window = convolutionWindow(attrs.inputShape, filter.shape, attrs, depthwise);
    const group = depthwise ? filter.shape[2] : 1;
    return leave(b, spreadBack(b, enter(b, dy, attrs), onnxFilter(b, filter, depthwise), window, group), attrs);
  };
}

/** A convolution of the input with `dy`, in which rows act as channels, and strides and dilations change places. */
function filterGradient(depthwise: boolean): Lowering {
  return (b, { x, dy }, attrs: Attrs & { filterShape: Shape }) => {
    const window = convolutionWindow(x.shape, attrs.filterShape, attrs, depthwise);
    const spatial = window.kernel.map((_, i) => i + 2);
    const [input, errors] = [x, dy].map((value) => b.transpose(enter(b, value, attrs), [1, 0, ...spatial]));
    const [channels, rows] = input.shape;
    const images = depthwise ? b.reshape(input, [1, channels * rows, ...window.input]) : input;
    const attributes = {
      ...windowAttributes({ ...window, kernel: window.output, strides: window.dilations }),
      dilations: window.strides,
      group: depthwise ? channels : 1,
    };
    const leading = [images.shape[0], errors.shape[0]];
    const reach = window.kernel.map((length, i) => length + Math.floor(window.unreached[i] / window.dilations[i]));
    const full = b.emit('Conv', [images, errors], [...leading, ...reach], { attributes });
    const wanted = [...leading, ...window.kernel];
    const cropped = window.unreached.some(Boolean) ? b.slice(full, Array(wanted.length).fill(0), wanted) : full;
    return b.reshape(b.transpose(cropped, [...spatial, 0, 1]), attrs.filterShape);
  };
}

export const convolution: Lowerings = {
  Conv2D: forward(false),
  FusedConv2D: forward(false),
  Conv2DBackpropInput: inputGradient(false),
  Conv2DBackpropFilter: filterGradient(false),
  Conv3D: forward(false),
  Conv3DBackpropInputV2: inputGradient(false),
  Conv3DBackpropFilterV2: filterGradient(false),
  DepthwiseConv2dNative: forward(true),
  FusedDepthwiseConv2D: forward(true),
  DepthwiseConv2dNativeBackpropInput: inputGradient(true),
  DepthwiseConv2dNativeBackpropFilter: filterGradient(true),
};
