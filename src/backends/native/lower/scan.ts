/** A recurrent layer as a loop: the kernels of its body are emitted once, and run at every step. */
import type { Node, Value } from '../../../plan/plan.ts';
import type { KernelBuilder } from '../graph/builder.ts';
import { accessesOf, type Buffer, isPerThread, type Kernel } from '../graph/kernel.ts';
import { plus, scaled } from '../graph/size.ts';
import { type Tensor, type View, withLeaves } from '../graph/tensor.ts';
import type { OpCall } from './lowering.ts';
import type { Scope } from './nodes.ts';

/** The slice of a sequence for the current iteration. */
function sliceOf(sequence: View, reverse: boolean): View {
  const [steps, ...shape] = sequence.shape;
  return withLeaves(sequence, shape, ({ offset, strides: [stride, ...strides], ...rest }) => ({
    ...rest,
    strides,
    offset: reverse ? plus(offset, scaled(stride, steps - 1)) : offset,
    perIteration: scaled(stride, reverse ? -1 : 1),
  }));
}

/** Wraps the kernels from index `first` on in a loop, and hoists the loop-invariant ones, such as weight packing. */
function closeLoop({ kernels }: KernelBuilder, first: number, iterations: number): void {
  const body = kernels.splice(first);
  const changing = new Set<Buffer | undefined>();
  const changes = (kernel: Kernel): boolean =>
    isPerThread(kernel) ||
    kernel.overwrites === true ||
    accessesOf(kernel).some(({ buffer, perIteration }) => perIteration || changing.has(buffer));
  for (let known = -1; known < changing.size; ) {
    known = changing.size;
    for (const { stores } of body.filter(changes)) for (const { access } of stores) changing.add(access.buffer);
  }
  const loop = { iterations };
  kernels.push(
    ...body.filter((kernel) => !changes(kernel)),
    ...body.filter(changes).map((kernel) => ({ ...kernel, loop })),
  );
}

export function lowerScan(
  { builder, operands, attributes: { body, reverse }, outputs }: OpCall<'Scan'>,
  scopeOf: (nodes: readonly Node[], results: readonly Value[]) => Scope,
): Tensor[] {
  const { origin } = builder;
  const given = [...operands];
  const states = given.splice(0, body.states.length).map((initial) => builder.copy(initial));
  const sequences = given.splice(0, body.slices.length).map((sequence) => builder.stored(sequence));
  const captured = given.map((tensor) => builder.reusable(tensor));
  const stacks = outputs.slice(states.length).map(({ shape }) => builder.allocate(shape));

  const first = builder.kernels.length;
  const scope = scopeOf(body.nodes, [...body.nextStates, ...body.stacked]);
  const slots = stacks.map((stack) => sliceOf(stack, reverse));
  for (const [index, value] of body.stacked.entries()) scope.places.set(value, slots[index]);
  const tensors = [...states, ...sequences.map((sequence) => sliceOf(sequence, reverse)), ...captured];
  for (const [index, value] of [...body.states, ...body.slices, ...body.captured].entries())
    scope.define(value, tensors[index]);
  scope.lower();
  builder.origin = origin;
  for (const [index, value] of body.stacked.entries()) {
    if (scope.tensorOf(value) !== slots[index]) builder.store(slots[index], scope.tensorOf(value).expr);
  }
  // Every new state is complete before any old one is overwritten.
  const isState = (tensor: View): boolean =>
    states.some(({ expr }) => expr.access.buffer === tensor.expr.access.buffer);
  const next = body.nextStates.map((value) => {
    const view = builder.stored(scope.tensorOf(value));
    return isState(view) ? builder.copy(view) : view;
  });
  for (const [index, { shape, expr }] of states.entries()) {
    builder.add({ shape, stores: [{ access: expr.access, value: next[index].expr }], overwrites: true });
  }
  closeLoop(builder, first, [...sequences, ...stacks][0].shape[0]);
  // The body's cached padded or packed copies of a state predate the last iteration, so return a new tensor.
  return [...states.map((state) => builder.copy(state)), ...stacks];
}
