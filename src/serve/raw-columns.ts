/** The columns that a model reads from a record: their JSON Schema, and their validation before encoding. */
import { valueFromText } from '../../shards/features/columns/from-text.ts';
import { type ColumnKind, describeKind } from '../../shards/features/columns/kind-names.ts';
import { quote, quoteAll } from '../../shards/features/faults.ts';
import type { RequiredColumn } from '../../shards/features/pipeline/stages.ts';
import type { DataReading } from '../../shards/features/tabular/reading-state.ts';
import { type ColumnFormat, familyOf } from '../../shards/readers/text/format.ts';
import { type Cell, cellOf, MAX_RECORD_NESTING, RecordError } from './record-source.ts';

export interface RawColumn extends RequiredColumn {
  /** True if the model has no fill value for a missing entry. */
  readonly isRequired?: boolean;
  /** How many numbers a list holds, where that is known. */
  readonly width?: number;
  /** The column's format in the fitted data. */
  readonly format?: ColumnFormat;
}

/** Merges the requirements of all readers of each column. `reading` describes the fitted data. */
export function mergeNeeds(needs: readonly RawColumn[], reading: DataReading | undefined): RawColumn[] {
  const formats = new Map(reading?.inputs.map((format) => [format.column, format]));
  const inFile = new Map(reading?.file?.columns.map((format) => [format.column, format]));
  const merged = new Map<string, RawColumn>();
  for (const need of needs) {
    const earlier = merged.get(need.column) ?? need;
    const typed = formats.get(need.column);
    const format = need.format ?? (typed && { ...inFile.get(need.column), ...typed });
    merged.set(need.column, {
      ...earlier,
      ...need,
      kinds: need.kinds.filter((kind) => earlier.kinds.includes(kind)),
      fitted: need.fitted ?? earlier.fitted ?? (format && familyOf(format.type)),
      format,
    });
  }
  return [...merged.values()];
}

export function cellsOf(record: unknown, columns: readonly RawColumn[]): Map<string, Cell> {
  if (typeof record !== 'object' || record === null || Array.isArray(record)) {
    throw new RecordError(`A record is an object with a key for each column, not ${describeValue(record)}.`);
  }
  const cells = new Map<string, Cell>();
  for (const need of columns) {
    const value = Object.hasOwn(record, need.column) ? Reflect.get(record, need.column) : undefined;
    if (value !== undefined) cells.set(need.column, checkedCell(value, need));
  }
  if (cells.size === 0) {
    const keys = Object.keys(record);
    throw new RecordError(
      `The record has none of the model's columns, which are ${quoteAll(columns.map(({ column }) => column))}. ` +
        (keys.length > 0 ? `Its keys are ${quoteAll(keys)}.` : 'It has no keys.'),
    );
  }
  const absent = columns.find(({ column, isRequired }) => isRequired && cells.get(column)?.value === undefined);
  if (absent) {
    throw new RecordError(`Column ${quote(absent.column)} is missing, and this model has nothing to put in its place.`);
  }
  return cells;
}

function checkedCell(value: unknown, { column, kinds, fitted, format }: RawColumn): Cell {
  const cell = cellOf(value);
  if (cell.kind !== 'empty' && !kinds.includes(cell.kind)) {
    const wanted: readonly ColumnKind[] = fitted ? [fitted] : kinds;
    const example = fitted === 'date' ? ', such as "2024-01-31" or "2024-01-31T09:30:00Z"' : '';
    throw new RecordError(
      `Column ${quote(column)} holds ${describeValue(value)}, but the model takes ${wanted.map(describeKind).join(' or ')} there${example}.`,
    );
  }
  if (cell.kind !== 'text' || fitted !== 'date' || !format) return cell;
  // JSON has no dates. Parse the text here, or a step such as HashedCross would treat it as a new category.
  const date = valueFromText(cell.value as string, format);
  if (typeof date === 'object') return Number.isNaN(date.number) ? cellOf(null) : { kind: 'date', value: date.number };
  const problem = date === 'ambiguous' ? 'can be read in two ways' : 'is no date';
  throw new RecordError(
    `Column ${quote(column)} holds ${quote(String(value))}, which ${problem}. Write dates as 2024-01-31.`,
  );
}

function describeValue(value: unknown): string {
  if (value === null || value === undefined) return String(value);
  if (typeof value === 'string') return `the text ${quote(value)}`;
  if (typeof value === 'number' || typeof value === 'bigint') return `the number ${value}`;
  if (typeof value === 'boolean') return `the boolean ${value}`;
  if (value instanceof Date) return Number.isNaN(value.getTime()) ? 'an invalid Date' : 'a Date';
  if (cellOf(value).kind === 'list') return 'a list';
  if (Array.isArray(value))
    return `a list that holds more than numbers, or nests deeper than ${MAX_RECORD_NESTING} levels`;
  return typeof value === 'object' ? 'an object' : `a ${typeof value}`;
}

const JSON_TYPES: Partial<Record<ColumnKind, string>> = {
  number: 'number',
  boolean: 'boolean',
  text: 'string',
  date: 'string',
  list: 'array',
};

/** The JSON Schema of a record, with the fitted data's types. Categories are not listed, since they may be private. */
export function inputSchemaOf(columns: readonly RawColumn[]): Record<string, unknown> {
  const required = columns.filter(({ isRequired }) => isRequired).map(({ column }) => column);
  return {
    $schema: 'https://json-schema.org/draft/2020-12/schema',
    type: 'object',
    properties: Object.fromEntries(columns.map((column) => [column.column, schemaOfValue(column)])),
    ...(required.length > 0 ? { required } : { anyOf: columns.map(({ column }) => ({ required: [column] })) }),
  };
}

function schemaOfValue({ kinds, fitted, format, width, isRequired }: RawColumn): object {
  // JSON numbers lose the last digits of a 64-bit id.
  const isWide = format?.type === 'int64' && kinds.includes('text');
  const given: readonly ColumnKind[] = isWide ? ['number', 'text'] : fitted ? [fitted] : kinds;
  const types = [...new Set(given.flatMap((kind) => JSON_TYPES[kind] ?? [])), ...(isRequired ? [] : ['null'])];
  return {
    type: types.length === 1 ? types[0] : types,
    ...(fitted === 'date' && { description: 'A date or a time in ISO 8601.' }),
    ...(fitted === 'list' && { description: `${width ?? 'Some'} numbers, flat or nested.` }),
  };
}
