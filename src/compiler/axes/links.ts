/** For each operator, how the axes of its operands and results correspond. */

import { ELEMENTWISE, REDUCTIONS } from '../../plan/operators.ts';
import { isOneOf, type Node, type NodeOf, sizeOf, type Value } from '../../plan/plan.ts';

export type ValueAxis = readonly [value: Value, axis: number];

export type AxisLink =
  /** Position i of each axis pairs with position i of the others. `sums` marks an axis that a product contracts. */
  | { readonly kind: 'same'; readonly axes: readonly ValueAxis[]; readonly sums?: boolean }
  /** Each part is the range of `whole` that begins at its entry in `starts`. */
  | {
      readonly kind: 'parts';
      readonly whole: ValueAxis;
      readonly parts: readonly ValueAxis[];
      readonly starts: readonly number[];
    }
  /** `whole` is the row-major flattening of the factors. */
  | { readonly kind: 'product'; readonly whole: ValueAxis; readonly factors: readonly ValueAxis[] };

export const axisLength = ([{ shape }, axis]: ValueAxis): number => shape[axis];
export const axesOf = (value: Value): ValueAxis[] => value.shape.map((_, axis) => [value, axis]);
const same = (...axes: ValueAxis[]): AxisLink => ({ kind: 'same', axes });
/** A virtual axis, which is part of a node's computation but of none of its values. */
const innerAxis = (length: number): ValueAxis => [{ dtype: 'float32', shape: [length] }, 0];

/** Aligns axes from the right. Omits those that are broadcast, and the last `skipped` of each value. */
function broadcast(output: Value, operands: readonly Value[], skipped = 0): AxisLink[] {
  const rank = output.shape.length;
  return axesOf(output)
    .slice(0, rank - skipped)
    .map((target) => {
      const aligned = operands.map((value): ValueAxis => [value, target[1] - rank + value.shape.length]);
      return same(target, ...aligned.filter((axis) => axisLength(axis) === axisLength(target)));
    });
}

function otherAxes(values: readonly Value[], except: number): AxisLink[] {
  return [...values[0].shape.keys()]
    .filter((axis) => axis !== except)
    .map((axis) => same(...values.map((value): ValueAxis => [value, axis])));
}

function concatenation(whole: Value, values: readonly Value[], axis: number): AxisLink[] {
  let end = 0;
  const starts = values.map(({ shape }) => {
    end += shape[axis];
    return end - shape[axis];
  });
  const parts = values.map((value): ValueAxis => [value, axis]);
  return [...otherAxes([whole, ...values], axis), { kind: 'parts', whole: [whole, axis], parts, starts }];
}

function slice({ inputs: [x], outputs: [output], attributes: { starts, steps } }: NodeOf<'Slice'>): AxisLink[] {
  return axesOf(x).flatMap((whole, axis): AxisLink[] => {
    if (steps[axis] !== 1) return [];
    if (output.shape[axis] === x.shape[axis]) return [same(whole, [output, axis])];
    return [{ kind: 'parts', whole, parts: [[output, axis]], starts: [starts[axis].fixed] }];
  });
}

/** Working from the last axis, pairs the shortest groups of axes that have the same number of elements. */
function reshape(x: Value, output: Value): AxisLink[] {
  const [left, right] = [x, output].map((value) => axesOf(value).filter((axis) => axisLength(axis) !== 1));
  const endsInOne = x.shape.at(-1) === 1 && output.shape.at(-1) === 1;
  const links = endsInOne ? [same([x, x.shape.length - 1], [output, output.shape.length - 1])] : [];
  const size = (group: readonly ValueAxis[]): number => Math.abs(sizeOf(group.map(axisLength)));
  while (left.length > 0 && right.length > 0) {
    const [a, b] = [left.splice(-1), right.splice(-1)];
    while (size(a) !== size(b)) {
      const [group, rest] = size(a) < size(b) ? [a, left] : [b, right];
      if (rest.length === 0) return links;
      group.unshift(...rest.splice(-1));
    }
    // The batch axis counts as length 1 above, so if only one group includes it, extend the other group too.
    for (const [group, other, rest] of [
      [a, b, left],
      [b, a, right],
    ]) {
      if (axisLength(other[0]) < 0 && axisLength(group[0]) > 0) group.unshift(...rest.splice(-1));
    }
    if (a.length === 1 && b.length === 1) links.push(same(a[0], b[0]));
    else if (a.length === 1) links.push({ kind: 'product', whole: a[0], factors: b });
    else if (b.length === 1) links.push({ kind: 'product', whole: b[0], factors: a });
    else {
      const whole = innerAxis(sizeOf(a.map(axisLength)));
      links.push({ kind: 'product', whole, factors: a }, { kind: 'product', whole, factors: b });
    }
  }
  return links;
}

function einsum(equation: string, values: readonly Value[]): AxisLink[] {
  const terms = equation.split(/,|->/);
  return [...new Set(terms.join(''))].map((letter) => ({
    kind: 'same',
    axes: terms.flatMap((term, i) => axesOf(values[i]).filter((_, axis) => term[axis] === letter)),
    sums: !terms[terms.length - 1].includes(letter),
  }));
}

/** In a depthwise convolution, each input channel has its own adjacent output channels. */
function depthwise(channels: ValueAxis, filters: ValueAxis, outputs: ValueAxis): AxisLink[] {
  const multiplier = axisLength(outputs) / axisLength(channels);
  if (multiplier === 1) return [same(channels, filters, outputs)];
  return [same(filters, outputs), { kind: 'product', whole: outputs, factors: [channels, innerAxis(multiplier)] }];
}

function scan({ inputs, outputs, attributes: { body } }: NodeOf<'Scan'>): AxisLink[] {
  const inner = [...body.states, ...body.slices, ...body.captured];
  return [
    ...inner.flatMap((value, i) => broadcast(value, [inputs[i]])),
    ...[...body.nextStates, ...body.stacked].flatMap((value, i) => broadcast(value, [outputs[i]])),
    ...body.states.flatMap((value, i) => broadcast(value, [body.nextStates[i]])),
  ];
}

/** An axis that appears in no link is one whose order the node depends on in some other way. */
export function linksOf(node: Node): AxisLink[] {
  const { inputs, outputs } = node;
  const [[x, y], [output]] = [inputs, outputs];
  const last = (value: Value, back = 1): ValueAxis => [value, value.shape.length - back];
  const reduction = (axes: readonly number[]): AxisLink[] => {
    const kept = axesOf(x).filter((_, axis) => output.shape.length === x.shape.length || !axes.includes(axis));
    const links = kept.flatMap((axis, i) => (axes.includes(axis[1]) ? [] : same(axis, [output, i])));
    return [...links, ...axes.map((axis) => same([x, axis]))];
  };
  if (isOneOf(node, [...ELEMENTWISE, 'Cast', 'Clip', 'LeakyRelu', 'Softmax', 'Expand']))
    return broadcast(output, inputs);
  if (isOneOf(node, REDUCTIONS)) return reduction(node.attributes.axes);
  switch (node.op) {
    case 'Reshape':
      return reshape(x, output);
    case 'Transpose':
      return node.attributes.perm.map((from, to) => same([x, from], [output, to]));
    case 'Concat':
      return concatenation(output, inputs, node.attributes.axis);
    case 'Split':
      return concatenation(x, outputs, node.attributes.axis);
    case 'Slice':
      return slice(node);
    case 'Tile':
    case 'Pad':
      return broadcast(output, [x]);
    case 'Gather': {
      const { axis, batchDims } = node.attributes;
      const sources = axesOf(x).toSpliced(axis, 1, ...axesOf(y).slice(batchDims));
      return sources.map((source, i) => same(source, [output, i]));
    }
    case 'Gemm': {
      const { transposeA, transposeB } = node.attributes;
      const equation = `${transposeA ? 'ki' : 'ik'},${transposeB ? 'jk' : 'kj'}->ij`;
      return [...einsum(equation, [x, y, output]), ...broadcast(output, inputs.slice(2))];
    }
    case 'MatMul':
      return [
        ...broadcast(output, inputs, 2),
        same(last(x, 2), last(output, 2)),
        same(last(y), last(output)),
        { kind: 'same', axes: [last(x), last(y, 2)], sums: true },
      ];
    case 'Einsum':
      return einsum(node.attributes.equation, [...inputs, output]);
    case 'Convolve':
      if (node.attributes.groups > 1) return depthwise(last(x), last(y), last(output));
      return [{ kind: 'same', axes: [last(x), last(y, 2)], sums: true }, same(last(y), last(output))];
    case 'MaxPool':
    case 'AveragePool':
      return [same(last(x), last(output))];
    case 'Scan':
      return scan(node);
    default:
      return [];
  }
}
