/** Refuses order-dependent SQL wherever the order would depend on the other rows of the partition. */
import { type QueryContext, type Relation, shownName, traitsOf } from './relation.ts';
import {
  type Expression,
  foldCase,
  nodesOf,
  QueryRefusal,
  referenceOf,
  type Select,
  type WindowCall,
} from './syntax.ts';

/** Without ORDER BY all of a window's rows are peers, and these give them all one value. */
const RANKS = ['WINDOW_RANK', 'WINDOW_RANK_DENSE', 'WINDOW_PERCENT_RANK', 'WINDOW_CUME_DIST'];

export function checkOrderIsGiven(
  select: Select,
  parts: readonly Expression[],
  from: Relation,
  context: QueryContext,
): void {
  const countsRows = ({ start, end }: WindowCall): boolean => [start, end].some((bound) => bound.endsWith('_ROWS'));
  // The parser itself turns list(x ORDER BY x) into list_sort(list(x)).
  const sorted = parts.map(
    (part) => part.class === 'FUNCTION' && part.function_name === 'list_sort' && part.children[0],
  );
  for (const part of parts) {
    if (part.class === 'FUNCTION' && part.function_name === 'list' && sorted.includes(part)) continue;
    // DISTINCT passes the values through a hash table, which all the groups of a partition share.
    if (part.class === 'FUNCTION' && (part.distinct || !from.isInOrder) && part.order_bys.orders.length === 0) {
      if (traitsOf(part, context)?.isOrderDependent)
        throw unordered(`${part.function_name}()`, `${part.function_name}(x ORDER BY …)`);
    }
    if (part.class !== 'WINDOW' || breaksTies(part)) continue;
    const isOrderDependent =
      part.type === 'WINDOW_AGGREGATE' ? traitsOf(part, context)?.isOrderDependent : !RANKS.includes(part.type);
    if (countsRows(part) || (isOrderDependent && part.arg_orders.length === 0)) {
      throw unordered(`the window of ${shownName(part)}()`, 'OVER (PARTITION BY … ORDER BY …)');
    }
  }
  const picksRows = select.modifiers.some(({ type, distinct_on_targets }) =>
    type === 'DISTINCT_MODIFIER' ? distinct_on_targets?.length : type !== 'ORDER_MODIFIER',
  );
  const isSorted = select.modifiers.some(({ type }) => type === 'ORDER_MODIFIER');
  const isReordered = select.group_sets.length > 0 || parts.some((part) => part.class === 'WINDOW');
  const keepsOrder =
    from.isInOrder && !isReordered && select.aggregate_handling !== 'FORCE_AGGREGATES' && !context.outer;
  if (picksRows && !isSorted && !keepsOrder) {
    throw unordered('the choice of rows', 'QUALIFY row_number() OVER (PARTITION BY … ORDER BY …) = 1');
  }
}

/** An ORDER BY of constants, or of the columns of PARTITION BY, leaves all of a window's rows tied. */
function breaksTies({ orders, partitions }: WindowCall): boolean {
  const nameOf = (part: Expression): string => foldCase(referenceOf(part).join('.'));
  const shared = ['', ...partitions.filter((part) => part.class === 'COLUMN_REF').map(nameOf)];
  const parts = [...nodesOf(orders)].filter((node) => 'class' in node) as unknown as Expression[];
  return parts.some((part) => ['STAR', 'POSITIONAL_REFERENCE'].includes(part.class) || !shared.includes(nameOf(part)));
}

function unordered(what: string, example: string): QueryRefusal {
  return new QueryRefusal(
    `${what} would follow an order that depends on the partitioning. Give one, as in ${example}.`,
  );
}
