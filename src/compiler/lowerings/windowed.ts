/** Convolutions and pooling: the kernels that slide a window over an image. */
import * as tf from '@tensorflow/tfjs';
import { type Builder, constant } from '../../plan/builder.ts';
import { channelsFirst, channelsLast, channelsOf } from '../../plan/images.ts';
import type { Window } from '../../plan/operators.ts';
import { type Shape, sizeOf, type Value } from '../../plan/plan.ts';
import { activate, type FusedAttrs } from './elementwise.ts';
import type { Lowering, Lowerings } from './lowering.ts';

type WindowAndShape = { window: Window; output: Shape };
type Rank4 = [number, number, number, number];
type Rank5 = [number, number, number, number, number];

/** The attributes that all of tfjs's convolution kernels share. */
interface Settings {
  readonly strides: number | number[];
  readonly pad: tf.Conv2DAttrs['pad'];
  readonly dilations?: number | number[];
  readonly dimRoundingMode?: tf.Conv2DAttrs['dimRoundingMode'];
  readonly dataFormat?: string;
}

/** The result of tfjs's `computeConv2DInfo` and similar functions. Depths are present only for three spatial axes. */
type Geometry = Partial<
  Record<`${'in' | 'out' | 'filter' | 'stride' | 'dilation'}${'Depth' | 'Height' | 'Width'}`, number>
> & {
  readonly padInfo: { readonly top: number; readonly left: number; readonly front?: number };
};

function windowFrom(geometry: Geometry, groups = 1): Window {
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

/** `image` has channels last. A depthwise filter's shape ends in [channels, multiplier]: one group per channel. */
function convolutionWindow(image: Shape, filter: Shape, settings: Settings, depthwise: boolean): WindowAndShape {
  const { strides, dilations = 1, dimRoundingMode } = settings as tf.Conv2DAttrs;
  const { computeConv2DInfo, computeConv3DInfo } = tf.backend_util;
  const pad = channelsLastPad(settings);
  const geometry =
    image.length === 5
      ? computeConv3DInfo(image as Rank5, filter as Rank5, strides as number, dilations as number, pad as 'same')
      : computeConv2DInfo(image as Rank4, filter as Rank4, strides, dilations ?? 1, pad, dimRoundingMode, depthwise);
  return { window: windowFrom(geometry, depthwise ? image[3] : 1), output: geometry.outShape };
}

/** Explicit padding lists every axis, in the order of the data format. */
function channelsLastPad({ pad, dataFormat }: Settings): Settings['pad'] {
  return Array.isArray(pad) && dataFormat === 'NCHW' ? [pad[0], pad[2], pad[3], pad[1]] : pad;
}

function imageIn(builder: Builder, image: Value, { dataFormat }: Settings): Value {
  return dataFormat === 'NCHW' ? channelsLast(builder, image) : image;
}

function imageOut(builder: Builder, image: Value, { dataFormat }: Settings): Value {
  return dataFormat === 'NCHW' ? channelsFirst(builder, image) : image;
}

function grouped(filter: Shape, { groups }: Window): Shape {
  const [inputs, outputs] = filter.slice(-2);
  return [...filter.slice(0, -2), inputs / groups, outputs * groups];
}

function forward(depthwise: boolean): Lowering {
  return (builder, { x, filter, bias, preluActivationWeights }, attrs: Settings & FusedAttrs) => {
    const image = imageIn(builder, x, attrs);
    const { window, output } = convolutionWindow(image.shape, filter.shape, attrs, depthwise);
    const weights = builder.reshape(filter, grouped(filter.shape, window));
    let y = imageOut(builder, builder.emit('Convolve', [image, weights], output, window), attrs);
    const perChannel = (value: Value): Value =>
      attrs.dataFormat === 'NCHW' && value?.shape.length === 1
        ? builder.reshape(value, [channelsOf(value), 1, 1])
        : value;
    if (bias) y = builder.map('Add', y, perChannel(bias));
    return activate(builder, y, attrs, perChannel(preluActivationWeights));
  };
}

function inputGradient(depthwise: boolean): Lowering {
  return (builder, { dy, filter }, attrs: Settings & { inputShape: Shape }) => {
    const [rows, channels, ...area] = attrs.inputShape;
    const shape = attrs.dataFormat === 'NCHW' ? [rows, ...area, channels] : attrs.inputShape;
    const { window } = convolutionWindow(shape, filter.shape, attrs, depthwise);
    const inputs = [imageIn(builder, dy, attrs), builder.reshape(filter, grouped(filter.shape, window))];
    return imageOut(builder, builder.emit('ConvolveInputGradient', inputs, shape, window), attrs);
  };
}

function filterGradient(depthwise: boolean): Lowering {
  return (builder, { x, dy }, attrs: Settings & { filterShape: Shape }) => {
    const inputs = [x, dy].map((image) => imageIn(builder, image, attrs));
    const { window } = convolutionWindow(inputs[0].shape, attrs.filterShape, attrs, depthwise);
    const gradient = builder.emit('ConvolveFilterGradient', inputs, grouped(attrs.filterShape, window), window);
    return builder.reshape(gradient, attrs.filterShape);
  };
}

function poolingWindow({ shape }: Value, attrs: tf.AvgPoolAttrs): WindowAndShape {
  const { filterSize, strides, pad, dimRoundingMode: rounding } = attrs;
  const { computePool2DInfo, computePool3DInfo } = tf.backend_util;
  const geometry =
    shape.length === 5
      ? computePool3DInfo(shape as Rank5, filterSize as number, strides as number, 1, pad as 'same', rounding)
      : computePool2DInfo(shape as Rank4, filterSize, strides, 1, pad, rounding);
  return { window: windowFrom(geometry), output: geometry.outShape };
}

function pool(op: 'MaxPool' | 'AveragePool'): Lowering {
  return (builder, { x }, attrs: tf.AvgPoolAttrs) => {
    const { window, output } = poolingWindow(x, attrs);
    return builder.emit(op, [x], output, window);
  };
}

const maxPoolGradient: Lowering = (builder, { dy, input, output }, attrs: tf.AvgPoolAttrs) =>
  builder.emit('MaxPoolGradient', [dy, input, output], input.shape, poolingWindow(input, attrs).window);

/** As in tfjs, the gradient is divided over the whole window, although the forward average excludes padding. */
const averagePoolGradient: Lowering = (builder, { dy, input }, attrs: tf.AvgPoolAttrs) => {
  const { window } = poolingWindow(input, attrs);
  const groups = channelsOf(input);
  const area = sizeOf(window.size);
  const shares = constant(new Float32Array(area * groups).fill(1 / area), [...window.size, 1, groups]);
  return builder.emit('ConvolveInputGradient', [dy, shares], input.shape, { ...window, groups });
};

export const windowed: Lowerings = {
  Conv2D: forward(false),
  FusedConv2D: forward(false),
  Conv3D: forward(false),
  DepthwiseConv2dNative: forward(true),
  FusedDepthwiseConv2D: forward(true),
  Conv2DBackpropInput: inputGradient(false),
  Conv3DBackpropInputV2: inputGradient(false),
  DepthwiseConv2dNativeBackpropInput: inputGradient(true),
  Conv2DBackpropFilter: filterGradient(false),
  Conv3DBackpropFilterV2: filterGradient(false),
  DepthwiseConv2dNativeBackpropFilter: filterGradient(true),
  MaxPool: pool('MaxPool'),
  MaxPool3D: pool('MaxPool'),
  AvgPool: pool('AveragePool'),
  AvgPool3D: pool('AveragePool'),
  MaxPoolGrad: maxPoolGradient,
  MaxPool3DGrad: maxPoolGradient,
  AvgPoolGrad: averagePoolGradient,
  AvgPool3DGrad: averagePoolGradient,
};
