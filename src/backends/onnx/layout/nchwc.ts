import { constant } from '../../../plan/builder.ts';
import { sameShape, sizeOf, type Value } from '../../../plan/plan.ts';
import { Blocks } from './channel-packs.ts';
import type { ImageLayout, Images, SpatialNode } from './layout.ts';
import { negated, withMargins } from './margins.ts';
import { convolve, filterGradient, inputGradient } from './nchwc-convolution.ts';
import { poolAttributes } from './planar.ts';

/** Far below any difference between activations, yet a normal number: subnormal arithmetic is slow. */
const TIE_BREAK = 2 ** -120;

const LARGEST_EXACT_FLOAT = 2 ** 24;

type Expansion = (blocks: Blocks, images: Images, node: SpatialNode) => Value | undefined;

const pool: Expansion = (blocks, images, node) =>
  blocks.emit(node.op, [images.hold(node.inputs[0])], blocks.shapeOf(node.outputs[0]), poolAttributes(node.attributes));

/**
 * For windows that do not overlap. Each element's distance from its window's maximum is lowered by a trace of its
 * place in the plane. What then remains highest in a window is the place of its first maximum, which is the one that
 * gets the gradient in tfjs.
 */
const maxPoolGradient: Expansion = (blocks, images, node) => {
  const { graph } = blocks;
  const window = node.attributes;
  const { size, strides, before, after } = window;
  if (!sameShape(size, strides) || [...before, ...after].some((pad) => pad > 0)) return undefined;
  const plane = sizeOf(size) * sizeOf(node.inputs[0].shape.slice(1, 3)) * blocks.size;
  if (plane > LARGEST_EXACT_FLOAT) return undefined;
  const [gradient, whole, maxima] = node.inputs.map((operand) => images.hold(operand));
  const image = blocks.withMargins(whole, before, after);
  const planes = sizeOf(image.shape) / plane;

  const spread = blocks.emit('Upsample', [maxima], image.shape, { scales: [1, 1, ...size] });
  const distances = graph.reshape(graph.map('Sub', image, spread), [planes, plane]);
  const traces = constant(
    new Float32Array(plane).map((_, place) => place * TIE_BREAK),
    [plane],
  );
  const scores = graph.reshape(graph.map('Sub', distances, traces), image.shape);
  const best = graph.reshape(blocks.emit('MaxPool', [scores], maxima.shape, poolAttributes(window)), [
    planes,
    plane / sizeOf(size),
  ]);
  // MaxUnpool writes wherever it is told to, so a place must be in range even if the image holds NaN or infinity.
  const numbers = graph.emit('onnx.ThresholdedRelu', [graph.map('Mul', best, -1 / TIE_BREAK)], best.shape, {
    alpha: 0,
  });
  const places = graph.map('Min', numbers, plane - 1);
  const unpooled = graph.emit('int64.MaxUnpool', [gradient, places], image.shape, { kernel_shape: size, strides });
  return blocks.withMargins(unpooled, before, negated(after));
};

/** A depthwise convolution of one tap: broadcasting runs of only a block is several times slower. */
function perChannel(blocks: Blocks, op: 'Add' | 'Mul', held: Value, vector: Value): Value {
  const group = held.shape[1];
  const shape = [group, 1, 1, 1];
  const filled = blocks.fill(vector);
  const weights =
    op === 'Mul' ? [blocks.graph.reshape(filled, shape)] : [constant(Array(group).fill(1), shape), filled];
  return blocks.emit('Conv', [held, ...weights], held.shape, { group });
}

function channelMeans(blocks: Blocks, held: Value, channels: number): Value {
  const [rows, filled] = held.shape;
  const means = blocks.emit('GlobalAveragePool', [held], [rows, filled, 1, 1]);
  return withMargins(blocks.graph, blocks.graph.reshape(means, [rows, filled]), [0], [channels - filled]);
}

/** Images of two spatial axes, with channels in blocks of `size`. */
export function blocked(size: number): ImageLayout {
  const flat =
    (expansion: Expansion) =>
    (images: Images, node: SpatialNode): Value | undefined =>
      node.attributes.size.length === 2 ? expansion(new Blocks(images.graph, size), images, node) : undefined;
  return {
    enter: (graph, image) => new Blocks(graph, size).fromChannelsLast(image),
    leave: (graph, held, channels) => new Blocks(graph, size).toChannelsLast(held, channels),
    expand: {
      Convolve: flat(convolve),
      ConvolveInputGradient: flat(inputGradient),
      ConvolveFilterGradient: flat(filterGradient),
      MaxPool: flat(pool),
      AveragePool: flat(pool),
      MaxPoolGradient: flat(maxPoolGradient),
    },
    perChannel: (graph, ...operands) => perChannel(new Blocks(graph, size), ...operands),
    spread: (graph, pixel, shape) =>
      new Blocks(graph, size).emit('Upsample', [pixel], shape, { scales: [1, 1, ...shape.slice(2)] }),
    channelMeans: (graph, ...operands) => channelMeans(new Blocks(graph, size), ...operands),
  };
}
