/**
 * ONNX Runtime convolves images in layouts other than tfjs's channels-last. This pass expands the spatial nodes in a
 * given layout, and keeps images in it through the elementwise work and the per-channel sums between them.
 */

import { channelsOf } from '../../../plan/images.ts';
import { SPATIAL, type SpatialOp } from '../../../plan/operators.ts';
import { type AnyNode, isOneOf, type NodeOf, type Shape, sameShape, sizeOf, type Value } from '../../../plan/plan.ts';
import type { Pass, Rewriter } from '../../../plan/rewrite.ts';

export type SpatialNode = NodeOf<SpatialOp>;

export interface Images {
  readonly graph: Rewriter;
  /** The image in this layout, converted unless it already is. */
  convert(image: Value): Value;
  isConverted(image: Value): boolean;
}

export interface ImageLayout {
  enter(graph: Rewriter, image: Value): Value;
  leave(graph: Rewriter, converted: Value, channels: number): Value;
  /** Each returns a converted image or a filter, or undefined to leave the node to another layout. */
  readonly expand: Readonly<Record<SpatialOp, (images: Images, node: SpatialNode) => Value | undefined>>;
  /** Adds or multiplies by a vector with one number for each channel. */
  perChannel(graph: Rewriter, op: 'Add' | 'Mul', converted: Value, vector: Value): Value;
  /** Makes a converted one-pixel image usable as an operand with converted images of this shape. */
  spread(graph: Rewriter, pixel: Value, shape: Shape): Value;
  /** The mean of each channel of each row, as [rows, channels]. */
  channelMeans(graph: Rewriter, converted: Value, channels: number): Value;
}

/** These keep finite values finite, which a layout that pads its channels relies on. */
const ELEMENTWISE = new Set([
  ...['Add', 'Sub', 'Mul', 'Neg', 'Abs', 'Max', 'Min', 'Clip'],
  ...['Relu', 'LeakyRelu', 'Elu', 'Selu', 'Sigmoid', 'Step', 'Tanh', 'Softplus', 'Erf'],
]);

class LayoutChange implements Images {
  readonly graph: Rewriter;
  readonly #layout: ImageLayout;
  readonly #converted = new Map<Value, Value>();
  #expanding = false;

  constructor(graph: Rewriter, layout: ImageLayout) {
    this.graph = graph;
    this.#layout = layout;
  }

  convert(image: Value): Value {
    return this.#converted.get(image) ?? this.#layout.enter(this.graph, image);
  }

  isConverted(image: Value): boolean {
    return this.#converted.has(image);
  }

  replace(node: AnyNode): Value | undefined {
    // The nodes that an expansion emits are already in the layout.
    if (this.#expanding) return undefined;
    this.#expanding = true;
    const replacement = this.#expand(node);
    this.#expanding = false;
    return replacement;
  }

  #expand(node: AnyNode): Value | undefined {
    if (isOneOf(node, SPATIAL)) {
      const result = this.#layout.expand[node.op](this, node);
      return result && node.op !== 'ConvolveFilterGradient' ? this.#convertBack(result, node) : result;
    }
    if (!node.inputs.some((input) => this.isConverted(input))) return undefined;
    if (node.op === 'ReduceSum' || node.op === 'ReduceMean') return this.#reduceChannels(node);
    const converted = ELEMENTWISE.has(node.op) ? (this.#elementwise(node) ?? this.#perChannel(node)) : undefined;
    return converted && this.#convertBack(converted, node);
  }

  /** The conversion back is dead code, and is removed, if every reader uses the converted image instead. */
  #convertBack(converted: Value, { outputs: [output] }: AnyNode): Value {
    const image = this.#layout.leave(this.graph, converted, channelsOf(output));
    this.#converted.set(image, converted);
    return image;
  }

  #elementwise(node: AnyNode): Value | undefined {
    const [{ shape }] = node.outputs;
    const pixel = shape.map((length, axis) => (axis === 0 || axis === shape.length - 1 ? length : 1));
    const operands = node.inputs;
    const leader = operands.find((operand) => this.isConverted(operand) && sameShape(operand.shape, shape));
    const fits = (operand: Value): boolean => [shape, pixel, []].some((known) => sameShape(operand.shape, known));
    if (!leader || !operands.every(fits)) return undefined;
    const convertedShape = this.convert(leader).shape;
    const inputs = operands.map((operand) => {
      if (operand.shape.length === 0) return operand;
      const converted = this.convert(operand);
      return sameShape(operand.shape, shape) ? converted : this.#layout.spread(this.graph, converted, convertedShape);
    });
    return this.graph.repeat(node, inputs, convertedShape);
  }

  #perChannel(node: AnyNode): Value | undefined {
    const { graph } = this;
    const operands = node.inputs;
    const commutes = node.op === 'Add' || node.op === 'Mul';
    const [image, other] = commutes && !this.isConverted(operands[0]) ? operands.toReversed() : operands;
    if (!(commutes || node.op === 'Sub') || !this.isConverted(image) || !sameShape(image.shape, node.outputs[0].shape))
      return undefined;
    const channels = channelsOf(image);
    if (sizeOf(other.shape) !== channels || channelsOf(other) !== channels) return undefined;
    const vector = graph.reshape(node.op === 'Sub' ? graph.map('Neg', other) : other, [channels]);
    return this.#layout.perChannel(graph, node.op === 'Mul' ? 'Mul' : 'Add', this.convert(image), vector);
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
    const means = this.#layout.channelMeans(graph, this.convert(image), channelsOf(image));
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
