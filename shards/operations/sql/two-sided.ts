import {
  asTable,
  joinedColumns,
  lookUp,
  MANY,
  placed,
  referencedColumn,
  type SqlColumn,
  withoutKeys,
} from './columns.ts';
import { commonColumn, equated, type QueryContext, type Relation, requireKeys } from './relation.ts';
import { type Expression, type Join, QueryRefusal, type SetOperation, SHARD } from './syntax.ts';

/** For each kind of join, the sides whose unmatched rows are kept. */
const KEEPS_UNMATCHED: Readonly<Record<string, readonly ('left' | 'right')[]>> = {
  INNER: [],
  LEFT: ['left'],
  RIGHT: ['right'],
  FULL: ['left', 'right'],
  SEMI: [],
  ANTI: ['left'],
};

export function ofJoin(join: Join, left: Relation, right: Relation, context: QueryContext): Relation {
  const kept = KEEPS_UNMATCHED[join.join_type];
  if (kept === undefined || !['REGULAR', 'CROSS', 'ASOF'].includes(join.ref_type)) {
    throw new QueryRefusal(`a ${kept ? join.ref_type : join.join_type} join is not checked. Join with ON or USING.`);
  }
  const both = [...left.columns, ...right.columns];
  const shared = (name: string): SqlColumn | undefined =>
    commonColumn(lookUp(left.columns, [name]), lookUp(right.columns, [name]));
  const onlyFilters = join.join_type === 'SEMI' || join.join_type === 'ANTI';

  if (left.isSpread && right.isSpread) {
    const within = (side: Relation) => (expression: Expression) => {
      const column = referencedColumn(expression, both);
      return column && side.columns.includes(column) ? column : undefined;
    };
    // ASOF takes the last column of USING for the inequality.
    const using = join.ref_type === 'ASOF' ? join.using_columns.slice(0, -1) : join.using_columns;
    const matched = [...using.map(shared), ...equated(join.condition, within(left), within(right))];
    requireKeys(matched, 'the join', 'JOIN … USING', context);
  } else if (left.isSpread !== right.isSpread) {
    const fixed = left.isSpread ? 'right' : 'left';
    if (kept.includes(fixed) || (fixed === 'left' && (onlyFilters || join.ref_type === 'ASOF'))) {
      throw new QueryRefusal(
        `the join would look for the matches of its ${fixed} side in one partition at a time. ` +
          `Put ${SHARD} on the left of an inner or left join, or use merge.`,
      );
    }
  }

  const isSpread = left.isSpread || right.isSpread;
  if (onlyFilters) return { isSpread, columns: left.columns };
  // Where a row matches nothing, the other side's keys are null.
  const leftColumns = kept.includes('right') ? withoutKeys(left.columns) : left.columns;
  const rightColumns = kept.includes('left') ? withoutKeys(right.columns) : right.columns;
  const merge = (name: string): number | undefined =>
    (kept.length === 2 ? shared(name) : lookUp((kept[0] === 'right' ? right : left).columns, [name]))?.key;
  return { isSpread, columns: joinedColumns(leftColumns, rightColumns, join.using_columns, merge) };
}

export function ofSetOperation(
  operation: SetOperation,
  left: Relation,
  right: Relation,
  context: QueryContext,
): Relation {
  const name = operation.setop_type.replaceAll('_', ' ');
  if (left.isSpread !== right.isSpread) {
    throw new QueryRefusal(
      `one side of ${name} does not read ${SHARD}, and would count once for each partition. ` +
        'Add rows with union, or filter them with WHERE.',
    );
  }
  const isByName = operation.setop_type === 'UNION_BY_NAME';
  const [ours, theirs] = [left, right].map(({ columns }) => placed(isByName ? asTable(columns, '') : columns));
  const columns: SqlColumn[] = ours.map((column, index) => ({
    name: column.name,
    key: commonColumn(column, isByName ? lookUp(theirs, [column.name ?? '']) : theirs[index])?.key,
  }));
  if (isByName || ours !== left.columns) columns.push(MANY);
  const onlyAppends = operation.setop_all && operation.setop_type.startsWith('UNION');
  if (left.isSpread && !onlyAppends) requireKeys(columns, name, 'select, on both sides,', context);
  return { isSpread: left.isSpread, columns };
}
