/** Ties a plan's inputs and results to the runner's arrays, and lowers it to kernels. */
import { type InputKind, type Plan, type Port, type ResultKind, ROWS, type Value } from '../../../plan/plan.ts';
import { type Draw, hasClosedForm } from '../../../plan/random.ts';
import type { TensorData } from '../../../plan/signature.ts';
import { type CodeTarget, growsWithRows, KernelBuilder } from '../graph/builder.ts';
import { elementsOf } from '../graph/size.ts';
import { type View, viewOf } from '../graph/tensor.ts';
import { drawn } from './draws.ts';
import { Scope } from './nodes.ts';

/** Beside those of the plan: the number of rows, each one's place in the global batch, and each draw's key. */
export type BoundKind = InputKind | ResultKind | 'rows' | 'positions' | 'key';

/** Gives the array of a port, which has room for the most rows. */
export type Binder = (port: Port<BoundKind>) => { readonly name: string; readonly array: TensorData };

export function lowerPlan(plan: Plan, draws: readonly Draw[], target: CodeTarget, bind: Binder): KernelBuilder {
  const builder = new KernelBuilder(target);
  const bound = (port: Port<BoundKind>): View => {
    const { shape } = port.value;
    return viewOf({ perThread: growsWithRows(shape), size: elementsOf(shape), bound: bind(port) }, shape);
  };
  const integers = (kind: BoundKind, index: number, shape: Value['shape']): View =>
    bound({ kind, index, value: { dtype: 'int32', shape } });
  const scope = new Scope(
    builder,
    integers('rows', 0, []),
    plan.nodes,
    plan.results.map(({ value }) => value),
  );
  for (const port of plan.inputs) {
    const { kind, index, value } = port;
    if (!scope.isRead(value)) continue;
    if (kind !== 'random' || !hasClosedForm(draws[index])) scope.define(value, bound(port));
    else
      scope.define(value, drawn(builder, draws[index], integers('key', index, []), integers('positions', 0, [ROWS])));
  }
  scope.lower();
  for (const port of plan.results) builder.store(bound(port), scope.tensorOf(port.value).expr);
  return builder;
}
