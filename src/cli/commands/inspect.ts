import type { DataType } from 'apache-arrow';
import { valueTypeOf } from '../../../shards/arrow/layout.ts';
import { kindOf } from '../../../shards/features/columns/kind.ts';
import { summarise } from '../../../shards/features/distributed.ts';
import { type Counts, distinctOf, vocabularyOf } from '../../../shards/features/statistics/counts.ts';
import type { XShards } from '../../index.ts';
import { figure } from '../../summary/wording.ts';
import { counted, withCommas } from '../../wording/numbers.ts';
import type { JobFlags } from '../job/sources.ts';
import { aligned, type OutputFlags, printResult } from '../output.ts';
import { withTable } from '../tables.ts';

const COMMONEST_SHOWN = 3;
const CHARACTERS_SHOWN = 24;

interface ColumnReport {
  readonly name: string;
  readonly type: string;
  readonly nulls: number;
  readonly mean?: number | null;
  readonly std?: number | null;
  readonly min?: number | string | null;
  readonly max?: number | string | null;
  readonly distinct?: number;
  /** Set when there are so many that `distinct` was estimated from a sample. */
  readonly estimated?: boolean;
  readonly commonest?: { readonly value: string; readonly count: number }[];
}

export function inspect(paths: string[], flags: JobFlags & OutputFlags): Promise<void> {
  return withTable(paths, flags, async (table) => {
    const rows = await table.count();
    const columns = await reportColumns(table);
    printResult(flags, { rows, columns }, [
      `${counted(rows, 'row')}, ${counted(columns.length, 'column')}`,
      ...aligned(
        [
          ['column', 'type', 'missing', 'values'],
          ...columns.map((column) => [column.name, column.type, withCommas(column.nulls), describeValues(column)]),
        ],
        4,
      ),
    ]);
  });
}

async function reportColumns(table: XShards): Promise<ColumnReport[]> {
  const { fields } = table.schema;
  const ofKind = (...kinds: string[]): string[] =>
    fields.filter(({ type }) => kinds.includes(kindOf(type))).map(({ name }) => name);
  const [categories, dates] = [ofKind('text', 'boolean'), ofKind('date')];
  const nulls = await table.nullCounts();
  const numbers = new Map(Object.entries(ofKind('number').length > 0 ? await table.describe() : {}));
  const counts = await summarise(
    table,
    categories.map((column) => ({ name: 'sampledCounts', column })),
  );
  const spans = await summarise(
    table,
    dates.map((column) => ({ name: 'moments', column })),
  );

  const details = (name: string): Partial<ColumnReport> | undefined => {
    if (categories.includes(name)) return reportCounts(counts[categories.indexOf(name)]);
    const span = spans[dates.indexOf(name)];
    return span?.count ? { min: dateText(span.min), max: dateText(span.max) } : numbers.get(name);
  };
  return fields.map(({ name, type }) => ({ name, type: typeName(type), nulls: nulls[name], ...details(name) }));
}

function reportCounts(counts: Counts): Partial<ColumnReport> {
  const distinct = Math.min(counts.present, Math.round(distinctOf(counts)));
  if (counts.hashesBelow !== undefined) return { distinct, estimated: true };
  const values = vocabularyOf(counts, { maxSize: COMMONEST_SHOWN });
  return { distinct, commonest: values.map((value) => ({ value, count: counts.byKey.get(value) as number })) };
}

function typeName(type: DataType): string {
  return kindOf(type) === 'text'
    ? 'string'
    : String(valueTypeOf(type))
        .toLowerCase()
        .replace(/^(date|timestamp).*/, '$1');
}

function dateText(milliseconds: number): string {
  return new Date(milliseconds).toJSON()?.replace('T00:00:00.000Z', '');
}

function describeValues({ min, max, mean, std, distinct, estimated, commonest = [] }: ColumnReport): string {
  if (distinct !== undefined) {
    const shortened = (value: string): string =>
      value.length > CHARACTERS_SHOWN ? `${value.slice(0, CHARACTERS_SHOWN)}…` : value;
    const examples = commonest.map(({ value, count }) => `${shortened(value)} (${withCommas(count)})`).join(', ');
    return estimated
      ? `about ${withCommas(distinct)} distinct`
      : `${withCommas(distinct)} distinct: ${examples}${distinct > commonest.length ? ', …' : ''}`;
  }
  if (min === undefined || min === null) return '';
  const shown = (value: unknown): string =>
    typeof value !== 'number' ? String(value) : Number.isSafeInteger(value) ? withCommas(value) : figure(value);
  return [
    `${shown(min)} to ${shown(max)}`,
    typeof mean === 'number' && `mean ${figure(mean)}`,
    typeof std === 'number' && `deviation ${figure(std)}`,
  ]
    .filter(Boolean)
    .join(', ');
}
