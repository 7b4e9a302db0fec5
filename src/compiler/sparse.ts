import { Builder } from '../plan/builder.ts';
import { type Node, nodesFor, type Plan, type Port, producersOf, type ResultKind, type Value } from '../plan/plan.ts';

interface Lookup {
  readonly ids: Value;
  readonly rows: Value;
}

/** The lookups whose scatter-adds make up `gradient`, or undefined if anything else contributes to it. */
function lookupsOf(gradient: Value, producers: ReadonlyMap<Value, Node>): Lookup[] | undefined {
  const inputsIfOp = (value: Value, op: Node['op']): readonly Value[] | undefined => {
    const node = producers.get(value);
    return node?.op === op ? node.inputs : undefined;
  };
  const lookups: Lookup[] = [];
  const pending = [gradient];
  for (const term of pending) {
    const terms = inputsIfOp(term, 'Add');
    if (terms) {
      pending.push(...terms);
      continue;
    }
    const [rows, ids] = inputsIfOp(inputsIfOp(term, 'Reshape')?.[0] ?? term, 'SegmentSum') ?? [];
    if (!ids || !rows) return undefined;
    lookups.push({ ids, rows });
  }
  // A length is either fixed or proportional to the rows, so the two kinds cannot be joined.
  const grows = ({ ids }: Lookup): boolean => ids.shape[0] < 0;
  return lookups.every(grows) || !lookups.some(grows) ? lookups : undefined;
}

/** For a weight that is only used in lookups, returns the gradient as ids and rows and never makes it dense. */
export function withSparseGradients(plan: Plan): Plan {
  const producers = producersOf(plan.nodes);
  const builder = new Builder();
  const results = plan.results.flatMap((port): Port<ResultKind>[] => {
    const lookups = port.kind === 'gradient' ? lookupsOf(port.value, producers) : undefined;
    if (!lookups) return [port];
    builder.origin = producers.get(port.value)?.origin;
    const [ids, rows] = [lookups.map((lookup) => lookup.ids), lookups.map((lookup) => lookup.rows)];
    return [
      { kind: 'sparseIds', index: port.index, value: builder.concat(ids, 0) },
      { kind: 'sparseRows', index: port.index, value: builder.concat(rows, 0) },
    ];
  });
  const wanted = results.map(({ value }) => value);
  return { inputs: plan.inputs, nodes: nodesFor([...plan.nodes, ...builder.nodes], wanted), results };
}
