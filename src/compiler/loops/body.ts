import type { AnyNode, Node, NodeOf, Value } from '../../plan/plan.ts';
import { isProduct, type Stacks } from './batching.ts';
import { alike, type MarkedSweep } from './markers.ts';
import type { LoopStep } from './step.ts';

/** The outputs that a loop must produce, keyed by the value of the traced step that each comes from. */
export interface LoopOutputs {
  readonly finalStates: Map<Value, Value>;
  readonly stacks: Map<Value, Value>;
}

/** Builds the `Scan` for one sweep, with only the states, sequences and captured values that `demand` needs. */
export function scanFor(
  sweep: MarkedSweep,
  demand: LoopOutputs,
  step: LoopStep,
  outside: Stacks,
  anySlice: Value,
): NodeOf<'Scan'> {
  // Each map takes a value of the traced step to its counterpart in the body.
  const [states, slices, captured, computed] = Array.from({ length: 4 }, () => new Map<Value, Value>());
  const nodes: Node[] = [];

  const placeOf = (value: Value, node: AnyNode | undefined): Map<Value, Value> => {
    if (!step.varies(value)) return captured;
    if (sweep.states.includes(value)) return states;
    if (!node || (isProduct(node) && step.isKnownAhead(value))) return slices;
    return sweep.isGradient && step.isForward(value) && !step.isRecomputable(value) ? slices : computed;
  };
  const inside = (value: Value): Value => {
    if (value.data) return value;
    const node = step.producer(value);
    const place = placeOf(value, node);
    if (place === computed && node && !computed.has(value)) {
      const copy = { ...node, inputs: node.inputs.map(inside), outputs: node.outputs.map(alike) } as Node;
      for (const [i, output] of node.outputs.entries()) computed.set(output, copy.outputs[i]);
      nodes.push(copy);
    }
    if (!place.has(value)) place.set(value, alike(value));
    return place.get(value) as Value;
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
      ...[...states.keys()].map((state) => demand.finalStates.get(state) ?? alike(state)),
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
