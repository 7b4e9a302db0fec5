import {
  backend_util,
  type Conv2DAttrs,
  type Conv2DBackpropFilterAttrs,
  type Conv2DBackpropInputAttrs,
  type Conv3DAttrs,
  type Conv3DBackpropFilterV2Attrs,
  type Conv3DBackpropInputV2Attrs,
  type DepthwiseConv2dNativeAttrs,
  type DepthwiseConv2dNativeBackpropFilterAttrs,
  type DepthwiseConv2dNativeBackpropInputAttrs,
  type FusedConv2DAttrs,
} from '@tensorflow/tfjs';
import type { Builder } from '../../plan/builder.ts';
import { channelsFirst, channelsLast, channelsOf } from '../../plan/images.ts';
import type { Window } from '../../plan/operators.ts';
import type { Shape, Value } from '../../plan/plan.ts';
import { activate } from './elementwise.ts';
import type { Lowering, Lowerings } from './lowering.ts';
import { windowFrom } from './window.ts';

type Rank4 = [number, number, number, number];
type Rank5 = [number, number, number, number, number];

interface Settings {
  readonly strides: number | number[];
  readonly pad: Conv2DAttrs['pad'];
  readonly dilations?: number | number[];
  readonly dimRoundingMode?: Conv2DAttrs['dimRoundingMode'];
  readonly dataFormat?: string;
}

/** `image` has channels last. A depthwise filter's shape ends in [channels, multiplier]: one group per channel. */
function measure(
  image: Shape,
  filter: Shape,
  settings: Settings,
  depthwise: boolean,
): { window: Window; output: Shape } {
  const { strides, dilations = 1, pad, dimRoundingMode } = settings as Conv2DAttrs;
  const geometry =
    image.length === 5
      ? backend_util.computeConv3DInfo(
          image as Rank5,
          filter as Rank5,
          strides as number,
          dilations as number,
          pad as 'same',
        )
      : backend_util.computeConv2DInfo(
          image as Rank4,
          filter as Rank4,
          strides,
          dilations ?? 1,
          channelsLastPad(settings),
          dimRoundingMode,
          depthwise,
        );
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
  return (
    builder,
    { x, filter, bias, preluActivationWeights },
    attrs: Conv2DAttrs | Conv3DAttrs | DepthwiseConv2dNativeAttrs | FusedConv2DAttrs,
  ) => {
    const image = imageIn(builder, x, attrs);
    const { window, output } = measure(image.shape, filter.shape, attrs, depthwise);
    const weights = builder.reshape(filter, grouped(filter.shape, window));
    let y = imageOut(builder, builder.emit('Convolve', [image, weights], output, window), attrs);
    const perChannel = (value: Value): Value =>
      attrs.dataFormat === 'NCHW' && value?.shape.length === 1
        ? builder.reshape(value, [channelsOf(value), 1, 1])
        : value;
    if (bias) y = builder.map('Add', y, perChannel(bias));
    return 'activation' in attrs ? activate(builder, y, attrs, perChannel(preluActivationWeights)) : y;
  };
}

function inputGradient(depthwise: boolean): Lowering {
  return (
    builder,
    { dy, filter },
    attrs: Conv2DBackpropInputAttrs | Conv3DBackpropInputV2Attrs | DepthwiseConv2dNativeBackpropInputAttrs,
  ) => {
    const [rows, channels, ...area] = attrs.inputShape;
    const shape = (attrs as Settings).dataFormat === 'NCHW' ? [rows, ...area, channels] : attrs.inputShape;
    const { window } = measure(shape, filter.shape, attrs, depthwise);
    const inputs = [imageIn(builder, dy, attrs), builder.reshape(filter, grouped(filter.shape, window))];
    return imageOut(builder, builder.emit('ConvolveInputGradient', inputs, shape, window), attrs);
  };
}

function filterGradient(depthwise: boolean): Lowering {
  return (
    builder,
    { x, dy },
    attrs: Conv2DBackpropFilterAttrs | Conv3DBackpropFilterV2Attrs | DepthwiseConv2dNativeBackpropFilterAttrs,
  ) => {
    const inputs = [x, dy].map((image) => imageIn(builder, image, attrs));
    const { window } = measure(inputs[0].shape, attrs.filterShape, attrs, depthwise);
    const gradient = builder.emit('ConvolveFilterGradient', inputs, grouped(attrs.filterShape, window), window);
    return builder.reshape(gradient, attrs.filterShape);
  };
}

export const convolution: Lowerings = {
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
};
