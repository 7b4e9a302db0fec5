/** Records a loop by tracing one step, and puts the whole loop on tfjs's gradient tape as a single operation. */
import * as tf from '@tensorflow/tfjs';
import { type Builder, scalar } from '../../plan/builder.ts';
import type { BackendNode, Value } from '../../plan/plan.ts';
import { markEntry, markExit, type Sweep } from '../loops/markers.ts';
import type { Recorder } from './recorder.ts';

interface TapeNode {
  readonly id: number;
  readonly kernelName: string;
  /** Before tfjs calls `gradient`, it prunes these to the inputs whose gradients it needs. */
  readonly inputs: tf.NamedTensorMap;
  readonly outputs: readonly tf.Tensor[];
  readonly saved: readonly tf.Tensor[];
  gradient(this: TapeNode, dys: readonly (tf.Tensor | null)[]): Record<string, () => tf.Tensor>;
}

/** Undefined while tfjs records nothing. */
function activeTape(): TapeNode[] | undefined {
  const { gradientDepth, kernelDepth, activeTape: tape } = tf.engine().state;
  return gradientDepth > 0 && kernelDepth === 0 ? (tape as unknown as TapeNode[]) : undefined;
}

/** The tensors that `results` are computed from, and that no node of the tape made. */
function sourcesOf(tape: readonly TapeNode[], results: readonly tf.Tensor[]): tf.Tensor[] {
  const needed = new Set(results);
  for (const { inputs, outputs } of tape.toReversed()) {
    if (outputs.filter((output) => needed.delete(output)).length === 0) continue;
    for (const input of Object.values(inputs)) needed.add(input);
  }
  return [...needed];
}

/** Backpropagates `seeds` through the tape to `sources`. A source that no result depends on gets no gradient. */
function backpropagate(
  tape: readonly TapeNode[],
  seeds: readonly (readonly [result: tf.Tensor, gradient: tf.Tensor])[],
  sources: readonly tf.Tensor[],
): Map<tf.Tensor, tf.Tensor> {
  const dependent = new Set(sources);
  for (const { inputs, outputs } of tape) {
    if (Object.values(inputs).some((input) => dependent.has(input)))
      for (const output of outputs) dependent.add(output);
  }
  const gradients = new Map<tf.Tensor, tf.Tensor>();
  const accumulate = (tensor: tf.Tensor, gradient: tf.Tensor): void => {
    if (gradient.dtype !== 'float32' || !tf.util.arraysEqual(gradient.shape, tensor.shape)) {
      throw new Error(`A tensor of shape [${tensor.shape}] got a gradient of ${gradient.dtype}[${gradient.shape}].`);
    }
    const earlier = gradients.get(tensor);
    gradients.set(tensor, earlier ? tf.add(earlier, gradient) : gradient);
  };
  for (const [result, gradient] of seeds) accumulate(result, gradient);
  for (const node of tape.toReversed()) {
    if (!node.outputs.some((output) => dependent.has(output) && gradients.has(output))) continue;
    const byInput = node.gradient(node.outputs.map((output) => gradients.get(output) ?? null));
    for (const [name, input] of Object.entries(node.inputs))
      if (dependent.has(input)) accumulate(input, byInput[name]());
  }
  return gradients;
}

export interface StepResults {
  readonly nextStates: readonly tf.Tensor[];
  readonly stacked: readonly tf.Tensor[];
}

export interface TracedLoop extends Omit<Sweep, 'isGradient'> {
  readonly initial: readonly tf.Tensor[];
  readonly sequences: readonly tf.Tensor[];
  step(states: readonly tf.Tensor[], slices: readonly tf.Tensor[]): StepResults;
  /** Called with the reason when the loop's gradient cannot be recorded. */
  giveUp(cause: unknown): never;
}

/** A forward sweep as it was recorded. */
interface Recorded extends StepResults {
  readonly states: readonly tf.Tensor[];
  readonly slices: readonly tf.Tensor[];
  /** What the step reads from outside. */
  readonly captured: readonly tf.Tensor[];
  readonly tape: readonly TapeNode[];
  readonly anchor: Value;
}

const markerBuilder = (recorder: Recorder): Builder<BackendNode> => recorder.builder as Builder<BackendNode>;

/**
 * `dys` are the gradients of the final states and the stacks. `wanted` holds indices into [...states, ...slices,
 * ...captured], and the result maps those indices to gradients.
 */
function recordGradient(
  recorder: Recorder,
  sweep: Sweep,
  { states, slices, captured, nextStates, stacked, tape, anchor }: Recorded,
  dys: readonly (tf.Tensor | null)[],
  wanted: readonly number[],
): Map<number, Value> {
  const builder = markerBuilder(recorder);
  const { origin } = builder;
  const orZeros = (gradient: tf.Tensor | null | undefined, { shape }: tf.Tensor): Value =>
    gradient ? recorder.valueOf(gradient) : builder.expand(scalar(0), shape);
  const reached = stacked.flatMap((result, i) => {
    const dy = dys[states.length + i];
    return dy ? [{ result, sequence: recorder.valueOf(dy) }] : [];
  });
  const entry = markEntry(
    builder,
    sweep,
    states.map((state, i) => orZeros(dys[i], state)),
    reached.map(({ sequence }) => sequence),
  );
  const seeds = [
    ...nextStates.map((result, i) => [result, recorder.placeholder(entry.states[i])] as const),
    ...reached.map(({ result }, i) => [result, recorder.placeholder(entry.slices[i])] as const),
  ];
  const operands = [...states, ...slices, ...captured];
  const isWanted = (operand: tf.Tensor): boolean => wanted.includes(operands.indexOf(operand));
  const groups = [states, slices.filter(isWanted), captured.filter(isWanted)];
  const gradients = backpropagate(tape, seeds, groups.flat());

  builder.origin = origin;
  const [ofStates, ofSlices, ofCaptured] = groups.map((group) => group.map((x) => orZeros(gradients.get(x), x)));
  const { finalStates, stacks, sums } = markExit(
    builder,
    sweep,
    { nextStates: ofStates, stacked: ofSlices, summed: ofCaptured },
    [entry.states[0], anchor],
  );
  const totals = [...finalStates, ...stacks, ...sums];
  return new Map(groups.flat().map((operand, i) => [operands.indexOf(operand), totals[i]]));
}

/** The loop must have at least one state. */
export function recordLoop(recorder: Recorder, loop: TracedLoop): { finalStates: tf.Tensor[]; stacks: tf.Tensor[] } {
  const builder = markerBuilder(recorder);
  const { origin } = builder;
  const values = (tensors: readonly tf.Tensor[]): Value[] => tensors.map((tensor) => recorder.valueOf(tensor));
  const tensors = (list: readonly Value[]): tf.Tensor[] => list.map((value) => recorder.placeholder(value));
  const sweep: Sweep = { loop: loop.loop, steps: loop.steps, reverse: loop.reverse, isGradient: false };

  const entry = markEntry(builder, sweep, values(loop.initial), values(loop.sequences));
  const [states, slices] = [tensors(entry.states), tensors(entry.slices)];
  const outerTape = activeTape();
  const start = outerTape?.length ?? 0;
  const { nextStates, stacked } = loop.step(states, slices);
  const yielded = { nextStates: values(nextStates), stacked: values(stacked), summed: [] };
  const totals = markExit(builder, sweep, yielded, [entry.states[0]]);
  const [finalStates, stacks] = [tensors(totals.finalStates), tensors(totals.stacks)];
  if (!outerTape) return { finalStates, stacks };

  const tape = outerTape.splice(start);
  const sources = sourcesOf(tape, [...nextStates, ...stacked]);
  const captured = sources.filter((source) => !states.includes(source) && !slices.includes(source));
  // An operand that the step ignores must get no gradient, not zeros, or its weights would count as trained.
  const isRead = [...states, ...slices, ...captured].map((operand) => sources.includes(operand));
  const operands = [...[...loop.initial, ...loop.sequences, ...captured].entries()].filter(([i]) => isRead[i]);
  const recorded = { states, slices, captured, nextStates, stacked, tape, anchor: totals.finalStates[0] };
  outerTape.push({
    id: tf.engine().state.nextTapeNodeId++,
    kernelName: 'Scan',
    inputs: Object.fromEntries(operands),
    outputs: [...finalStates, ...stacks],
    saved: tape.flatMap(({ saved }) => saved),
    gradient(dys) {
      try {
        if (activeTape()) throw new Error('The gradient of a loop has no gradient itself.');
        builder.origin = origin;
        const backward = { ...sweep, reverse: !sweep.reverse, isGradient: true };
        const gradients = recordGradient(recorder, backward, recorded, dys, Object.keys(this.inputs).map(Number));
        return Object.fromEntries([...gradients].map(([i, value]) => [i, () => recorder.placeholder(value)]));
      } catch (error) {
        return loop.giveUp(error);
      }
    },
  });
  return { finalStates, stacks };
}
