/** Channels first, with standard operators only. It can expand every spatial node. */

import { channelsFirst, channelsLast } from '../../../plan/images.ts';
import type { Window } from '../../../plan/operators.ts';
import { type BackendAttributes, type Shape, sizeOf, type Value } from '../../../plan/plan.ts';
import type { Rewriter } from '../../../plan/rewrite.ts';
import type { ImageLayout, Images, SpatialNode } from './layout.ts';
import { negated, positive, withMargins } from './margins.ts';

function convertedShape({ shape }: Value): Shape {
  return [shape[0], ...shape.slice(-1), ...shape.slice(1, -1)];
}

export function poolAttributes({ size, strides, before, after }: Window): BackendAttributes {
  return { kernel_shape: size, strides, pads: [...before, ...positive(after)] };
}

export function convolutionAttributes(window: Window): BackendAttributes {
  return { ...poolAttributes(window), dilations: window.dilations, group: window.groups };
}

function outputsFirst(graph: Rewriter, filter: Value): Value {
  const axes = [...filter.shape.keys()];
  return graph.transpose(filter, [...axes.slice(-2).reverse(), ...axes.slice(0, -2)]);
}

function convolve(images: Images, node: SpatialNode): Value {
  const [image, filter] = node.inputs;
  const inputs = [images.convert(image), outputsFirst(images.graph, filter)];
  return images.graph.emit(
    'onnx.Conv',
    inputs,
    convertedShape(node.outputs[0]),
    convolutionAttributes(node.attributes),
  );
}

function inputGradient(images: Images, node: SpatialNode): Value {
  const { graph } = images;
  const [gradient, filter] = node.inputs;
  const { size, strides, dilations, before, after, groups } = node.attributes;
  const shape = convertedShape(node.outputs[0]);
  const reach = shape.slice(2).map((length, axis) => before[axis] + length + after[axis]);
  const inputs = [images.convert(gradient), outputsFirst(graph, filter)];
  const attributes = { kernel_shape: size, strides, dilations, group: groups };
  const padded = graph.emit('onnx.ConvTranspose', inputs, [...shape.slice(0, 2), ...reach], attributes);
  return withMargins(graph, padded, negated(before), negated(after));
}

/** A convolution in which rows and channels change places, and so do strides and dilations. */
function filterGradient(images: Images, node: SpatialNode): Value {
  const { graph } = images;
  const { size, strides, dilations, before, after, groups } = node.attributes;
  const [image, gradient] = node.inputs.map((operand) => images.convert(operand));
  const padded = withMargins(graph, image, before, after);
  const [rows, channels, ...area] = padded.shape;
  const byChannel = graph.transpose(
    graph.reshape(padded, [rows, groups, channels / groups, sizeOf(area)]),
    [2, 1, 0, 3],
  );
  const spatialAxes = area.map((_, axis) => axis + 2);
  const inputs = [
    graph.reshape(byChannel, [channels / groups, groups * rows, ...area]),
    graph.transpose(gradient, [1, 0, ...spatialAxes]),
  ];
  const attributes = { strides: dilations, dilations: strides, group: groups };
  const result = graph.emit('onnx.Conv', inputs, [channels / groups, gradient.shape[1], ...size], attributes);
  return graph.transpose(result, [...spatialAxes, 0, 1]);
}

function pool(images: Images, node: SpatialNode): Value {
  const attributes = poolAttributes(node.attributes);
  return images.graph.emit(
    `onnx.${node.op}`,
    [images.convert(node.inputs[0])],
    convertedShape(node.outputs[0]),
    attributes,
  );
}

function maxPoolGradient(images: Images, node: SpatialNode): Value {
  const { graph } = images;
  const [gradient, image] = node.inputs.map((operand) => images.convert(operand));
  const attributes = poolAttributes(node.attributes);
  const scattered = graph.emit('int64.MaxPoolGradient', [gradient, image], [sizeOf(image.shape)], attributes);
  return graph.reshape(scattered, image.shape);
}

export const planar: ImageLayout = {
  enter: channelsFirst,
  leave: channelsLast,
  expand: {
    Convolve: convolve,
    ConvolveInputGradient: inputGradient,
    ConvolveFilterGradient: filterGradient,
    MaxPool: pool,
    AveragePool: pool,
    MaxPoolGradient: maxPoolGradient,
  },
  perChannel: (graph, op, converted, vector) =>
    graph.map(op, converted, graph.reshape(vector, [...vector.shape, ...converted.shape.slice(2).fill(1)])),
  spread: (_, pixel) => pixel,
  channelMeans: (graph, converted) => graph.reduce('ReduceMean', converted, [...converted.shape.keys()].slice(2)),
};
