/** Tracks an input's ids through a plan, mainly to find the embedding tables in which they are looked up. */

import { PREDICATES } from '../../plan/operators.ts';
import { isOneOf, type Node, producersOf, type Value } from '../../plan/plan.ts';
import { type AxisLayout, type Domain, fillerRun, mergedRuns, wholeRun } from './layout.ts';
import { axesOf, axisLength, type ValueAxis } from './links.ts';

/** The input slot that a value's ids come from, and the constant that has been added to them. */
interface IdSource {
  readonly input: Domain;
  readonly slot: number;
  readonly offset: number;
}

export const DATA_MOVEMENT: ReadonlySet<string> = new Set([
  'Cast',
  'Reshape',
  'Transpose',
  'Concat',
  'Split',
  'Slice',
  'Expand',
  'Tile',
]);

/** Returns a function that maps a reshaped, sliced or repeated value back to its source. */
export function originalsIn(nodes: readonly Node[]): (value: Value) => Value {
  const producers = producersOf(nodes);
  const originalOf = (value: Value): Value => {
    const node = producers.get(value);
    return node?.inputs.length === 1 && DATA_MOVEMENT.has(node.op) ? originalOf(node.inputs[0]) : value;
  };
  return originalOf;
}

export interface IdUse {
  readonly node: Node;
  readonly domains: readonly Domain[];
  /** The axis that the ids index. Absent if the node treats the ids as ordinary numbers. */
  readonly axis?: ValueAxis;
  /** Also absent if the ids of several columns overlap, or exceed the length of the axis. */
  readonly layout?: AxisLayout;
}

type LayoutOf = (axis: ValueAxis) => AxisLayout | undefined;

const domainOf = ({ input, slot }: IdSource): Domain => input.idsAt?.(slot) as Domain;

/** The slot's position along an axis with this layout, if the axis contains the slot. */
function positionOf({ input, slot }: IdSource, layout: AxisLayout): number | undefined {
  let start = 0;
  for (const { domain, from, count, repeat } of layout) {
    if (domain === input && slot >= from && slot < from + count) return start + (slot - from) * repeat;
    start += count * repeat;
  }
  return undefined;
}

function lookupIn(axis: ValueAxis, ids: readonly IdSource[], node: Node): IdUse {
  const ranges = ids
    .map((each) => ({ domain: domainOf(each), offset: each.offset }))
    .sort((a, b) => a.offset - b.offset)
    .filter(({ domain, offset }, i, all) => domain !== all[i - 1]?.domain || offset !== all[i - 1].offset);
  let end = 0;
  const runs = ranges.flatMap(({ domain, offset }) => {
    const gap = offset - end;
    end = offset + domain.size;
    return [fillerRun(gap), wholeRun(domain)];
  });
  runs.push(fillerRun(axisLength(axis) - end));
  const layout = runs.every(({ count }) => count >= 0) ? mergedRuns(runs) : undefined;
  return { axis, layout, domains: ranges.map(({ domain }) => domain), node };
}

/** Whether the node only tests ids against 0. That is safe, because id 0 never changes its meaning. */
function isMask(node: Node, originalOf: (value: Value) => Value): boolean {
  if (node.op === 'Cast') return node.outputs[0].dtype === 'bool';
  return (
    isOneOf(node, PREDICATES) &&
    node.inputs.map(originalOf).some(({ data }) => data?.every((value: number) => value === 0))
  );
}

/** The axis that the node indexes with ids: the rows of a table, or the positions of a one-hot vector. */
function rowsPickedBy(node: Node, holdsIds: (value: Value) => boolean): ValueAxis | undefined {
  if (node.op === 'Gather' && holdsIds(node.inputs[1])) return [node.inputs[0], node.attributes.axis];
  const isCount = ({ data, shape }: Value): boolean =>
    shape.length === 1 && shape[0] > 1 && data?.every((id: number, position: number) => id === position) === true;
  return node.op === 'Equal' && node.inputs.some(isCount) ? axesOf(node.outputs[0]).at(-1) : undefined;
}

/** The sources of the ids in `output`, or undefined if the node turns ids into something else. */
function passedTo(
  output: Value,
  node: Node,
  ids: readonly IdSource[],
  layoutOf: LayoutOf,
): readonly IdSource[] | undefined {
  const [x] = node.inputs;
  const constant = node.inputs.find(({ data }) => data)?.data;
  if (node.op === 'Add' && constant) {
    // Several columns may share one table, each starting at its own offset.
    const layout = layoutOf([output, output.shape.length - 1]) ?? [];
    const shifted = ids.map((each) => ({
      ...each,
      offset: each.offset + constant[constant.length === 1 ? 0 : (positionOf(each, layout) ?? -1)],
    }));
    return shifted.every(({ offset }) => Number.isInteger(offset)) ? shifted : undefined;
  }
  if (node.op === 'Gather' && constant) {
    const layout = layoutOf([x, node.attributes.axis]);
    return layout ? ids.filter((each) => constant.includes(positionOf(each, layout) ?? -1)) : ids;
  }
  if (node.op === 'Slice' || node.op === 'Split') {
    const layouts = axesOf(output)
      .filter((axis) => axisLength(axis) !== x.shape[axis[1]])
      .map(layoutOf);
    return ids.filter((each) => layouts.every((layout) => !layout || positionOf(each, layout) !== undefined));
  }
  return DATA_MOVEMENT.has(node.op) ? ids : undefined;
}

/** `layoutOf` must already include the layouts that follow from the inputs' slots. */
export function findIdUses(nodes: readonly Node[], inputs: ReadonlyMap<Value, Domain>, layoutOf: LayoutOf): IdUse[] {
  const holds = new Map<Value, readonly IdSource[]>();
  for (const [value, input] of inputs) {
    const slots = [...Array(input.size).keys()].filter((slot) => input.idsAt?.(slot));
    const ids = slots.map((slot) => ({ input, slot, offset: 0 }));
    holds.set(value, ids);
  }
  const originalOf = originalsIn(nodes);
  const uses: IdUse[] = [];
  for (const node of nodes) {
    const ids = node.inputs.flatMap((value) => holds.get(value) ?? []);
    if (ids.length === 0 || isMask(node, originalOf)) continue;
    const rows = rowsPickedBy(node, (value) => Boolean(holds.get(value)?.length));
    if (rows) {
      uses.push(lookupIn(rows, ids, node));
      continue;
    }
    for (const output of node.outputs) {
      const passed = passedTo(output, node, ids, layoutOf);
      if (passed) holds.set(output, passed);
      else uses.push({ node, domains: ids.map(domainOf) });
    }
  }
  return uses;
}
