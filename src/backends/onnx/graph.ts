/** A specialised plan as an ONNX model, with the ports that it reads and writes. */

import { type AnyNode, type MixedPlan, nodesFor, type Port, producersOf, type Value } from '../../plan/plan.ts';
import type { BoundKind } from '../ports.ts';
import { encodeModel } from './encode.ts';

/** A port with its name in the ONNX graph. */
export type GraphPort = Port<BoundKind> & { readonly name: string };

export interface Graph {
  readonly onnx: Uint8Array;
  /** All but `ROW_COUNT_INPUT`. */
  readonly inputs: readonly GraphPort[];
  readonly outputs: readonly GraphPort[];
}

export const ROW_COUNT_INPUT = 'rows_0';

/** A result's shape does not matter, so a node can write straight into its array even if a reshape follows. */
function beforeReshapes(value: Value, producers: ReadonlyMap<Value, AnyNode>): Value {
  const node = producers.get(value);
  return node?.op === 'Reshape' ? beforeReshapes(node.inputs[0], producers) : value;
}

const named = (port: Port<BoundKind>): GraphPort => ({ ...port, name: `${port.kind}_${port.index}` });

export function graphOf(plan: MixedPlan): Graph {
  const producers = producersOf(plan.nodes);
  const outputs = plan.results.map((port) => named({ ...port, value: beforeReshapes(port.value, producers) }));
  const wanted = outputs.map(({ value }) => value);
  const nodes = nodesFor(plan.nodes, wanted);
  const read = new Set([...nodes.flatMap((node) => node.inputs), ...wanted]);
  const inputs = plan.inputs.filter(({ value }) => read.has(value)).map(named);
  return { onnx: encodeModel({ inputs, nodes, outputs, rows: ROW_COUNT_INPUT }), inputs, outputs };
}
