/**
 * ONNX Runtime's fastest convolutions use the NCHWc layout, which groups channels in packs as wide as a vector
 * register. The data is [rows, channels / pack, height, width, pack], under the declared shape [rows, channels, height,
 * width]. The last pack is padded with finite values, which every filter multiplies by zero.
 */

import { channelsOf } from '../../../plan/images.ts';
import { type BackendAttributes, type Shape, sizeOf, type Value } from '../../../plan/plan.ts';
import type { Rewriter } from '../../../plan/rewrite.ts';
import { withMargins } from './margins.ts';

export const NCHWC_PREFIX = 'nchwc.';

export class ChannelPacks {
  readonly graph: Rewriter;
  readonly size: number;

  constructor(graph: Rewriter, size: number) {
    this.graph = graph;
    this.size = size;
  }

  roundUp(channels: number): number {
    return Math.ceil(channels / this.size) * this.size;
  }

  /** The declared shape of a channels-last image in NCHWc. */
  shapeOf({ shape: [rows, height, width, channels] }: Value): Shape {
    return [rows, this.roundUp(channels), height, width];
  }

  emit(op: string, inputs: readonly Value[], shape: Shape, attributes: BackendAttributes = {}): Value {
    return this.graph.emit(`${NCHWC_PREFIX}${op}`, inputs, shape, attributes);
  }

  /** Pads the last axis to whole packs. */
  fill(value: Value): Value {
    return withMargins(this.graph, value, [0], [this.roundUp(channelsOf(value)) - channelsOf(value)]);
  }

  fromChannelsLast(image: Value): Value {
    // The operator pads the last pack itself, but only from a multiple of four.
    const input = channelsOf(image) % 4 === 0 ? image : this.fill(image);
    return this.emit('ReorderInput', [input], this.shapeOf(image), { channels_last: 1 });
  }

  toChannelsLast(converted: Value, channels: number): Value {
    const [rows, , height, width] = converted.shape;
    return this.emit('ReorderOutput', [converted], [rows, height, width, channels], { channels, channels_last: 1 });
  }

  toChannelsFirst(converted: Value, channels: number): Value {
    return this.emit('ReorderOutput', [converted], converted.shape.with(1, channels), { channels });
  }

  withMargins(converted: Value, [top, left]: readonly number[], [bottom, right]: readonly number[]): Value {
    const { graph, size } = this;
    const [rows, channels, height, width] = converted.shape;
    const lines = graph.reshape(converted, [rows, channels / size, height, width * size]);
    const changed = withMargins(graph, lines, [top, left * size], [bottom, right * size]);
    return graph.reshape(changed, [rows, channels, top + height + bottom, left + width + right]);
  }

  /**
   * Lays out a [height, width, inputs, outputs] filter for images with `lanes` adjacent channels: a pack's size, or 1
   * for planar images and for depthwise filters.
   */
  filter(filter: Value, lanes: number): Value {
    const { graph } = this;
    const [height, width, inputs, outputs] = filter.shape;
    const groups = Math.ceil(inputs / lanes);
    const whole = withMargins(graph, filter, [0, 0], [groups * lanes - inputs, 0]);
    const byInput = graph.transpose(graph.reshape(whole, [height * width, groups, lanes * outputs]), [1, 0, 2]);
    const packed = this.fromChannelsLast(graph.reshape(byInput, [1, sizeOf(whole.shape) / outputs, 1, outputs]));
    return graph.reshape(packed, [this.roundUp(outputs), groups * lanes, height, width]);
  }
}
