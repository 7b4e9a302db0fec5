/** Overrides `call` in tfjs's recurrent layers, to record a loop where tfjs would run every step. */

import { isDeepStrictEqual } from 'node:util';
import * as tf from '@tensorflow/tfjs';
import { layersOf, variableOf, weightsOf } from '../../model/layers.ts';
import { withOverrides } from '../../model/override.ts';
import { type Node, producersOf, sameShape, type Value } from '../../plan/plan.ts';
import { sliceOf, valueLike } from '../loops/markers.ts';
import { recordLoop, type StepResults } from './loop.ts';
import type { Recorder } from './recorder.ts';

type Recurrent = InstanceType<typeof tf.layers.RNN>;

interface CallOptions {
  readonly mask?: tf.Tensor | null;
  readonly training?: boolean;
  readonly initialState?: tf.Tensor[] | null;
}

/** Thrown if a layer's steps are not all the same. Tracing then restarts with that layer unrolled. */
export class NotALoop extends Error {
  readonly layer: tf.layers.Layer;

  constructor(layer: tf.layers.Layer, cause?: unknown) {
    super(`Layer "${layer.name}" cannot be traced as a loop.`, { cause });
    this.layer = layer;
  }
}

const swapRowsAndSteps = (x: tf.Tensor): tf.Tensor => tf.transpose(x, [...x.shape.keys()].with(0, 1).with(1, 0));

function initialStatesOf(layer: Recurrent, input: tf.Tensor): tf.Tensor[] {
  // tfjs's method evaluates a sum over zeros of the input's shape, so pass a single step to keep that cheap.
  const isPlain = layer.getInitialState === tf.layers.RNN.prototype.getInitialState;
  return layer.getInitialState(isPlain ? tf.slice(input, [0, 0], [-1, 1]) : input);
}

function maskSequence(mask: tf.Tensor, rank: number): tf.Tensor {
  const numbers = tf.cast(tf.cast(mask, 'bool'), 'float32');
  return swapRowsAndSteps(numbers.rank === rank - 1 ? tf.expandDims(numbers, -1) : numbers);
}

/** Returns the output and the next states. A masked row keeps its states, and outputs its first state. */
function runCell(
  layer: Recurrent,
  training: boolean | undefined,
  states: readonly tf.Tensor[],
  [input, mask]: readonly tf.Tensor[],
): tf.Tensor[] {
  const [output, ...next] = layer.cell.call([input, ...states], { training }) as tf.Tensor[];
  if (!mask) return [output, ...next];
  const skipped = tf.sub(tf.onesLike(mask), mask);
  const masked = (fresh: tf.Tensor, old: tf.Tensor): tf.Tensor => tf.add(tf.mul(fresh, mask), tf.mul(old, skipped));
  const kept = states.map((state, i) => masked(next[i], state));
  return [output === next[0] ? kept[0] : masked(output, states[0]), ...kept];
}

interface StepCall {
  readonly operands: readonly Value[];
  readonly results: readonly Value[];
}

/** Whether two calls of a cell, which together recorded `nodes`, compute the same function of their operands. */
function isSameStep(nodes: readonly Node[], first: StepCall, second: StepCall): boolean {
  const producers = producersOf(nodes);
  const twins = new Map(first.operands.map((operand, i) => [operand, second.operands[i]]));
  const allSame = (a: readonly Value[], b: readonly Value[]): boolean =>
    a.length === b.length && a.every((value, i) => same(value, b[i]));
  const same = (a: Value, b: Value): boolean => {
    if (twins.has(a)) return twins.get(a) === b;
    const [node, twin] = [producers.get(a), producers.get(b)];
    if (!node || !twin) return a === b || (a.data !== undefined && isDeepStrictEqual(a, b));
    twins.set(a, b);
    return (
      node.op === twin.op &&
      node.outputs.indexOf(a) === twin.outputs.indexOf(b) &&
      isDeepStrictEqual([node.attributes, node.outputs], [twin.attributes, twin.outputs]) &&
      allSame(node.inputs, twin.inputs)
    );
  };
  return allSame(first.results, second.results);
}

const sameItems = (a: readonly unknown[], b: readonly unknown[]): boolean =>
  a.length === b.length && a.every((item, i) => Object.is(item, b[i]));

function callAsLoop(
  recorder: Recorder,
  model: tf.LayersModel,
  loop: number,
  layer: Recurrent,
  input: tf.Tensor,
  { mask, training, initialState }: CallOptions,
): tf.Tensor | tf.Tensor[] {
  const giveUp = (cause?: unknown): never => {
    throw new NotALoop(layer, cause);
  };
  const values = (tensors: readonly tf.Tensor[]): Value[] => tensors.map((tensor) => recorder.valueOf(tensor));
  const weights = (): Value[] => values(weightsOf(model).map(variableOf));
  const fields = (): unknown[] => layersOf(layer.cell).flatMap((part) => Object.values(part).flat());
  const call = (states: readonly tf.Tensor[], slices: readonly tf.Tensor[]): StepCall & { tensors: tf.Tensor[] } => {
    const tensors = runCell(layer, training, states, slices);
    return { operands: values([...states, ...slices]), results: values(tensors), tensors };
  };
  const initial = initialState ?? initialStatesOf(layer, input);
  if (initial.length === 0 || initial.length !== [layer.cell.stateSize].flat().length) giveUp();
  const sequences = [swapRowsAndSteps(input), ...(mask ? [maskSequence(mask, input.rank)] : [])];
  const steps = input.shape[1] as number;

  // A cell draws its dropout masks in its first call, so the second call becomes the step. The first is only used to
  // check that both calls compute the same.
  const [firstNode, weightsBefore] = [recorder.builder.nodes.length, weights()];
  const first = call(
    values(initial).map((state) => recorder.placeholder(valueLike(state))),
    values(sequences).map((sequence) => recorder.placeholder(sliceOf(sequence))),
  );
  const [fieldsBefore, drawsBefore] = [fields(), recorder.draws.length];
  let outputState = -1;
  const step = (states: readonly tf.Tensor[], slices: readonly tf.Tensor[]): StepResults => {
    const second = call(states, slices);
    const [output, ...nextStates] = second.tensors;
    const repeats =
      recorder.draws.length === drawsBefore &&
      sameItems(weights(), weightsBefore) &&
      sameItems(fields(), fieldsBefore) &&
      nextStates.length === states.length &&
      nextStates.every(({ dtype, shape }, i) => dtype === states[i].dtype && sameShape(shape, states[i].shape)) &&
      isSameStep(recorder.builder.nodes.slice(firstNode), first, second);
    if (!repeats) giveUp();
    outputState = nextStates.indexOf(output);
    return { nextStates, stacked: layer.returnSequences || outputState < 0 ? [output] : [] };
  };
  const reverse = layer.goBackwards;
  const { finalStates, stacks } = recordLoop(recorder, { loop, steps, reverse, initial, sequences, step, giveUp });

  const outputOf = ([stack]: tf.Tensor[]): tf.Tensor => {
    // tfjs gives the outputs in the order that they were computed.
    if (layer.returnSequences) return reverse ? tf.reverse(swapRowsAndSteps(stack), 1) : swapRowsAndSteps(stack);
    return finalStates[outputState] ?? tf.squeeze(tf.slice(stack, reverse ? 0 : steps - 1, 1), [0]);
  };
  return layer.returnState ? [outputOf(stacks), ...finalStates] : outputOf(stacks);
}

/** Runs `body`, in which every recurrent layer but the `unrolled` ones is recorded as a loop. */
export function withLoops<R>(
  recorder: Recorder,
  model: tf.LayersModel,
  unrolled: ReadonlySet<tf.layers.Layer>,
  body: () => R,
): R {
  const { prototype } = tf.layers.RNN;
  const callEachStep = prototype.call;
  let loops = 0;
  let isInLoop = false;
  function call(this: Recurrent, inputs: tf.Tensor | tf.Tensor[], options?: CallOptions): tf.Tensor | tf.Tensor[] {
    const [input, ...others] = [inputs].flat();
    const isSequence = others.length === 0 && input.rank >= 3 && (input.shape[1] as number) > 1;
    if (isInLoop || unrolled.has(this) || !isSequence) return callEachStep.call(this, inputs, options as never);
    isInLoop = true;
    try {
      return tf.tidy(() => callAsLoop(recorder, model, loops++, this, input, options ?? {}));
    } catch (error) {
      // Once unrolled, the layer either works or raises tfjs's own error.
      throw error instanceof NotALoop ? error : new NotALoop(this, error);
    } finally {
      isInLoop = false;
    }
  }
  return withOverrides(prototype, { call }, body);
}
