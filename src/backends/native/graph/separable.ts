/**
 * Whether threads can each run a plan on their own rows. That holds when rows interact only in reductions over all of
 * them. A contrastive loss, for example, needs all rows together.
 */
import type { Node, NodeOf, Plan, Shape, Value } from '../../../plan/plan.ts';
import { type Draw, hasClosedForm } from '../../../plan/random.ts';
import { elementCount } from '../../../plan/shapes.ts';

/** On an axis of length k × rows, each row has `run` adjacent elements, and that pattern repeats `k / run` times. */
type Run = number;
/** The value is constant along the row axis, so it is compatible with any run. */
const ANY: Run = 0;
/** Concatenated from different runs. Such a value can only be a result whose order does not matter. */
const MIXED: Run = -1;

const rowAxis = (shape: Shape): number => shape.findIndex((length) => length < 0);
const trailing = (shape: Shape): number => elementCount(shape.slice(rowAxis(shape) + 1));

/** The run of a node's outputs, given that of its inputs, or undefined if it mixes rows. */
function runAfter(node: Node, run: Run): Run | undefined {
  const [from, to] = [node.inputs[0]?.shape ?? [], node.outputs[0].shape];
  const axis = rowAxis(from);
  const keepsRowsWhole = (lengths: readonly number[]): boolean => lengths.every((length) => length % (run || 1) === 0);
  switch (node.op) {
    case 'Range':
      return to[0] < 0 ? undefined : run;
    case 'Tile':
      return axis < 0 && rowAxis(to) >= 0 ? from[rowAxis(to)] : run;
    case 'Reshape': {
      if (axis < 0 || trailing(from) === trailing(to)) return run;
      const next = ((run || -from[axis]) * trailing(from)) / trailing(to);
      return Number.isInteger(next) && to[rowAxis(to)] % next === 0 ? next : undefined;
    }
    case 'Slice': {
      if (axis < 0) return run;
      const { fixed, perRow } = node.attributes.starts[axis];
      const isPlain = fixed === 0 && node.attributes.steps[axis] === 1 && to[axis] < 0;
      return isPlain && keepsRowsWhole([perRow, to[axis]]) ? run : undefined;
    }
    case 'Split':
      return axis < 0 || keepsRowsWhole(node.outputs.map(({ shape }) => shape[axis])) ? run : undefined;
    case 'Concat':
      return axis < 0 || keepsRowsWhole(node.inputs.map(({ shape }) => shape[axis])) ? run : MIXED;
    case 'Gather':
    case 'Softmax':
    case 'CumSum':
    case 'ArgMax':
    case 'ArgMin':
      return node.attributes.axis === axis ? undefined : run;
    case 'SegmentSum':
      return to[0] < 0 ? undefined : run;
    case 'Einsum': {
      const letters = node.attributes.equation.split('->')[0].replaceAll(',', '');
      const lengths = node.inputs.flatMap(({ shape }) => shape);
      return new Set([...letters].filter((_, place) => lengths[place] < 0)).size > 1 ? undefined : run;
    }
    default:
      return run;
  }
}

/** A loop has no barriers, so every value that changes between iterations must have a row axis. */
function followLoop({ inputs, outputs, attributes: { body } }: NodeOf<'Scan'>, runs: Map<Value, Run>): boolean {
  const grows = ({ shape }: Value): boolean => rowAxis(shape) >= 0;
  const link = (from: readonly Value[], to: readonly Value[]): void => {
    for (const [index, value] of to.entries())
      if (grows(value)) runs.set(value, runs.get(from[index]) || -value.shape[rowAxis(value.shape)]);
  };
  link(inputs, [...body.states, ...body.slices, ...body.captured]);
  const keepsRows = body.nodes.every((node) => node.outputs.every(grows) || !node.inputs.some(grows));
  if (!keepsRows || ![...body.states, ...body.slices, ...body.stacked].every(grows) || !follow(body.nodes, runs))
    return false;
  link([...body.nextStates, ...body.stacked], outputs);
  return body.states.every((state, index) => runs.get(state) === runs.get(outputs[index]));
}

function follow(nodes: readonly Node[], runs: Map<Value, Run>): boolean {
  return nodes.every((node) => {
    if (node.op === 'Scan') return followLoop(node, runs);
    const met = new Set(node.inputs.flatMap((input) => runs.get(input) || []));
    const agreed = met.size > 1 && node.op === 'Concat' ? MIXED : ([...met][0] ?? ANY);
    if (met.has(MIXED) || (met.size > 1 && agreed !== MIXED)) return false;
    const run = runAfter(node, agreed);
    for (const output of node.outputs) if (run !== undefined && rowAxis(output.shape) >= 0) runs.set(output, run);
    return run !== undefined && node.outputs.every(({ shape }) => shape.filter((length) => length < 0).length <= 1);
  });
}

export function isSeparable({ inputs, nodes, results }: Plan, draws: readonly Draw[]): boolean {
  // Each thread computes these draws itself. All other inputs must have the rows as their outermost axis.
  const computed = ({ kind, index }: Plan['inputs'][number]): boolean =>
    kind === 'random' && hasClosedForm(draws[index]);
  const runs = new Map<Value, Run>();
  const startsWithRows = ({ shape }: Value): boolean => elementCount(shape.slice(0, Math.max(0, rowAxis(shape)))) === 1;
  for (const input of inputs) {
    const { shape } = input.value;
    if (shape.filter((length) => length < 0).length > 1 || !(computed(input) || startsWithRows(input.value)))
      return false;
    if (rowAxis(shape) >= 0) runs.set(input.value, -shape[rowAxis(shape)]);
  }
  if (!follow(nodes, runs)) return false;
  return results.every(({ kind, value }) => {
    const run = runs.get(value);
    if (!run || kind === 'sparseIds' || kind === 'sparseRows') return true;
    return startsWithRows(value) && run === -value.shape[rowAxis(value.shape)];
  });
}
