/**
 * Turns each traced step into a `Scan`, and its gradient into another. Only work that depends on the previous step
 * stays in a loop. Work on weights alone is done once. Products of the inputs move before the loop, and gradients of
 * inputs and weights after it, each as one large product.
 */
import { Builder } from '../../plan/builder.ts';
import { describeOrigin } from '../../plan/describe.ts';
import { type AnyNode, type Node, type NodeOf, nodesFor, type Plan, producersOf, type Value } from '../../plan/plan.ts';
import { readerCounts } from '../../plan/rewrite.ts';
import { batchNode, isProduct, type Stacks, sumOverSteps } from './batching.ts';
import { type MarkedSweep, markedSweeps, stackLike, valueLike } from './markers.ts';
import { LoopStep } from './step.ts';

/** The outputs that a loop must produce, keyed by the value of the traced step that each comes from. */
interface LoopOutputs {
  readonly finalStates: Map<Value, Value>;
  readonly stacks: Map<Value, Value>;
}

/** Computes a value's stack outside the loops where that is faster, and otherwise makes it an output of its loop. */
function stacksFor(step: LoopStep, sweeps: readonly MarkedSweep[], demands: readonly LoopOutputs[]): Stacks {
  const [{ steps, exit }] = sweeps;
  const builder = new Builder();
  builder.origin = exit.origin;
  const known = new Map(sweeps.flatMap(({ slices, sequences }) => slices.map((slice, i) => [slice, sequences[i]])));
  const newStack = (value: Value): Value => {
    const stack = stackLike(value, steps);
    if (!step.varies(value)) return builder.expand(value, stack.shape);
    const node = step.producer(value);
    if (node && (node.op === 'Reshape' || step.isPrecomputable(value) || step.isDeferrable(value))) {
      return batchNode(stacks, node);
    }
    demands[step.isForward(value) ? 0 : 1].stacks.set(value, stack);
    return stack;
  };
  const stacks: Stacks = {
    builder,
    steps,
    varies: step.varies,
    producer: (value) => step.producer(value),
    stackOf(value) {
      if (!known.has(value)) known.set(value, newStack(value));
      return known.get(value) as Value;
    },
  };
  return stacks;
}

/** Builds the `Scan` for one sweep, with only the states, sequences and captured values that `demand` needs. */
function scanFor(
  sweep: MarkedSweep,
  demand: LoopOutputs,
  step: LoopStep,
  outside: Stacks,
  anySlice: Value,
): NodeOf<'Scan'> {
  // Each map takes a value of the traced step to its counterpart in the body.
  const [states, slices, captured, computed] = Array.from({ length: 4 }, () => new Map<Value, Value>());
  const nodes: Node[] = [];

  const targetOf = (value: Value, node: AnyNode | undefined): Map<Value, Value> => {
    if (!step.varies(value)) return captured;
    if (sweep.states.includes(value)) return states;
    if (!node || (isProduct(node) && step.isPrecomputable(value))) return slices;
    return sweep.isGradient && step.isForward(value) && !step.isRecomputable(value) ? slices : computed;
  };
  const inside = (value: Value): Value => {
    if (value.data) return value;
    const node = step.producer(value);
    const target = targetOf(value, node);
    if (target === computed && node && !computed.has(value)) {
      const copy = { ...node, inputs: node.inputs.map(inside), outputs: node.outputs.map(valueLike) } as Node;
      for (const [i, output] of node.outputs.entries()) computed.set(output, copy.outputs[i]);
      nodes.push(copy);
    }
    if (!target.has(value)) target.set(value, valueLike(value));
    return target.get(value) as Value;
  };

  for (const state of demand.finalStates.keys()) inside(state);
  // A state's next value may read another state. That adds to `states`, and the iteration below visits it too.
  const nextStates: Value[] = [];
  const stacked = [...demand.stacks.keys()].map(inside);
  for (const state of states.keys()) nextStates.push(inside(sweep.nextStates[sweep.states.indexOf(state)]));
  // A Scan infers its number of steps from a sequence or a stack, so it needs at least one.
  if (slices.size + stacked.length === 0) inside(anySlice);

  return {
    op: 'Scan',
    inputs: [
      ...[...states.keys()].map((state) => sweep.initial[sweep.states.indexOf(state)]),
      ...[...slices.keys()].map((slice) => outside.stackOf(slice)),
      ...captured.keys(),
    ],
    outputs: [
      ...[...states.keys()].map((state) => demand.finalStates.get(state) ?? valueLike(state)),
      ...demand.stacks.values(),
    ],
    attributes: {
      reverse: sweep.reverse,
      body: {
        states: [...states.values()],
        slices: [...slices.values()],
        captured: [...captured.values()],
        nodes,
        nextStates,
        stacked,
      },
    },
    origin: sweep.exit.origin,
  };
}

/** `nodes` in their order, with each of `additions` inserted before the first node that needs it. */
function withAdditions(nodes: readonly AnyNode[], additions: readonly AnyNode[]): AnyNode[] {
  const producers = producersOf([...nodes, ...additions]);
  const ordered = new Set<AnyNode>();
  const visit = (node: AnyNode | undefined): void => {
    if (!node || ordered.has(node)) return;
    for (const input of node.inputs) visit(producers.get(input));
    ordered.add(node);
  };
  nodes.forEach(visit);
  return [...ordered];
}

function rollLoop(plan: Plan, loop: number): Plan {
  const sweeps = markedSweeps(plan.nodes).filter((sweep) => sweep.loop === loop);
  if (sweeps.length === 0) return plan;
  const step = new LoopStep(plan.nodes, sweeps);
  const results = plan.results.map(({ value }) => value);
  if (results.some(step.varies)) {
    throw new TypeError(
      `The cell of ${describeOrigin(sweeps[0].exit.origin)} passes a tensor from a single step to code outside ` +
        'the layer. Return it as a state of the cell instead.',
    );
  }
  const readers = readerCounts(plan);
  const demands = sweeps.map((): LoopOutputs => ({ finalStates: new Map(), stacks: new Map() }));
  const stacks = stacksFor(step, sweeps, demands);

  // The nodes that replace each marker and each node of the step.
  const replacements = new Map<AnyNode, Node[]>(step.nodes.map((node) => [node, []]));
  for (const [index, sweep] of sweeps.entries()) {
    const links = (outputs: readonly Value[], sourceAt: (position: number) => Value): Node[] =>
      outputs.flatMap((output, position): Node[] => {
        if (!readers.has(output)) return [];
        return [
          { op: 'Reshape', inputs: [sourceAt(position)], outputs: [output], attributes: {}, origin: sweep.exit.origin },
        ];
      });
    for (const [position, output] of sweep.finalStates.entries()) {
      if (readers.has(output)) demands[index].finalStates.set(sweep.states[position], output);
    }
    replacements.set(sweep.enter, []);
    replacements.set(sweep.exit, [
      ...links(sweep.stacks, (position) => stacks.stackOf(sweep.stacked[position])),
      ...links(sweep.sums, (position) => sumOverSteps(stacks, sweep.summed[position])),
    ]);
  }
  // Build the backward loop first, since it adds to the outputs that the forward loop must produce.
  for (const [index, sweep] of [...sweeps.entries()].reverse()) {
    replacements.get(sweep.exit)?.unshift(scanFor(sweep, demands[index], step, stacks, sweeps[0].slices[0]));
  }
  const nodes = withAdditions(
    plan.nodes.flatMap((node) => replacements.get(node) ?? node),
    stacks.builder.nodes,
  );
  return { ...plan, nodes: nodesFor(nodes, results) as Node[] };
}

export function rollLoops(plan: Plan): Plan {
  const loops = new Set(markedSweeps(plan.nodes).map(({ loop }) => loop));
  return [...loops].reduce(rollLoop, plan);
}
