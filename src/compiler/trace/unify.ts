/** Merges the traces of two row counts into one plan for any row count, or throws `NotCompilable`. */

import { isDeepStrictEqual } from 'node:util';
import { type Op, SPATIAL } from '../../plan/operators.ts';
import { isOneOf, type Node, type Plan, producersOf, type Value } from '../../plan/plan.ts';
import type { Draw } from '../../plan/random.ts';
import { NotCompilable } from '../lowerings/lowering.ts';
import { emitAcross, VARY_WITH_ROWS } from './attributes.ts';
import { CHANGING_NUMBERS, type Observed, Unifier } from './unifier.ts';

export interface Trace extends Plan, Observed {
  readonly draws: readonly Draw[];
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
      merged.set(node.outputs[0], emitAcross(unifier, node, twin, operands[0], outputs[0].shape));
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
