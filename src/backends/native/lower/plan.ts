/** Binds a plan's inputs and results to the runner's arrays, and lowers it to kernels. */
import { type Plan, type Port, ROWS, type Value } from '../../../plan/plan.ts';
import { type Draw, hasClosedForm } from '../../../plan/random.ts';
import type { Binder, BoundKind } from '../../ports.ts';
import { type CodeTarget, growsWithRows, KernelBuilder } from '../graph/builder.ts';
import { elementsOf } from '../graph/size.ts';
import { type View, viewOf } from '../graph/tensor.ts';
import { drawn } from './draws.ts';
import { Scope } from './nodes.ts';

export function lowerPlan(plan: Plan, draws: readonly Draw[], target: CodeTarget, bind: Binder): KernelBuilder {
  const builder = new KernelBuilder(target);
  const bound = (port: Port<BoundKind>): View => {
    const { shape } = port.value;
    return viewOf({ perThread: growsWithRows(shape), size: elementsOf(shape), bound: bind(port) }, shape);
  };
  const integers = (kind: BoundKind, index: number, shape: Value['shape']): View =>
    bound({ kind, index, value: { dtype: 'int32', shape } });
  const results = plan.results.map(({ value }) => value);
  const scope = new Scope(builder, integers('rows', 0, []), plan.nodes, results);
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
