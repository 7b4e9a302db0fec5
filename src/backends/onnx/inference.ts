/** Passes for a graph that embeds its weights and may run on single rows, where each node's fixed cost matters. */
import { constant } from '../../plan/builder.ts';
import { channelsOf } from '../../plan/images.ts';
import { ELEMENTWISE } from '../../plan/operators.ts';
import { type AnyNode, isOneOf, ROWS, sameShape, sizeOf, type Value } from '../../plan/plan.ts';
import { type Pass, passOf } from '../../plan/rewrite.ts';

/**
 * A depthwise filter as large as its image is a dense layer for each channel, which is how a tfjs model gives each
 * column or ensemble member its own weights. ONNX Runtime would set up one convolution for each channel.
 */
export const depthwiseAsProducts = passOf((node, graph) => {
  if (node.op !== 'Convolve') return undefined;
  const [image, filter] = node.inputs;
  const { size, before, after, groups } = node.attributes;
  const fits = sameShape(size, image.shape.slice(1, -1)) && [...before, ...after].every((margin) => margin === 0);
  if (!fits || groups !== channelsOf(image)) return undefined;
  const [rows, pixels, multiplier] = [image.shape[0], sizeOf(size), channelsOf(filter) / groups];
  const { shape } = node.outputs[0];
  if (pixels === 1 && multiplier === 1) return graph.map('Mul', image, graph.reshape(filter, [groups]));
  const byChannel = graph.transpose(graph.reshape(image, [rows, pixels, groups]), [0, 2, 1]);
  const operands = [
    graph.reshape(byChannel, [rows, groups, 1, pixels]),
    graph.transpose(graph.reshape(filter, [pixels, groups, multiplier]), [1, 0, 2]),
  ];
  return graph.reshape(graph.emit('MatMul', operands, [rows, groups, 1, multiplier], {}), shape);
});

/** Filters are stored in tfjs's order. This transposes them once, instead of at every call. */
export const foldTransposes = passOf((node) => {
  if (node.op !== 'Transpose' || !node.inputs[0].data) return undefined;
  const [{ data: source, shape: from }] = node.inputs;
  const [output] = node.outputs;
  const strides = node.attributes.perm.map((axis) => sizeOf(from.slice(axis + 1)));
  const data = source.slice();
  let written = 0;
  const copy = (axis: number, offset: number): void => {
    if (axis === strides.length) data[written++] = source[offset];
    else for (let place = 0; place < output.shape[axis]; place++) copy(axis + 1, offset + place * strides[axis]);
  };
  copy(0, 0);
  return { ...output, data };
});

/** The literal reshaped to broadcast against `source`, if it is a scalar or has one number for each value of a row. */
function operandBeside(literal: Value, source: Value, { shape }: Value): Value | undefined {
  if (literal.data?.length === 1) return { ...literal, shape: [] };
  const isRow = shape[0] === ROWS && source.shape[0] === ROWS && literal.data?.length === sizeOf(shape.slice(1));
  return isRow ? { ...literal, shape: source.shape.slice(1) } : undefined;
}

/** Moves elementwise work ahead of a reshape, which can then merge with the next reshape. */
export const workBeforeReshapes = passOf((node, graph) => {
  if (!isOneOf(node, [...ELEMENTWISE, 'Clip', 'LeakyRelu'])) return undefined;
  const [output] = node.outputs;
  const computed = node.inputs.filter(({ data }) => !data);
  const source = computed.length === 1 ? graph.producer(computed[0], 'Reshape')?.inputs[0] : undefined;
  if (!source || !sameShape(computed[0].shape, output.shape)) return undefined;
  const operands = node.inputs.map((input) => (input.data ? operandBeside(input, source, output) : source));
  if (!operands.every((operand) => operand !== undefined)) return undefined;
  return graph.reshape(graph.repeat(node, operands, source.shape), output.shape);
});

const isBatchedProduct = ({ op, inputs }: AnyNode): boolean =>
  op === 'MatMul' && !inputs[0].data && inputs[1].data instanceof Float32Array && inputs[1].shape.length > 2;

/** Concatenates literals of one shape along the last axis. */
function sideBySide(literals: readonly Value[]): Value {
  const [{ shape }] = literals;
  const width = channelsOf(literals[0]);
  const data = new Float32Array(sizeOf(shape) * literals.length);
  for (let start = 0; start < sizeOf(shape); start += width) {
    for (const [index, literal] of literals.entries()) {
      data.set(literal.data?.subarray(start, start + width) ?? [], start * literals.length + index * width);
    }
  }
  return constant(data, shape.with(-1, width * literals.length));
}

/** Merges batched products that have the same left operand, as those of an ensemble's folds do. */
export const joinSiblingProducts: Pass = (plan) => {
  const products = plan.nodes.filter(isBatchedProduct);
  const joined = new Map<Value, Value>();
  return (node, graph) => {
    const [output] = node.outputs;
    const own = isBatchedProduct(node) ? products.find(({ outputs }) => outputs[0] === output) : undefined;
    if (!own || joined.has(output)) return joined.get(output);
    const siblings = products.filter(
      ({ inputs }) => inputs[0] === own.inputs[0] && sameShape(inputs[1].shape, own.inputs[1].shape),
    );
    if (siblings.length === 1) return undefined;
    const weights = sideBySide(siblings.map(({ inputs }) => inputs[1]));
    const all = graph.repeat(node, [node.inputs[0], weights], output.shape.with(-1, channelsOf(weights)));
    const widths = siblings.map(() => channelsOf(output));
    for (const [index, part] of graph.split(all, widths, output.shape.length - 1).entries()) {
      joined.set(siblings[index].outputs[0], part);
    }
    return joined.get(output);
  };
};
