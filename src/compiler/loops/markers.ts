/**
 * A recurrent layer is traced for a single step, whose nodes stay in the main plan between two marker nodes. Its
 * gradient gets two more markers. Unification and the passes can therefore treat a step like any other code, and the
 * backward step reads the forward step's values directly. `rollLoops` finally replaces all markers with `Scan` nodes.
 */
import type { Builder } from '../../plan/builder.ts';
import type { AnyNode, BackendNode, Value } from '../../plan/plan.ts';

const ENTER = 'loop.Enter';
const EXIT = 'loop.Exit';

/** One run of a loop over all its steps: either the forward pass or the gradient. */
export interface Sweep {
  readonly loop: number;
  readonly isGradient: boolean;
  readonly steps: number;
  readonly reverse: boolean;
}

export interface LoopEntry {
  readonly initial: readonly Value[];
  readonly sequences: readonly Value[];
  readonly states: readonly Value[];
  readonly slices: readonly Value[];
}

export interface StepOutputs {
  readonly nextStates: readonly Value[];
  readonly stacked: readonly Value[];
  readonly summed: readonly Value[];
}

/** The results of the whole loop: one value for each of the `StepOutputs`. */
export interface Totals {
  readonly finalStates: readonly Value[];
  readonly stacks: readonly Value[];
  readonly sums: readonly Value[];
}

export interface MarkedSweep extends Sweep, LoopEntry, StepOutputs, Totals {
  readonly enter: AnyNode;
  readonly exit: AnyNode;
}

export const valueLike = ({ dtype, shape }: Value): Value => ({ dtype, shape });
export const sliceOf = ({ dtype, shape }: Value): Value => ({ dtype, shape: shape.slice(1) });
export const stackLike = ({ dtype, shape }: Value, steps: number): Value => ({ dtype, shape: [steps, ...shape] });

export function markEntry(
  builder: Builder<BackendNode>,
  sweep: Sweep,
  initial: readonly Value[],
  sequences: readonly Value[],
): LoopEntry {
  const [states, slices] = [initial.map(valueLike), sequences.map(sliceOf)];
  builder.emitMany(ENTER, [...initial, ...sequences], [...states, ...slices], {
    loop: sweep.loop,
    isGradient: Number(sweep.isGradient),
    steps: sweep.steps,
    reverse: Number(sweep.reverse),
  });
  return { initial, sequences, states, slices };
}

/** `anchors` are outputs of the loop's earlier markers. Reading them keeps those markers from being pruned. */
export function markExit(
  builder: Builder<BackendNode>,
  sweep: Sweep,
  { nextStates, stacked, summed }: StepOutputs,
  anchors: readonly Value[],
): Totals {
  const finalStates = nextStates.map(valueLike);
  const stacks = stacked.map((value) => stackLike(value, sweep.steps));
  const sums = summed.map(valueLike);
  builder.emitMany(EXIT, [...nextStates, ...stacked, ...summed, ...anchors], [...finalStates, ...stacks, ...sums], {
    loop: sweep.loop,
    isGradient: Number(sweep.isGradient),
    states: nextStates.length,
    stacks: stacked.length,
  });
  return { finalStates, stacks, sums };
}

/** The sweeps among `nodes`, in the order that they end. */
export function markedSweeps(nodes: readonly AnyNode[]): MarkedSweep[] {
  const numbersOf = (node: AnyNode): Record<string, number> => node.attributes as Record<string, number>;
  const entries = nodes.filter(({ op }) => op === ENTER);
  return nodes
    .filter(({ op }) => op === EXIT)
    .map((exit) => {
      const { loop, isGradient, states, stacks } = numbersOf(exit);
      const enter = entries.find(
        (node) => numbersOf(node).loop === loop && numbersOf(node).isGradient === isGradient,
      ) as AnyNode;
      const { steps, reverse } = numbersOf(enter);
      return {
        loop,
        isGradient: isGradient === 1,
        steps,
        reverse: reverse === 1,
        enter,
        exit,
        initial: enter.inputs.slice(0, states),
        sequences: enter.inputs.slice(states),
        states: enter.outputs.slice(0, states),
        slices: enter.outputs.slice(states),
        nextStates: exit.inputs.slice(0, states),
        stacked: exit.inputs.slice(states, states + stacks),
        summed: exit.inputs.slice(states + stacks, exit.outputs.length),
        finalStates: exit.outputs.slice(0, states),
        stacks: exit.outputs.slice(states, states + stacks),
        sums: exit.outputs.slice(states + stacks),
      };
    });
}
