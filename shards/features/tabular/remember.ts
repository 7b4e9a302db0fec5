/** Records, during a fit, how the data was read, so that later files can be read the same way. */
import { DataType, Precision } from 'apache-arrow';
import { valueTypeOf } from '../../arrow/layout.ts';
import { findValues, replaceWithNull } from '../../operations/markers.ts';
import { originOf } from '../../readers/origin.ts';
import { familyOf, markedValues } from '../../readers/text/format.ts';
import type { ColumnType } from '../../readers/text/values.ts';
import { XShards } from '../../xshards.ts';
import { kindOf, typesOf } from '../columns/kind.ts';
import { categoriesIn } from './reading.ts';
import type { DataReading } from './reading-state.ts';
import type { Feature, Label } from './state.ts';

function columnTypeOf(stored: DataType): ColumnType | undefined {
  const [type, kind] = [valueTypeOf(stored), kindOf(stored)];
  if (DataType.isInt(type)) return type.bitWidth === 64 ? 'int64' : 'int32';
  if (kind === 'number') return DataType.isFloat(type) && type.precision === Precision.SINGLE ? 'float32' : 'float64';
  if (kind === 'date') return DataType.isDate(type) ? 'date' : 'timestamp';
  return kind === 'text' ? 'string' : kind === 'boolean' ? kind : undefined;
}

/** The types of `columns`, and the formats of the files that the data comes from. */
export function readingOf({ lineage }: XShards, columns: readonly string[]): DataReading {
  const types = typesOf(lineage.schema);
  const inputs = columns.flatMap((column) => {
    const type = types.has(column) && columnTypeOf(types.get(column) as DataType);
    return type ? [{ column, type }] : [];
  });
  const origin = originOf(lineage);
  if (origin === undefined) return { inputs };
  const read = [...origin.columns].flatMap(([column, { format }]) => (format ? [{ column, ...format }] : []));
  return { inputs, file: { columns: read, separator: origin.separator, names: origin.names } };
}

/** Like `readingOf`, but each input also gets its file's null markers and format, as an encoder parses text itself. */
export async function readingFor(data: XShards, parts: readonly (Feature | Label)[]): Promise<DataReading> {
  const { inputs, file } = readingOf(
    data,
    parts.map(({ column }) => column),
  );
  const origin = originOf(data.lineage);
  const byColumn = new Map(parts.map((part) => [part.column, part]));
  const formats = inputs.map(({ column, type: stored }): DataReading['inputs'][number] => {
    const part = byColumn.get(column) as Feature | Label;
    const keys = categoriesIn(part);
    const type = stored !== 'string' || !('mean' in part) ? stored : 'cycles' in part ? 'timestamp' : 'float64';
    const read = origin?.columns.get(column);
    if (read?.format === undefined || familyOf(read.format.type) !== familyOf(stored)) return { column, type };
    const nullValues = read.format.nullValues?.filter((marker) => !keys?.includes(marker)) ?? [];
    return { column, ...read.format, type, nullValues: nullValues.length > 0 ? nullValues : undefined };
  });
  const reading = { inputs: await withoutValuesInUse(data, formats), file };
  // Drops undefined properties, so that the state equals its saved and reloaded copy.
  return JSON.parse(JSON.stringify(reading));
}

/**
 * Drops null markers, such as 0, that are real values again because an operation like `fillNulls` reintroduced them.
 */
async function withoutValuesInUse(data: XShards, formats: DataReading['inputs']): Promise<DataReading['inputs']> {
  const types = typesOf(data.schema);
  const sought = formats.flatMap((format) =>
    (format.nullValues ?? []).flatMap((marker) =>
      markedValues([marker], familyOf(format.type), format)
        .filter(() => kindOf(types.get(format.column) as DataType) !== 'text')
        .map(({ number }) => ({ column: format.column, marker, number })),
    ),
  );
  const isFound = await findValues(data.lineage, sought);
  const inUse = sought.filter((_, index) => isFound[index]);
  return formats.map((format) => ({
    ...format,
    nullValues: format.nullValues?.filter(
      (marker) => !inUse.some((found) => found.column === format.column && found.marker === marker),
    ),
  }));
}

/** The data as the first release read it, with words such as "None" null in text too. Undefined if that is the same. */
export async function asInVersion1(data: XShards, columns: readonly string[]): Promise<XShards | undefined> {
  const origin = originOf(data.lineage);
  const types = typesOf(data.schema);
  const markers = columns
    .filter((column) => DataType.isUtf8(types.get(column)))
    .map((column) => [column, origin?.columns.get(column)?.sharedMarkers ?? []] as const)
    .filter(([, shared]) => shared.length > 0);
  return markers.length > 0 ? XShards.wrap(await replaceWithNull(data.lineage, new Map(markers))) : undefined;
}
