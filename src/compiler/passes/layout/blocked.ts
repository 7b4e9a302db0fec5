import { constant } from '../../builder.ts';
import { type Node, sameShape, sizeOf, type Value } from '../../plan.ts';
import { windowOf } from '../../spatial.ts';
import { operandsOf } from '../rewrite.ts';
import { convolve, filterGradient, inputGradient } from './blocked-convolution.ts';
import { Blocks } from './blocks.ts';
import type { Images, Layout } from './layout.ts';
import { negated, withMargins } from './margins.ts';
import { poolAttributes } from './planar.ts';

/** Far below any difference between activations, yet a normal number: subnormal arithmetic is slow. */
const TIE_BREAK = 2 ** -120;

type Expansion = (blocks: Blocks, images: Images, node: Node) => Value | undefined;

const pool: Expansion = (blocks, images, node) =>
  blocks.emit(
    node.op,
    [images.hold(operandsOf(node)[0])],
    blocks.shapeOf(node.outputs[0]),
    poolAttributes(windowOf(node)),
  );

/**
 * For windows that do not overlap. Of equal maxima only the first gets the gradient, as in tfjs: each element's
 * distance from its window's maximum is lowered by a trace for its place, which leaves one highest.
 */
const maxPoolGradient: Expansion = (blocks, images, node) => {
  const { graph } = blocks;
  const window = windowOf(node);
  const { size, strides, before, after } = window;
  if (!sameShape(size, strides) || [...before, ...after].some((pad) => pad > 0)) return undefined;
  const [gradient, whole, maxima] = operandsOf(node).map((operand) => images.hold(operand));
  const image = blocks.withMargins(whole, before, after);
  const spread = (pooled: Value): Value => blocks.emit('Upsample', [pooled], image.shape, { scales: [1, 1, ...size] });

  const [, , height, width] = image.shape;
  const plane = height * width * blocks.size;
  const traces = Float32Array.from({ length: plane }, (_, index) => {
    const place = Math.floor(index / blocks.size);
    return TIE_BREAK * ((Math.floor(place / width) % size[0]) * size[1] + (place % size[1]));
  });
  const distances = graph.reshape(graph.map('Sub', image, spread(maxima)), [sizeOf(image.shape) / plane, plane]);
  const scores = graph.reshape(graph.map('Sub', distances, constant(traces, [plane])), image.shape);
  const best = blocks.emit('MaxPool', [scores], maxima.shape, poolAttributes(window));
  const attributes = { alpha: { float: 1 / TIE_BREAK }, beta: { float: 1 } };
  const chosen = graph.emit('HardSigmoid', [graph.map('Sub', scores, spread(best))], image.shape, { attributes });
  return blocks.withMargins(graph.map('Mul', chosen, spread(gradient)), before, negated(after));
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
export function blocked(size: number): Layout {
  const flat =
    (expansion: Expansion) =>
    (images: Images, node: Node): Value | undefined =>
      windowOf(node).size.length === 2 ? expansion(new Blocks(images.graph, size), images, node) : undefined;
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
