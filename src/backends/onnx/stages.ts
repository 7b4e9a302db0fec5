/** Cuts a plan into graphs, each ending where a share of the gradients is complete or a kernel must run. */

import {
  type AnyNode,
  isGradient,
  type MixedPlan,
  nodesFor,
  type Port,
  producersOf,
  type ResultKind,
  type Value,
} from '../../plan/plan.ts';
import { encodeModel } from './encode.ts';
import { type Binding, type BufferKind, DECOY, type Graph, KERNEL_PREFIX, type KernelCall } from './graph.ts';
import type { NamedValue } from './nodes.ts';

type Result = Port<ResultKind>;

const ROW_COUNT: Binding = { name: 'rows_0', kind: 'rows', index: 0, dtype: 'int64', shape: [1] };

/** A buffer takes elements in any shape, so a node can write into it directly even if a reshape follows. */
function beforeReshapes(value: Value, producers: ReadonlyMap<Value, AnyNode>): Value {
  const node = producers.get(value);
  return node?.op === 'Reshape' ? beforeReshapes(node.inputs[0], producers) : value;
}

function bound({ kind, index, value }: Port<BufferKind>): Binding {
  return { name: `${kind}_${index}`, kind, index, dtype: value.dtype, shape: value.shape };
}

function encodeGraph(
  inputs: Port<BufferKind>[],
  nodes: AnyNode[],
  outputs: Port<BufferKind>[],
): Omit<Graph, 'kernels'> {
  const named = (port: Port<BufferKind>): NamedValue => ({ name: bound(port).name, value: port.value });
  const onnx = encodeModel({
    inputs: inputs.map(named),
    nodes,
    outputs: outputs.map(named),
    rows: ROW_COUNT.name,
    decoy: DECOY,
  });
  return { onnx, inputs: [...inputs.map(bound), ROW_COUNT], outputs: outputs.map(bound) };
}

/** The kernels among `nodes` that wait for no other node after a kernel, and the values that must wait for any. */
function nextKernels(nodes: readonly AnyNode[]): { kernels: AnyNode[]; later: Set<Value> } {
  const kernels: AnyNode[] = [];
  const later = new Set<Value>();
  const blocked = new Set<Value>();
  for (const node of nodes) {
    const isKernel = node.op.startsWith(KERNEL_PREFIX);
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
  readonly nodes: AnyNode[];
  readonly kernels: readonly AnyNode[];
  readonly reads: ReadonlySet<Value>;
  readonly writes: ReadonlySet<Value>;
}

/** The parts of one stage. Their nodes are added to `taken`. */
function partsFor(results: readonly Result[], all: readonly AnyNode[], taken: Set<AnyNode>): Part[] {
  const open = all.filter((node) => !taken.has(node));
  const valuesOf = (ports: readonly Result[]): Value[] => ports.map(({ value }) => value);
  const { kernels, later } = nextKernels(nodesFor(open, valuesOf(results)));
  const now = results.filter(({ value }) => !later.has(value));
  const wanted = [...valuesOf(now), ...kernels.flatMap(({ inputs }) => inputs).filter((value) => !later.has(value))];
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

/** `stages` lists the weights whose gradients each stage completes. The first gives the other results too. */
export function cutIntoGraphs(plan: MixedPlan, stages: readonly (readonly number[])[]): Graph[] {
  const producers = producersOf(plan.nodes);
  const results = plan.results.map((port) => ({ ...port, value: beforeReshapes(port.value, producers) }));
  const taken = new Set<AnyNode>();
  const groups = stages.map((weights, stage) =>
    results.filter((result) => (isGradient(result) ? weights.includes(result.index) : stage === 0)),
  );
  const parts = groups.flatMap((group) => partsFor(group, plan.nodes, taken));

  const passedOn = parts.flatMap(({ writes, kernels }) => [
    ...[...writes].filter((value) => parts.some((other) => other.reads.has(value) && !other.writes.has(value))),
    ...kernels.flatMap((kernel) => [...kernel.inputs, ...kernel.outputs]),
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
      op: kernel.op.slice(KERNEL_PREFIX.length) as KernelCall['op'],
      attributes: kernel.attributes as KernelCall['attributes'],
      inputs: kernel.inputs.map(carrier),
      output: carrier(kernel.outputs[0]),
    })),
  }));
}
