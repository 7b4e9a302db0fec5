/**
 * Passes on matrix products. A layer that is applied many times, as under `timeDistributed` or in an unrolled cell,
 * makes many small products. Those that do not depend on each other are joined into one large product.
 */

import { Builder } from '../../plan/builder.ts';
import {
  type AnyNode,
  type MixedPlan,
  type Node,
  type NodeOf,
  type Plan,
  sameShape,
  type Value,
} from '../../plan/plan.ts';
import { passOf, type Rewriter, type Rule, readerCounts } from '../../plan/rewrite.ts';

/** Folds `addend` into a `Gemm`. If the `Gemm` already adds another product, folds it into that one instead. */
function withAddend(graph: Rewriter, product: Value, addend: Value): Value | undefined {
  const node = graph.soleProducer(product, 'Gemm');
  if (!node) return undefined;
  const [a, b, earlier] = node.inputs;
  const sum = earlier ? addend.shape.length < 2 && withAddend(graph, earlier, addend) : addend;
  return sum ? graph.repeat(node, [a, b, sum]) : undefined;
}

/** Folds an addition into a `Gemm`, which adds one more term at almost no cost. */
export const fuseBias = passOf((node, graph) => {
  if (node.op !== 'Add') return undefined;
  const [left, right] = node.inputs;
  const fits = (product: Value): boolean => sameShape(product.shape, node.outputs[0].shape);
  return (
    (fits(right) ? withAddend(graph, right, left) : undefined) ??
    (fits(left) ? withAddend(graph, left, right) : undefined)
  );
});

/** Joining only two products saves no more than the extra copying costs. */
const MIN_PRODUCTS_TO_JOIN = 3;

/** The terms of a sum in the order of the layer's steps, which the backward pass reverses. */
function termsOf(graph: Rewriter, sum: AnyNode): Value[] {
  const terms: Value[] = [];
  const pending = sum.inputs.slice();
  for (let term = pending.pop(); term; term = pending.pop()) {
    const inner = graph.soleProducer(term, 'Add');
    if (inner) pending.push(...inner.inputs);
    else terms.push(term);
  }
  return terms;
}

/** The matrices whose rows a term sums over: two for a kernel's gradient, one for a bias's. */
function summedMatrices(node: AnyNode | undefined): Value[] {
  if (node?.op !== 'Gemm' && node?.op !== 'ReduceSum') return [];
  const [first, second, third] = node.inputs;
  if (first.shape.length !== 2 || first.shape[0] >= 0) return [];
  if (node.op === 'Gemm')
    return node.attributes.transposeA && !node.attributes.transposeB && !third ? [first, second] : [];
  const { axes, keepDims } = node.attributes;
  return axes.length === 1 && axes[0] === 0 && !keepDims ? [first] : [];
}

/** Computes a weight's gradient, summed over the steps, as one product of the steps' stacked matrices. */
export function joinGradientSums(plan: MixedPlan): Rule {
  const readers = readerCounts(plan);
  const partial = new Set(
    plan.nodes.flatMap(({ op, inputs }) => (op === 'Add' ? inputs.filter((input) => readers.get(input) === 1) : [])),
  );
  return (node, graph) => {
    const [output] = node.outputs;
    if (node.op !== 'Add' || partial.has(output)) return undefined;
    const terms = termsOf(graph, node).map((value) => ({ value, matrices: summedMatrices(graph.soleProducer(value)) }));
    const first = terms.find(({ matrices }) => matrices.length > 0);
    const alike = terms.filter(
      ({ value, matrices }) =>
        matrices.length === first?.matrices.length && `${value.shape}` === `${first.value.shape}`,
    );
    if (!first || alike.length < MIN_PRODUCTS_TO_JOIN) return undefined;
    const [left, right] = first.matrices.map((_, side) => {
      const parts = alike.map(({ matrices }) => matrices[side]);
      return graph.concat(parts, 0);
    });
    const joined = right ? graph.gemm(left, right, true) : graph.reduce('ReduceSum', left, [0]);
    return terms
      .filter((term) => !alike.includes(term))
      .reduce((total, { value }) => graph.map('Add', total, value), joined);
  };
}

/** Groups of products that apply the same weight and bias to different rows. */
function productsByWeight(nodes: readonly Node[]): NodeOf<'Gemm'>[][] {
  const numbers = new Map<Value | undefined, number>();
  const numberOf = (value: Value | undefined): number | undefined =>
    numbers.get(value) ?? numbers.set(value, numbers.size).get(value);
  const groups = new Map<string, NodeOf<'Gemm'>[]>();
  for (const node of nodes) {
    const [rows, weight, bias] = node.inputs;
    if (node.op !== 'Gemm' || node.attributes.transposeA || rows.shape[0] >= 0 || bias?.shape.length > 1) continue;
    const key = `${numberOf(weight)} ${numberOf(bias)} ${node.attributes.transposeB}`;
    groups.get(key)?.push(node) ?? groups.set(key, [node]);
  }
  return [...groups.values()].filter((group) => group.length >= MIN_PRODUCTS_TO_JOIN);
}

/** Replaces the group by one product and moves its dependents after it. Undefined if one member needs another. */
function withJoined(nodes: readonly Node[], group: readonly NodeOf<'Gemm'>[]): Node[] | undefined {
  const members = new Set<Node>(group);
  const last = nodes.findLastIndex((node) => members.has(node));
  const dependent = new Set<Value>();
  const [before, after]: Node[][] = [[], []];
  for (const node of nodes.slice(0, last + 1)) {
    const waits = node.inputs.some((input) => dependent.has(input));
    if (waits && members.has(node)) return undefined;
    if (waits || members.has(node)) for (const output of node.outputs) dependent.add(output);
    if (!members.has(node)) (waits ? after : before).push(node);
  }
  // In forward order, the concatenation is one that the plan computes anyway, so it can be shared.
  const steps = group[0].attributes.transposeB ? group.toReversed() : group;
  const builder = new Builder();
  builder.origin = group[0].origin;
  const [, weight, bias] = group[0].inputs;
  const operands = steps.map(({ inputs }) => inputs[0]);
  const outputs = steps.map((step) => step.outputs[0]);
  const heights = outputs.map(({ shape }) => shape[0]);
  const product = builder.gemm(builder.concat(operands, 0), weight, false, group[0].attributes.transposeB, bias);
  builder.split(product, heights, 0);
  const split = { ...(builder.nodes.pop() as Node), outputs };
  return [...before, ...builder.nodes, split, ...after, ...nodes.slice(last + 1)];
}

/** Applies a weight to the inputs of all steps at once. This reorders nodes, which a `Rule` cannot do. */
export function joinSharedProducts(plan: Plan): Plan {
  const nodes = productsByWeight(plan.nodes).reduce(
    (current, group) => withJoined(current, group) ?? current,
    plan.nodes,
  );
  return { ...plan, nodes };
}
