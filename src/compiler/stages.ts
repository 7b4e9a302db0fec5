/** Cuts a plan into graphs that run one after another, each ending when a share of the gradients is complete. */

import { type Binding, type BufferKind, DECOY, type Graph } from '../runtime/programs.ts';
import { encodeModel, type NamedValue } from './onnx/encode.ts';
import type { Packing } from './passes/packing.ts';
import { type Node, nodesFor, type Plan, type Port, producersOf, type ResultKind, sizeOf, type Value } from './plan.ts';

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

function encodeGraph(inputs: Port<BufferKind>[], nodes: Node[], outputs: Port<BufferKind>[]): Graph {
  const rows: Value = { dtype: 'int64', shape: [1] };
  const fed = [...inputs, { kind: 'rows', index: 0, value: rows } as const];
  const named = ({ kind, index, value }: Port<BufferKind>): NamedValue => ({ name: `${kind}_${index}`, value });
  const bound = (port: Port<BufferKind>): Binding => {
    const { kind, index, value } = port;
    return { name: named(port).name, kind, index, dtype: value.dtype, shape: value.shape };
  };
  const onnx = encodeModel({ inputs: fed.map(named), nodes, outputs: outputs.map(named), decoy: DECOY }, rows);
  return { onnx, inputs: fed.map(bound), outputs: outputs.map(bound) };
}

export function cutIntoGraphs(plan: Plan, places: readonly (readonly number[])[], pack?: Packing): Graph[] {
  const producers = producersOf(plan.nodes);
  const results = plan.results.map((port) => ({ ...port, value: beforeReshapes(port.value, producers) }));
  const groups = places.map((group) => group.map((place) => results[place]));

  const taken = new Set<Node>();
  const parts = groups.map((unpacked) => {
    const { results: group, nodes: packing } = pack?.(unpacked, results) ?? { results: unpacked, nodes: [] };
    const wanted = group.map(({ value }) => value);
    const nodes = nodesFor([...plan.nodes.filter((node) => !taken.has(node)), ...packing], wanted);
    // A value whose length is not a whole multiple of the rows fits no buffer, so a later stage computes it again.
    for (const node of nodes) if (node.outputs.every(({ shape }) => shape.every(Number.isInteger))) taken.add(node);
    const reads = new Set([...nodes.flatMap((node) => node.inputs), ...wanted]);
    return { group, nodes, reads, writes: new Set(nodes.flatMap((node) => node.outputs)) };
  });
  const carried = parts
    .flatMap((part) =>
      [...part.writes].filter((value) => parts.some((other) => other.reads.has(value) && !other.writes.has(value))),
    )
    .map((value, index): Port<BufferKind> => ({ kind: 'carried', index, value }));

  return parts.map(({ group, nodes, reads, writes }) =>
    encodeGraph(
      [...plan.inputs, ...carried].filter(({ value }) => reads.has(value) && !writes.has(value)),
      nodes,
      [...group, ...carried.filter(({ value }) => writes.has(value))],
    ),
  );
}
