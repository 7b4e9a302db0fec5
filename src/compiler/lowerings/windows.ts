/** The geometry that convolutions and pooling share, for two or three spatial axes. */

import type * as tf from '@tensorflow/tfjs';
import type { Builder } from '../builder.ts';
import type { Attributes, Value } from '../plan.ts';

/** Each list has one entry for each spatial axis. */
export interface Window {
  readonly input: readonly number[];
  readonly output: readonly number[];
  readonly kernel: readonly number[];
  readonly strides: readonly number[];
  readonly dilations: readonly number[];
  readonly padBefore: readonly number[];
  readonly padAfter: readonly number[];
  /** Trailing positions of the input that no window reaches. */
  readonly unreached: readonly number[];
}

export function windowOf(info: tf.backend_util.Conv2DInfo | tf.backend_util.Conv3DInfo): Window {
  const deep = 'inDepth' in info ? info : undefined;
  const list = (depth: number | undefined, height: number, width: number): number[] =>
    depth === undefined ? [height, width] : [depth, height, width];
  const input = list(deep?.inDepth, info.inHeight, info.inWidth);
  const output = list(deep?.outDepth, info.outHeight, info.outWidth);
  const kernel = list(deep?.filterDepth, info.filterHeight, info.filterWidth);
  const strides = list(deep?.strideDepth, info.strideHeight, info.strideWidth);
  const dilations = list(deep?.dilationDepth, info.dilationHeight, info.dilationWidth);
  const padBefore = list(deep?.padInfo.front, info.padInfo.top, info.padInfo.left);
  const overhang = input.map(
    (length, i) => (output[i] - 1) * strides[i] + (kernel[i] - 1) * dilations[i] + 1 - padBefore[i] - length,
  );
  const padAfter = overhang.map((length) => Math.max(length, 0));
  const unreached = overhang.map((length) => Math.max(-length, 0));
  return { input, output, kernel, strides, dilations, padBefore, padAfter, unreached };
}

export function windowAttributes({ kernel, strides, padBefore, padAfter }: Window): Attributes {
  return { kernel_shape: kernel, strides, pads: [...padBefore, ...padAfter] };
}

export function channelsFirst(b: Builder, x: Value): Value {
  const axes = [...x.shape.keys()];
  return b.transpose(x, [0, axes.length - 1, ...axes.slice(1, -1)]);
}

export function channelsLast(b: Builder, x: Value): Value {
  return b.transpose(x, [0, ...[...x.shape.keys()].slice(2), 1]);
}

/** Spreads `dy` back over the input of a convolution with the filter `[out, in / group, ...kernel]`. Channels first. */
export function spreadBack(b: Builder, dy: Value, filter: Value, window: Window, group = 1): Value {
  const attributes = {
    ...windowAttributes(window),
    dilations: window.dilations,
    output_padding: window.unreached,
    group,
  };
  return b.emit('ConvTranspose', [dy, filter], [dy.shape[0], filter.shape[1] * group, ...window.input], { attributes });
}
