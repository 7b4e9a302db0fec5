/**
 * Max pooling hands its gradient to one place in each window, so at least three quarters of what the convolution before
 * it would multiply are zeros. ONNX Runtime cannot skip them, so the gradients of a small convolution go to this
 * back end's own kernels, which visit only the places that won.
 */

import { channelsOf } from '../../../plan/images.ts';
import type { Window } from '../../../plan/operators.ts';
import { type Shape, sizeOf, type Value } from '../../../plan/plan.ts';
import { KERNEL_PREFIX, type KernelCall, paddedRun } from '../graph.ts';
import { Blocks } from './blocks.ts';
import type { Images, Layout, SpatialNode } from './layout.ts';
import { negated, withMargins } from './margins.ts';

/** A narrower vector and no fused multiply-add eat up the gain of smaller windows. */
const LEAST_WINDOW = 4;
/** With a block of input channels and a filter of up to 3×3, ONNX Runtime is as fast, zeros and all. */
const DENSE = { leastInputs: 8, mostTaps: 9 };
/** The kernels pass over the filter for each place, which is fast only while it stays in cache. */
const LARGEST_FILTER = 2 ** 15;

interface Unpooling {
  readonly gradient: Value;
  readonly image: Value;
  readonly pool: readonly number[];
}

/** Adds the kernels to the blocked layout of the same size. */
export function skipPooledZeros(dense: Layout, block: number): Layout {
  const unpoolings = new Map<Value, Unpooling>();

  /** The call of a kernel in place of `node`, if `gradient` comes straight from pooling. */
  function callFor(
    images: Images,
    node: SpatialNode,
    gradient: Value,
    filter: Shape,
  ): ((op: KernelCall['op'], operand: Value, shape: Shape) => Value) | undefined {
    const { size, strides, dilations, groups } = node.attributes;
    const found = images.isHeld(gradient) && unpoolings.get(images.hold(gradient));
    const gains = (filter[2] < DENSE.leastInputs || sizeOf(size) > DENSE.mostTaps) && sizeOf(filter) <= LARGEST_FILTER;
    if (!found || !gains || groups > 1 || sizeOf(dilations) > 1 || !isWholeImagesPerRow(gradient)) return undefined;
    const { graph } = images;
    const places = graph.emit(
      `${KERNEL_PREFIX}findMaxima`,
      [found.image],
      found.gradient.shape,
      { block, size: found.pool },
      'int32',
    );
    const attributes = { block, size, strides, area: gradient.shape.slice(1, 3) };
    // The copy moves an input of the plan into the kernels' memory.
    const own = (value: Value): Value =>
      graph.producer(value) ? value : graph.emit('onnx.Identity', [value], value.shape, {});
    return (op, operand, shape) =>
      graph.emit(`${KERNEL_PREFIX}${op}`, [own(operand), found.gradient, places], shape, attributes);
  }

  const expand: Layout['expand'] = {
    ...dense.expand,

    MaxPoolGradient(images, node) {
      const held = dense.expand.MaxPoolGradient(images, node);
      const { size } = node.attributes;
      if (!held || sizeOf(size) < LEAST_WINDOW) return held;
      const [gradient, image] = node.inputs.map((operand) => images.hold(operand));
      unpoolings.set(held, { gradient, image, pool: size });
      return held;
    },

    ConvolveFilterGradient(images, node) {
      const { graph } = images;
      const [image, gradient] = node.inputs;
      const [{ shape }] = node.outputs;
      const call = callFor(images, node, gradient, shape);
      if (!call) return dense.expand.ConvolveFilterGradient(images, node);
      const [height, width, inputs, outputs] = shape;
      const padded = withMargins(graph, image, ...marginsOf(node.attributes));
      const runs = call('filterGradient', padded, [outputs, height, paddedRun(width * inputs)]);
      const exact = withMargins(graph, runs, [0], [width * inputs - channelsOf(runs)]);
      return graph.reshape(graph.transpose(graph.reshape(exact, [outputs, height * width * inputs]), [1, 0]), shape);
    },

    ConvolveInputGradient(images, node) {
      const { graph } = images;
      const [gradient, filter] = node.inputs;
      const call = callFor(images, node, gradient, filter.shape);
      if (!call) return dense.expand.ConvolveInputGradient(images, node);
      const [height, width, inputs, outputs] = filter.shape;
      const byOutput = graph.transpose(graph.reshape(filter, [height * width * inputs, outputs]), [1, 0]);
      const exact = graph.reshape(byOutput, [outputs, height, width * inputs]);
      const runs = withMargins(graph, exact, [0], [paddedRun(width * inputs) - width * inputs]);
      const [before, after] = marginsOf(node.attributes);
      const [rows, ...pixels] = node.outputs[0].shape;
      const padded = call('inputGradient', runs, [rows, ...pixels.map((n, axis) => before[axis] + n + after[axis])]);
      return new Blocks(graph, block).fromChannelsLast(withMargins(graph, padded, negated(before), negated(after)));
    },
  };
  return { ...dense, expand };
}

/** The kernels count images by the rows of the batch, which says nothing about an image that is a weight. */
function isWholeImagesPerRow({ shape: [images] }: Value): boolean {
  return images < 0 && Number.isInteger(images);
}

/** The padding of a channels-last image that puts every window inside it. */
function marginsOf({ before, after }: Window): [number[], number[]] {
  return [
    [...before, 0],
    [...after.map((margin) => Math.max(margin, 0)), 0],
  ];
}
