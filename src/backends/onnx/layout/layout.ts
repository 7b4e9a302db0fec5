/**
 * ONNX Runtime convolves images in other layouts than tfjs's channels-last. This pass expands the spatial nodes in a
 * given layout, and keeps images in it through the elementwise work and the per-channel sums between them.
 */

import { channelsOf } from '../../../plan/images.ts';
import { SPATIAL, type SpatialOp } from '../../../plan/operators.ts';
import { type AnyNode, isOneOf, type NodeOf, type Shape, sameShape, sizeOf, type Value } from '../../../plan/plan.ts';
import type { Pass, Rewriter } from '../../../plan/rewrite.ts';

export type SpatialNode = NodeOf<SpatialOp>;

export interface Images {
  readonly graph: Rewriter;
  /** The image in the layout, converted if it has to be. */
  hold(image: Value): Value;
  isHeld(image: Value): boolean;
}

export interface ImageLayout {
  enter(graph: Rewriter, image: Value): Value;
  leave(graph: Rewriter, held: Value, channels: number): Value;
  /** Each returns a held image, or a filter; or nothing, to leave the node to another layout. */
  readonly expand: Readonly<Record<SpatialOp, (images: Images, node: SpatialNode) => Value | undefined>>;
  /** Adds or multiplies by one number a channel. */
  perChannel(graph: Rewriter, op: 'Add' | 'Mul', held: Value, vector: Value): Value;
  /** Prepares a held image of one pixel to be an operand beside held images of this shape. */
  spread(graph: Rewriter, pixel: Value, shape: Shape): Value;
  /** The mean of each channel of each row, as [rows, channels]. */
  channelMeans(graph: Rewriter, held: Value, channels: number): Value;
}

/** These keep finite values finite, which a layout that pads its channels relies on. */
const ELEMENTWISE = new Set([
  ...['Add', 'Sub', 'Mul', 'Neg', 'Abs', 'Max', 'Min', 'Clip'],
  ...['Relu', 'LeakyRelu', 'Elu', 'Selu', 'Sigmoid', 'Step', 'Tanh', 'Softplus', 'Erf'],
]);

class LayoutChange implements Images {
  readonly graph: Rewriter;
  readonly #layout: ImageLayout;
  readonly #held = new Map<Value, Value>();
  #expanding = false;

  constructor(graph: Rewriter, layout: ImageLayout) {
    this.graph = graph;
    this.#layout = layout;
  }

  hold(image: Value): Value {
    return this.#held.get(image) ?? this.#layout.enter(this.graph, image);
  }

  isHeld(image: Value): boolean {
    return this.#held.has(image);
  }

  replace(node: AnyNode): Value | undefined {
    // What an expansion emits is in the layout already.
    if (this.#expanding) return undefined;
    this.#expanding = true;
    const replacement = this.#expand(node);
    this.#expanding = false;
    return replacement;
  }

  #expand(node: AnyNode): Value | undefined {
    if (isOneOf(node, SPATIAL)) {
      const result = this.#layout.expand[node.op](this, node);
      return result && node.op !== 'ConvolveFilterGradient' ? this.#release(result, node) : result;
    }
    if (!node.inputs.some((input) => this.isHeld(input))) return undefined;
    if (node.op === 'ReduceSum' || node.op === 'ReduceMean') return this.#reduceChannels(node);
    const held = ELEMENTWISE.has(node.op) ? (this.#elementwise(node) ?? this.#perChannel(node)) : undefined;
    return held && this.#release(held, node);
  }

  /** The conversion is dead, and goes, if every reader takes the held image instead. */
  #release(held: Value, { outputs: [output] }: AnyNode): Value {
    const image = this.#layout.leave(this.graph, held, channelsOf(output));
    this.#held.set(image, held);
    return image;
  }

  #elementwise(node: AnyNode): Value | undefined {
    const [{ shape }] = node.outputs;
    const pixel = shape.map((length, axis) => (axis === 0 || axis === shape.length - 1 ? length : 1));
    const operands = node.inputs;
    const leader = operands.find((operand) => this.isHeld(operand) && sameShape(operand.shape, shape));
    const fits = (operand: Value): boolean => [shape, pixel, []].some((known) => sameShape(operand.shape, known));
    if (!leader || !operands.every(fits)) return undefined;
    const heldShape = this.hold(leader).shape;
    const inputs = operands.map((operand) => {
      if (operand.shape.length === 0) return operand;
      const held = this.hold(operand);
      return sameShape(operand.shape, shape) ? held : this.#layout.spread(this.graph, held, heldShape);
    });
    return this.graph.repeat(node, inputs, heldShape);
  }

  #perChannel(node: AnyNode): Value | undefined {
    const { graph } = this;
    const operands = node.inputs;
    const commutes = node.op === 'Add' || node.op === 'Mul';
    const [image, other] = commutes && !this.isHeld(operands[0]) ? operands.toReversed() : operands;
    if (!(commutes || node.op === 'Sub') || !this.isHeld(image) || !sameShape(image.shape, node.outputs[0].shape))
      return undefined;
    const channels = channelsOf(image);
    if (sizeOf(other.shape) !== channels || channelsOf(other) !== channels) return undefined;
    const vector = graph.reshape(node.op === 'Sub' ? graph.map('Neg', other) : other, [channels]);
    return this.#layout.perChannel(graph, node.op === 'Mul' ? 'Mul' : 'Add', this.hold(image), vector);
  }

  #reduceChannels({
    op,
    inputs: [image],
    outputs: [output],
    attributes: { axes },
  }: NodeOf<'ReduceSum' | 'ReduceMean'>): Value | undefined {
    const { graph } = this;
    const area = [...image.shape.keys()].slice(1, -1);
    if (!sameShape(axes[0] === 0 ? axes.slice(1) : axes, area)) return undefined;
    const means = this.#layout.channelMeans(graph, this.hold(image), channelsOf(image));
    const reduced = graph.reduce(op, means, axes[0] === 0 ? [0] : []);
    const pixels = sizeOf(image.shape.slice(1, -1));
    return graph.reshape(op === 'ReduceSum' ? graph.map('Mul', reduced, pixels) : reduced, output.shape);
  }
}

export function inLayout(layout: ImageLayout): Pass {
  return () => {
    let change: LayoutChange | undefined;
    return (node, graph) => {
      change ??= new LayoutChange(graph, layout);
      return change.replace(node);
    };
  };
}
