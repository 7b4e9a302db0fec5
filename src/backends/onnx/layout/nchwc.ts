import { constant } from '../../../plan/builder.ts';
import { sameShape, sizeOf, type Value } from '../../../plan/plan.ts';
import { ChannelPacks } from './channel-packs.ts';
import type { ImageLayout, Images, SpatialNode } from './layout.ts';
import { negated, withMargins } from './margins.ts';
import { convolve, filterGradient, inputGradient } from './nchwc-convolution.ts';
import { poolAttributes } from './planar.ts';

/** Far below any difference between activations, yet a normal number: subnormal arithmetic is slow. */
const TIE_BREAK = 2 ** -120;

const LARGEST_EXACT_FLOAT = 2 ** 24;

type Expansion = (packs: ChannelPacks, images: Images, node: SpatialNode) => Value | undefined;

const pool: Expansion = (packs, images, node) =>
  packs.emit(
    node.op,
    [images.convert(node.inputs[0])],
    packs.shapeOf(node.outputs[0]),
    poolAttributes(node.attributes),
  );

/**
 * For windows that do not overlap. Each element scores its difference from its window's maximum, minus its index in the
 * plane times `TIE_BREAK`. A window's highest score then encodes the index of its first maximum, which is the one that
 * gets the gradient in tfjs.
 */
const maxPoolGradient: Expansion = (packs, images, node) => {
  const { graph } = packs;
  const window = node.attributes;
  const { size, strides, before, after } = window;
  if (!sameShape(size, strides) || [...before, ...after].some((pad) => pad > 0)) return undefined;
  const plane = sizeOf(size) * sizeOf(node.inputs[0].shape.slice(1, 3)) * packs.size;
  if (plane > LARGEST_EXACT_FLOAT) return undefined;
  const [gradient, whole, maxima] = node.inputs.map((operand) => images.convert(operand));
  const image = packs.withMargins(whole, before, after);
  const planes = sizeOf(image.shape) / plane;

  const spread = packs.emit('Upsample', [maxima], image.shape, { scales: [1, 1, ...size] });
  const distances = graph.reshape(graph.map('Sub', image, spread), [planes, plane]);
  const traces = constant(
    new Float32Array(plane).map((_, place) => place * TIE_BREAK),
    [plane],
  );
  const scores = graph.reshape(graph.map('Sub', distances, traces), image.shape);
  const best = graph.reshape(packs.emit('MaxPool', [scores], maxima.shape, poolAttributes(window)), [
    planes,
    plane / sizeOf(size),
  ]);
  // MaxUnpool does not check its indices, so they must be in range even if the image holds NaN or infinity.
  const numbers = graph.emit('onnx.ThresholdedRelu', [graph.map('Mul', best, -1 / TIE_BREAK)], best.shape, {
    alpha: 0,
  });
  const places = graph.map('Min', numbers, plane - 1);
  const unpooled = graph.emit('int64.MaxUnpool', [gradient, places], image.shape, { kernel_shape: size, strides });
  return packs.withMargins(unpooled, before, negated(after));
};

/** A 1×1 depthwise convolution, since broadcasting over runs of only one pack is several times slower. */
function perChannel(packs: ChannelPacks, op: 'Add' | 'Mul', converted: Value, vector: Value): Value {
  const group = converted.shape[1];
  const shape = [group, 1, 1, 1];
  const filled = packs.fill(vector);
  const weights = op === 'Mul' ? [packs.graph.reshape(filled, shape)] : [constant(Array(group).fill(1), shape), filled];
  return packs.emit('Conv', [converted, ...weights], converted.shape, { group });
}

function channelMeans(packs: ChannelPacks, converted: Value, channels: number): Value {
  const [rows, filled] = converted.shape;
  const means = packs.emit('GlobalAveragePool', [converted], [rows, filled, 1, 1]);
  return withMargins(packs.graph, packs.graph.reshape(means, [rows, filled]), [0], [channels - filled]);
}

/** Images of two spatial axes, with channels in packs of `size`. */
export function nchwc(size: number): ImageLayout {
  const flat =
    (expansion: Expansion) =>
    (images: Images, node: SpatialNode): Value | undefined =>
      node.attributes.size.length === 2 ? expansion(new ChannelPacks(images.graph, size), images, node) : undefined;
  return {
    enter: (graph, image) => new ChannelPacks(graph, size).fromChannelsLast(image),
    leave: (graph, converted, channels) => new ChannelPacks(graph, size).toChannelsLast(converted, channels),
    expand: {
      Convolve: flat(convolve),
      ConvolveInputGradient: flat(inputGradient),
      ConvolveFilterGradient: flat(filterGradient),
      MaxPool: flat(pool),
      AveragePool: flat(pool),
      MaxPoolGradient: flat(maxPoolGradient),
    },
    perChannel: (graph, ...operands) => perChannel(new ChannelPacks(graph, size), ...operands),
    spread: (graph, pixel, shape) =>
      new ChannelPacks(graph, size).emit('Upsample', [pixel], shape, { scales: [1, 1, ...shape.slice(2)] }),
    channelMeans: (graph, ...operands) => channelMeans(new ChannelPacks(graph, size), ...operands),
  };
}
