/**
 * ONNX Runtime's fastest convolutions take images whose channels come in blocks as wide as a vector register:
 * [rows, channels / block, height, width, block], under the shape [rows, channels, height, width]. The last block is
 * filled up with finite values, which meet zeros in every filter.
 */

import { channelsOf } from '../../../plan/images.ts';
import { type BackendAttributes, type Shape, sizeOf, type Value } from '../../../plan/plan.ts';
import type { Rewriter } from '../../../plan/rewrite.ts';
import { withMargins } from './margins.ts';

export const BLOCKED_PREFIX = 'blocked.';

export class Blocks {
  readonly graph: Rewriter;
  readonly size: number;

  constructor(graph: Rewriter, size: number) {
    this.graph = graph;
    this.size = size;
  }

  roundUp(channels: number): number {
    return Math.ceil(channels / this.size) * this.size;
  }

  /** The shape of a channels-last image once it is in blocks. */
  shapeOf({ shape: [rows, height, width, channels] }: Value): Shape {
    return [rows, this.roundUp(channels), height, width];
  }

  emit(op: string, inputs: readonly Value[], shape: Shape, attributes: BackendAttributes = {}): Value {
    return this.graph.emit(`${BLOCKED_PREFIX}${op}`, inputs, shape, attributes);
  }

  /** Pads the last axis to whole blocks. */
  fill(value: Value): Value {
    return withMargins(this.graph, value, [0], [this.roundUp(channelsOf(value)) - channelsOf(value)]);
  }

  fromChannelsLast(image: Value): Value {
    // The operator fills the last block itself, but only from a multiple of four.
    const input = channelsOf(image) % 4 === 0 ? image : this.fill(image);
    return this.emit('ReorderInput', [input], this.shapeOf(image), { channels_last: 1 });
  }

  toChannelsLast(held: Value, channels: number): Value {
    const [rows, , height, width] = held.shape;
    return this.emit('ReorderOutput', [held], [rows, height, width, channels], { channels, channels_last: 1 });
  }

  toChannelsFirst(held: Value, channels: number): Value {
    return this.emit('ReorderOutput', [held], held.shape.with(1, channels), { channels });
  }

  withMargins(held: Value, [top, left]: readonly number[], [bottom, right]: readonly number[]): Value {
    const { graph, size } = this;
    const [rows, channels, height, width] = held.shape;
    const lines = graph.reshape(held, [rows, channels / size, height, width * size]);
    const changed = withMargins(graph, lines, [top, left * size], [bottom, right * size]);
    return graph.reshape(changed, [rows, channels, top + height + bottom, left + width + right]);
  }

  /**
   * Lays out a [height, width, inputs, outputs] filter for images that have `lanes` channels side by side: a block,
   * or 1 for planar images and for depthwise filters.
   */
  filter(filter: Value, lanes: number): Value {
    const { graph } = this;
    const [height, width, inputs, outputs] = filter.shape;
    const groups = Math.ceil(inputs / lanes);
    const whole = withMargins(graph, filter, [0, 0], [groups * lanes - inputs, 0]);
    const byInput = graph.transpose(graph.reshape(whole, [height * width, groups, lanes * outputs]), [1, 0, 2]);
    const blocked = this.fromChannelsLast(graph.reshape(byInput, [1, sizeOf(whole.shape) / outputs, 1, outputs]));
    return graph.reshape(blocked, [this.roundUp(outputs), groups * lanes, height, width]);
  }
}
