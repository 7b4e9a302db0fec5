/** A specialised plan as an ONNX model, with the buffers that it reads and writes. */

import {
  type AnyNode,
  type InputKind,
  type MixedPlan,
  nodesFor,
  type Port,
  producersOf,
  type ResultKind,
  type Value,
} from '../../plan/plan.ts';
import { encodeModel } from './encode.ts';
import type { NamedValue } from './nodes.ts';

/** Which of a runner's buffers a graph reads or writes. */
export type BufferKind = InputKind | ResultKind | 'rows';

export interface Binding {
  /** The name in the ONNX graph. */
  readonly name: string;
  readonly kind: BufferKind;
  /** Counts within the kind. Whatever belongs to a weight goes by the weight's place in the signature. */
  readonly index: number;
  readonly dtype: 'float32' | 'int32' | 'int64' | 'bool';
  /** A negative length `-k` stands for k times the number of rows. */
  readonly shape: readonly number[];
}

export interface Graph {
  readonly onnx: Uint8Array;
  readonly inputs: readonly Binding[];
  readonly outputs: readonly Binding[];
}

const ROW_COUNT: Binding = { name: 'rows_0', kind: 'rows', index: 0, dtype: 'int64', shape: [1] };

/** A buffer takes elements in any shape, so a node can write into it directly even if a reshape follows. */
function beforeReshapes(value: Value, producers: ReadonlyMap<Value, AnyNode>): Value {
  const node = producers.get(value);
  return node?.op === 'Reshape' ? beforeReshapes(node.inputs[0], producers) : value;
}

function bound({ kind, index, value }: Port<BufferKind>): Binding {
  return { name: `${kind}_${index}`, kind, index, dtype: value.dtype, shape: value.shape };
}

function named(port: Port<BufferKind>): NamedValue {
  return { name: bound(port).name, value: port.value };
}

export function graphOf(plan: MixedPlan): Graph {
  const producers = producersOf(plan.nodes);
  const outputs = plan.results.map((port) => ({ ...port, value: beforeReshapes(port.value, producers) }));
  const wanted = outputs.map(({ value }) => value);
  const nodes = nodesFor(plan.nodes, wanted);
  const read = new Set([...nodes.flatMap((node) => node.inputs), ...wanted]);
  const inputs = plan.inputs.filter(({ value }) => read.has(value));
  return {
    onnx: encodeModel({ inputs: inputs.map(named), nodes, outputs: outputs.map(named), rows: ROW_COUNT.name }),
    inputs: [...inputs.map(bound), ROW_COUNT],
    outputs: outputs.map(bound),
  };
}
