/** Cuts a plan into graphs, each ending where a share of the gradients is complete or a kernel must run. */

import { type Binding, type BufferKind, DECOY, type Graph, type KernelCall } from '../backends/programs.ts';
import {
  KERNELS,
  type Node,
  nodesFor,
  type Plan,
  type Port,
  producersOf,
  type ResultKind,
  sizeOf,
  type Value,
} from '../plan/plan.ts';
import { encodeModel, type NamedValue } from './onnx/encode.ts';
import { operandsOf } from './passes/rewrite.ts';

type Result = Port<ResultKind>;

const isGradient = ({ kind }: Result): boolean => kind === 'gradient' || kind === 'sparseIds' || kind === 'sparseRows';

/** A buffer takes elements in any shape, so a node can write into it directly even if a reshape follows. */
function beforeReshapes(value: Value, producers: ReadonlyMap<Value, Node>): Value {
  const node = producers.get(value);
  return node?.op === 'Reshape' ? beforeReshapes(node.inputs[0] as Value, producers) : value;
}

/**
 * Groups dense gradients, in the order that they are computed, into at most `count` shares of similar size. For each
 * stage, `groups` has the places of its results in the plan's list, and `stages` the weights that it completes.
 */
export function groupResults({ nodes, results }: Plan, count: number): { groups: number[][]; stages: number[][] } {
  const places = new Map(nodes.flatMap((node, place) => node.outputs.map((output) => [output, place])));
  const dense = results
    .filter(({ kind }) => kind === 'gradient')
    .sort((a, b) => (places.get(a.value) ?? -1) - (places.get(b.value) ?? -1));
  const share = dense.reduce((total, { value }) => total + sizeOf(value.shape), 0) / count;
  const groups = [results.filter((result) => !isGradient(result))];
  let filled = 0;
  for (const result of dense) {
    const size = sizeOf(result.value.shape);
    // Cut before the gradient that would overshoot by more than the stage now falls short, but never for a trifle.
    if (groups.length < count && filled + size / 2 > share && Math.min(filled, size) >= share / 4) {
      groups.push([]);
      filled = 0;
    }
    groups[groups.length - 1].push(result);
    filled += size;
  }
  groups[groups.length - 1].push(...results.filter((result) => isGradient(result) && result.kind !== 'gradient'));
  return {
    groups: groups.map((group) => group.map((result) => results.indexOf(result))),
    stages: groups.map((group) => [...new Set(group.filter(isGradient).map(({ index }) => index))]),
  };
}

function bound({ kind, index, value }: Port<BufferKind>): Binding {
  return { name: `${kind}_${index}`, kind, index, dtype: value.dtype, shape: value.shape };
}

function encodeGraph(inputs: Port<BufferKind>[], nodes: Node[], outputs: Port<BufferKind>[]): Omit<Graph, 'kernels'> {
  const rows: Value = { dtype: 'int64', shape: [1] };
  const fed = [...inputs, { kind: 'rows', index: 0, value: rows } as const];
  const named = (port: Port<BufferKind>): NamedValue => ({ name: bound(port).name, value: port.value });
  const onnx = encodeModel({ inputs: fed.map(named), nodes, outputs: outputs.map(named), decoy: DECOY }, rows);
  return { onnx, inputs: fed.map(bound), outputs: outputs.map(bound) };
}

/** The kernels among `nodes` that wait for no other node after a kernel, and the values that must wait for any. */
function nextKernels(nodes: readonly Node[]): { kernels: Node[]; later: Set<Value | undefined> } {
  const kernels: Node[] = [];
  const later = new Set<Value | undefined>();
  const blocked = new Set<Value | undefined>();
  for (const node of nodes) {
    const isKernel = node.domain === KERNELS;
    if (!isKernel && !node.inputs.some((input) => later.has(input))) continue;
    const isReady = isKernel && !node.inputs.some((input) => blocked.has(input));
    if (isReady) kernels.push(node);
    for (const output of node.outputs) {
      later.add(output);
      if (!isReady) blocked.add(output);
    }
  }
  return { kernels, later };
}

/** One graph and the kernels after it. */
interface Part {
  readonly results: readonly Result[];
  readonly nodes: Node[];
  readonly kernels: readonly Node[];
  readonly reads: ReadonlySet<Value | undefined>;
  readonly writes: ReadonlySet<Value>;
}

/** The parts of one stage. Their nodes are added to `taken`. */
function partsFor(results: readonly Result[], all: readonly Node[], taken: Set<Node>): Part[] {
  const open = all.filter((node) => !taken.has(node));
  const valuesOf = (ports: readonly Result[]): Value[] => ports.map(({ value }) => value);
  const { kernels, later } = nextKernels(nodesFor(open, valuesOf(results)));
  const now = results.filter(({ value }) => !later.has(value));
  const wanted = [...valuesOf(now), ...kernels.flatMap(operandsOf).filter((value) => !later.has(value))];
  const nodes = nodesFor(open, wanted);
  // A value whose length is not a whole multiple of the rows fits no buffer, so a later graph computes it again.
  for (const node of [...nodes, ...kernels]) {
    if (node.outputs.every(({ shape }) => shape.every(Number.isInteger))) taken.add(node);
  }
  const reads = new Set([...nodes.flatMap((node) => node.inputs), ...valuesOf(now)]);
  const part = { results: now, nodes, kernels, reads, writes: new Set(nodes.flatMap((node) => node.outputs)) };
  const left = results.filter(({ value }) => later.has(value));
  return kernels.length === 0 ? [part] : [part, ...partsFor(left, all, taken)];
}

export function cutIntoGraphs(plan: Plan, places: readonly (readonly number[])[]): Graph[] {
  const producers = producersOf(plan.nodes);
  const results = plan.results.map((port) => ({ ...port, value: beforeReshapes(port.value, producers) }));
  const taken = new Set<Node>();
  const groups = places.map((group) => group.map((place) => results[place]));
  const parts = groups.flatMap((group) => partsFor(group, plan.nodes, taken));

  const passedOn = parts.flatMap(({ writes, kernels }) => [
    ...[...writes].filter((value) => parts.some((other) => other.reads.has(value) && !other.writes.has(value))),
    ...kernels.flatMap((kernel) => [...operandsOf(kernel), ...kernel.outputs]),
  ]);
  const carried = [...new Set(passedOn)].map((value, index): Port<BufferKind> => ({ kind: 'carried', index, value }));
  const carrier = (wanted: Value): Binding => bound(carried.find(({ value }) => value === wanted) as Port<BufferKind>);

  return parts.map(({ results: own, nodes, kernels, reads, writes }) => ({
    ...encodeGraph(
      [...plan.inputs, ...carried].filter(({ value }) => reads.has(value) && !writes.has(value)),
      nodes,
      [...own, ...carried.filter(({ value }) => writes.has(value))],
    ),
    kernels: kernels.map((kernel) => ({
      op: kernel.op as KernelCall['op'],
      attributes: kernel.attributes as KernelCall['attributes'],
      inputs: operandsOf(kernel).map(carrier),
      output: carrier(kernel.outputs[0]),
    })),
  }));
}
