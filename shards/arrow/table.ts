import { Data, DataType, Dictionary, Field, Schema, Table, Vector } from 'apache-arrow';
import { concatData } from './concat-data.ts';
import { batchOf } from './record-batch.ts';

export type NamedColumn = readonly [name: string, data: Data];

const MAX_COLUMNS = 4096;
/** Far above the ids that Arrow gives to the dictionaries nested in other types. */
const FIRST_DICTIONARY_ID = 2 ** 30;

/** A table of one chunk. `rows` is needed only when there may be no columns. */
export function tableOf(columns: readonly (readonly [string, Data | Vector])[], rows?: number): Table {
  checkColumnCount(columns.length);
  const children = columns.map(([, column], index) => withOwnDictionaryId(singleChunk(column), index));
  const length = rows ?? children[0]?.length ?? 0;
  const seen = new Set<string>();
  const fields = columns.map(([name], index) => {
    // Arrow's IPC reader gives an empty name back as null.
    if (name === '') throw new Error('A column has an empty name. Give it one.');
    if (seen.has(name)) throw new Error(`There would be two columns named "${name}". Rename or drop one of them.`);
    seen.add(name);
    if (children[index].length !== length) {
      throw new RangeError(
        `Column "${name}" has ${children[index].length} rows where ${length} were expected. ` +
          'All columns must be equally long.',
      );
    }
    return new Field(name, children[index].type, true);
  });
  return new Table(batchOf(new Schema(fields), children, length));
}

export function checkColumnCount(count: number): void {
  if (count <= MAX_COLUMNS) return;
  throw new RangeError(
    `The data has more than ${MAX_COLUMNS} columns, which is the limit. Put long runs of numbers in one tensor column.`,
  );
}

export function columnsOf(table: Pick<Table, 'schema' | 'batches'>): NamedColumn[] {
  const chunksOf = (index: number): Data[] => table.batches.map((batch) => batch.data.children[index]);
  return table.schema.fields.map(({ name, type }, index) => [name, concatData(chunksOf(index), type)]);
}

/** The named columns, which must exist, in the order of the names. */
export function pickColumns(table: Table, names: readonly string[]): NamedColumn[] {
  const columns = new Map(columnsOf(table));
  return names.map((name) => [name, columns.get(name) as Data]);
}

/** Replaces columns of the same name in place, and appends the others. */
export function withColumns(table: Table, columns: readonly (readonly [string, Data | Vector])[]): Table {
  return tableOf([...new Map<string, Data | Vector>([...columnsOf(table), ...columns])], table.numRows);
}

export function tableBytes(table: Table): number {
  const sizeOf = (data: Data): number =>
    data.byteLength + (data.dictionary?.data.reduce((sum, chunk) => sum + chunk.byteLength, 0) ?? 0);
  return table.batches.flatMap((batch) => batch.data.children).reduce((sum, data) => sum + sizeOf(data), 0);
}

function singleChunk(column: Data | Vector): Data {
  return Vector.isVector(column) ? concatData(column.data, column.type) : column;
}

/** IPC tells dictionaries apart by id, and columns that come from different processes may share one. */
function withOwnDictionaryId(data: Data, position: number): Data {
  if (!DataType.isDictionary(data.type)) return data;
  const { dictionary, indices, isOrdered } = data.type;
  const type = new Dictionary(dictionary, indices, FIRST_DICTIONARY_ID + position, isOrdered);
  const values = data.dictionary?.data.length ? data.dictionary : new Vector([concatData([], dictionary)]);
  return new Data(type, data.offset, data.length, data.nullCount, data, [], values);
}
