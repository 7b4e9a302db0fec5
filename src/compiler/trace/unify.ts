/** Merges the traces of two row counts into one plan for any row count, or throws `NotCompilable`. */

import { isDeepStrictEqual } from 'node:util';
import { type Builder, placeAfter } from '../../plan/builder.ts';
import { type AxisOffset, type Op, SPATIAL } from '../../plan/operators.ts';
import {
  isOneOf,
  type Node,
  type NodeOf,
  type Plan,
  producersOf,
  type Shape,
  sameShape,
  type Value,
} from '../../plan/plan.ts';
import type { Draw } from '../../plan/random.ts';
import { NotCompilable } from '../lowerings/lowering.ts';
import { CHANGING_NUMBERS, type Observed, Unifier } from './unifier.ts';

export interface Trace extends Plan, Observed {
  readonly draws: readonly Draw[];
}

const VARY_WITH_ROWS = ['Slice', 'Pad', 'Clip'] as const;

/** `Pad` takes only fixed margins, so this gathers each position of the padded axis and fills those outside `x`. */
function padAlong(b: Builder, x: Value, axis: number, start: AxisOffset, length: number, fill: Value): Value {
  const wanted = b.map('Sub', b.range(length), b.indexOf(start));
  const last = b.map('Sub', b.indexOf(placeAfter(x.shape[axis])), 1);
  const nearest = b.map('Min', b.map('Max', wanted, 0), last);
  const isInside = b.reshape(b.map('Equal', wanted, nearest), x.shape.map(() => 1).with(axis, length));
  return b.map('Where', isInside, b.gather(x, nearest, axis), fill);
}

/** Merges twin nodes whose attributes depend on the row count. `x` and `shape` are their merged input and shape. */
function emitRowDependent(
  unifier: Unifier,
  node: NodeOf<(typeof VARY_WITH_ROWS)[number]>,
  twin: Node,
  x: Value,
  shape: Shape,
): Value {
  const b = unifier.builder;
  switch (node.op) {
    case 'Slice': {
      const [first, second] = [node.attributes, (twin as typeof node).attributes];
      if (!sameShape(first.steps, second.steps)) unifier.refuse(CHANGING_NUMBERS);
      const starts = first.starts.map(({ fixed }, axis) => unifier.axisOffset(fixed, second.starts[axis].fixed));
      return b.emit('Slice', [x], shape, { starts, steps: first.steps });
    }
    case 'Pad': {
      const [first, second] = [node.attributes, (twin as typeof node).attributes];
      const fill = unifier.scalar(first.fill, second.fill, x.dtype);
      return shape.reduce((padded, length, axis) => {
        const start = unifier.axisOffset(first.before[axis], second.before[axis]);
        return length === x.shape[axis] ? padded : padAlong(b, padded, axis, start, length, fill);
      }, x);
    }
    case 'Clip': {
      const [first, second] = [node.attributes, (twin as typeof node).attributes];
      const raised = b.map('Max', x, unifier.scalar(first.min, second.min, x.dtype));
      return b.map('Min', raised, unifier.scalar(first.max, second.max, x.dtype));
    }
  }
}

function sameOperation(a: Node, b: Node | undefined): b is Node {
  return (
    a.op === b?.op &&
    a.inputs.length === b.inputs.length &&
    a.outputs.length === b.outputs.length &&
    (isOneOf(a, VARY_WITH_ROWS) || isDeepStrictEqual(a.attributes, b.attributes))
  );
}

const OTHER_OPERATIONS = 'runs different operations for different numbers of rows';

export function unify(first: Trace, second: Trace): { plan: Plan; draws: Draw[] } {
  const unifier: Unifier = new Unifier(first, second);
  const { builder } = unifier;

  // Working back from the results, find each value's twin in the second trace. Constants end the search, and dead nodes
  // need not match.
  const twins = new Map<Value, Value>();
  const literals = new Map<Value, () => Value>();
  const pair = (a: Value, b: Value): void => {
    if (twins.get(a) === b) return;
    if (twins.has(a) || a.dtype !== b.dtype) unifier.refuse(OTHER_OPERATIONS);
    twins.set(a, b);
    const literal = unifier.literal(a, b);
    if (literal) literals.set(a, literal);
    else if (a.data || b.data) unifier.refuse(CHANGING_NUMBERS);
  };
  if (first.inputs.length !== second.inputs.length || first.results.length !== second.results.length) {
    throw new NotCompilable(`the model ${OTHER_OPERATIONS}`);
  }
  for (const [i, { value }] of first.inputs.entries()) pair(value, second.inputs[i].value);
  for (const [i, { value }] of first.results.entries()) pair(value, second.results[i].value);
  const producers = producersOf(second.nodes);
  const kept: [Node, Node][] = [];
  for (const node of first.nodes.toReversed()) {
    const needed = node.outputs.filter((output) => twins.has(output) && !literals.has(output));
    if (needed.length === 0) continue;
    builder.origin = node.origin;
    const twin = producers.get(twins.get(needed[0]) as Value);
    if (!sameOperation(node, twin)) unifier.refuse(OTHER_OPERATIONS);
    if (needed.some((output) => twin.outputs[node.outputs.indexOf(output)] !== twins.get(output))) {
      unifier.refuse(OTHER_OPERATIONS);
    }
    for (const [i, input] of node.inputs.entries()) pair(input, twin.inputs[i]);
    kept.push([node, twin]);
  }

  const merged = new Map<Value, Value>();
  const declare = (a: Value, b: Value): Value => {
    const value = { dtype: a.dtype, shape: unifier.shape(a.shape, b.shape) };
    merged.set(a, value);
    return value;
  };
  const resolve = (a: Value): Value => {
    const value = merged.get(a) ?? (literals.get(a) as () => Value)();
    merged.set(a, value);
    return value;
  };
  builder.origin = undefined;
  const inputs = first.inputs.map((port, i) => ({ ...port, value: declare(port.value, second.inputs[i].value) }));
  for (const [node, twin] of kept.reverse()) {
    builder.origin = node.origin;
    const operands = node.inputs.map(resolve);
    const outputs = node.outputs.map((output, i) => declare(output, twin.outputs[i]));
    // Back ends choose memory layouts for images of a known size.
    if (isOneOf(node, SPATIAL) && [...operands, ...outputs].some((value) => value.shape.slice(1).some((n) => n < 0))) {
      unifier.refuse('convolves or pools an image whose size depends on the number of rows');
    }
    if (isOneOf(node, VARY_WITH_ROWS) && !isDeepStrictEqual(node.attributes, twin.attributes)) {
      merged.set(node.outputs[0], emitRowDependent(unifier, node, twin, operands[0], outputs[0].shape));
    } else {
      builder.emitMany<Op>(node.op, operands, outputs, node.attributes);
    }
  }
  const results = first.results.map((port) => ({ ...port, value: resolve(port.value) }));
  const draws = first.draws.map((draw, i) => {
    const twin = second.draws[i];
    if (draw.offset !== twin.offset || draw.scale !== twin.scale) {
      throw new NotCompilable('the model draws random numbers from a distribution that changes from call to call');
    }
    return { ...draw, shape: unifier.shape(draw.shape, twin.shape) };
  });
  return { plan: { inputs, nodes: builder.nodes, results }, draws };
}
