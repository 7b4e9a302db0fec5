/** Merges the traces of two row counts into one plan that serves any, or says why there is none. */

import { Builder, lengths, scalar } from '../../plan/builder.ts';
import { describeOrigin } from '../../plan/describe.ts';
import {
  type ConstantData,
  type Node,
  type Plan,
  producersOf,
  type Shape,
  sameShape,
  type Value,
} from '../../plan/plan.ts';
import type { Draw } from '../../plan/random.ts';
import { shapeAcross } from '../../plan/shapes.ts';
import { NotCompilable } from '../lowerings/lowering.ts';
import { SPATIAL } from '../spatial.ts';

export interface Trace extends Plan {
  readonly rows: number;
  readonly draws: readonly Draw[];
  readonly computed: ReadonlyMap<Value, ConstantData>;
}

/** Larger constants of one repeated number are left for the run to fill. */
const LARGEST_FILLED_LITERAL = 4096;

const bytesOf = (data: ConstantData): Buffer => Buffer.from(data.buffer, data.byteOffset, data.byteLength);
const sameElements = (a: ConstantData, b: ConstantData): boolean => bytesOf(a).equals(bytesOf(b));
const isUniform = (data: ConstantData): boolean => sameElements(data.subarray(1), data.subarray(0, -1));

class Unifier {
  readonly builder = new Builder();
  readonly #traces: readonly [Trace, Trace];
  readonly #rows: readonly number[];

  constructor(first: Trace, second: Trace) {
    this.#traces = [first, second];
    this.#rows = [first.rows, second.rows];
  }

  refuse(what: string): never {
    throw new NotCompilable(`${describeOrigin(this.builder.origin)} ${what}`);
  }

  shape(a: Shape, b: Shape): Shape {
    return (
      shapeAcross([a, b], this.#rows) ??
      this.refuse(
        `makes a tensor of shape [${a}] from ${this.#rows[0]} rows and [${b}] from ${this.#rows[1]}, which is not in proportion`,
      )
    );
  }

  /** How to make a value without the nodes that computed it, when both traces know its contents. */
  literal(a: Value, b: Value): (() => Value) | undefined {
    const [x, y] = [a, b].map((value, i) => value.data ?? this.#traces[i].computed.get(value));
    if (!x || !y) return undefined;
    const { dtype } = a;
    const isSame = sameShape(a.shape, b.shape) && sameElements(x, y);
    const isFill = x.length > 0 && isUniform(x) && isUniform(y);
    if (isSame && !(isFill && x.length > LARGEST_FILLED_LITERAL && dtype !== 'int64')) {
      return () => ({ dtype, shape: a.shape, data: x });
    }
    if (dtype === 'int64')
      return x.length === y.length ? this.#sizes([...x].map(Number), [...y].map(Number)) : undefined;
    const counted = this.#counted(a, x, b, y);
    if (counted) return counted;
    const element = isFill ? this.#number(Number(x[0]), Number(y[0]), a) : undefined;
    if (!element) return undefined;
    return () => (a.shape.length === 0 ? element() : this.builder.expand(element(), this.shape(a.shape, b.shape)));
  }

  /** `tf.range(0, rows)` and `tf.eye(rows)`, with which a loss pairs each row with itself. */
  #counted(a: Value, x: ConstantData, other: Value, y: ConstantData): (() => Value) | undefined {
    const b = this.builder;
    const shape = shapeAcross([a.shape, other.shape], this.#rows);
    if (!shape || shape[0] >= 0 || shape.some((length) => length !== shape[0])) return undefined;
    const holds = (expected: (i: number, side: number) => number): boolean =>
      [x, y].every((data, trace) =>
        [...data].every((element, i) => element === expected(i, [a, other][trace].shape[0])),
      );
    const range = (): Value =>
      b.emit('Range', [scalar(0, 'int64'), b.reshape(lengths([shape[0]]), []), scalar(1, 'int64')], [shape[0]]);
    if (shape.length === 1 && holds((i) => i)) return () => b.cast(range(), a.dtype);
    if (shape.length !== 2 || !holds((i, side) => Number(i % (side + 1) === 0))) return undefined;
    return () => b.cast(b.map('Equal', b.reshape(range(), [shape[0], 1]), range()), a.dtype);
  }

  #sizes(x: number[], y: number[]): (() => Value) | undefined {
    const [few, more] = this.#rows;
    const perRow = x.map((length, i) => (y[i] - length) / (more - few));
    if (!perRow.every(Number.isInteger)) return undefined;
    const fixed = x.map((length, i) => length - few * perRow[i]);
    return () => ({ dtype: 'int64', shape: [x.length], sizes: { fixed, perRow } });
  }

  /** Means and variances divide by numbers of the form `factor * rows ** power`, or by `factor * rows + offset`. */
  #number(x: number, y: number, { dtype }: Value): (() => Value) | undefined {
    if (Object.is(x, y)) return () => scalar(x, dtype);
    const b = this.builder;
    const [few, more] = this.#rows;
    const sized = (fixed: number, perRow: number): Value =>
      b.reshape(b.cast({ dtype: 'int64', shape: [1], sizes: { fixed: [fixed], perRow: [perRow] } }, 'float32'), []);
    const slope = (y - x) / (more - few);
    if (Number.isInteger(x) && Number.isInteger(slope) && x === few * slope)
      return () => b.cast(sized(0, slope), dtype);
    const power = [1, -1, 2, -2, 0.5, -0.5].find((p) => Math.abs((x * (more / few) ** p) / y - 1) < 3e-7);
    if (power === undefined) {
      const offset = x - few * slope;
      return Number.isInteger(slope) && offset === -Math.sign(slope)
        ? () => b.cast(sized(offset, slope), dtype)
        : undefined;
    }
    return () => b.cast(b.map('Mul', b.map('Pow', sized(0, 1), power), x / few ** power), dtype);
  }
}

function sameOperation(a: Node, b: Node | undefined): b is Node {
  return (
    a.op === b?.op &&
    a.inputs.length === b.inputs.length &&
    a.outputs.length === b.outputs.length &&
    JSON.stringify(a.attributes) === JSON.stringify(b.attributes)
  );
}

const OTHER_OPERATIONS = 'runs different operations for different numbers of rows';

export function unify(first: Trace, second: Trace): { plan: Plan; draws: Draw[] } {
  const unifier: Unifier = new Unifier(first, second);
  const { builder } = unifier;

  // Backwards from the results: find each value's twin, stopping at constants. Dead nodes need not match.
  const twins = new Map<Value, Value>();
  const literals = new Map<Value, () => Value>();
  const pair = (a: Value | undefined, b: Value | undefined): void => {
    if (!a || twins.get(a) === b) return;
    if (!b || twins.has(a) || a.dtype !== b.dtype) unifier.refuse(OTHER_OPERATIONS);
    twins.set(a, b);
    const literal = unifier.literal(a, b);
    if (literal) literals.set(a, literal);
    else if (a.data || b.data) {
      unifier.refuse(
        'computes numbers in JavaScript whose values change from call to call, or with the number of rows',
      );
    }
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
    const operands = node.inputs.map((input) => input && resolve(input));
    const outputs = node.outputs.map((output, i) => declare(output, twin.outputs[i]));
    // Layouts are chosen for images of a known size.
    if (
      node.domain === SPATIAL &&
      [...operands, ...outputs].some((value) => value?.shape.slice(1).some((n) => n < 0))
    ) {
      unifier.refuse('convolves or pools an image whose size depends on the number of rows');
    }
    builder.emitMany(node.op, operands, outputs, node);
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
