/** The option `partitionBy`: rows go into folders such as `year=2024/region=n`, and their files lack those columns. */
import { inspect } from 'node:util';
import { type Data, DataType, DateUnit, Precision, type Table } from 'apache-arrow';
import { DAY_MS } from '../../src/arithmetic/time.ts';
import { decoded } from '../arrow/cast.ts';
import { isNumeric, isTemporal, isText, valueTypeOf } from '../arrow/layout.ts';
import { columnsOf, pickColumns, tableOf } from '../arrow/table.ts';
import { sliceRows } from '../arrow/take.ts';
import { valueReader } from '../arrow/values.ts';
import { columnList, requireColumns } from '../core/columns.ts';
import type { Lineage } from '../core/lineage.ts';
import { reporter } from '../core/remote.ts';
import { sortValues } from '../operations/relational/sort.ts';
import { NULL_NAME, nameOf } from '../readers/folders/names.ts';
import { encodeAs, type OutputFormat, streamResults } from './encode.ts';
import { partName } from './target.ts';

const MAX_FOLDERS = 100_000;
/** The limit of most file systems. It is enforced for S3 too, so that a table can be copied to a disk. */
const MAX_NAME_BYTES = 255;

interface Request {
  readonly subject: string;
  readonly keys: readonly string[];
}

/** The rows of a sorted partition that go into one folder. */
interface Run {
  readonly folder: string;
  readonly from: number;
  readonly to: number;
}

export function folderKeys(subject: string, { schema }: Lineage, partitionBy: string | readonly string[]): string[] {
  const keys = columnList(schema, partitionBy, `${subject}: partitionBy`);
  for (const { name, type } of requireColumns(schema, keys, subject)) {
    if ([isText, isNumeric, isTemporal, DataType.isBool, DataType.isNull].some((is) => is(valueTypeOf(type)))) continue;
    throw new TypeError(
      `${subject}: \`partitionBy\` takes columns of text, numbers, booleans, dates or timestamps, and "${name}" is ${type}.`,
    );
  }
  if (keys.length === schema.fields.length) {
    throw new RangeError(`${subject}: \`partitionBy\` names every column, which leaves none for the files.`);
  }
  return keys;
}

/** The shortest text that round-trips. Whole numbers get no ".0", since even a year is a double in JavaScript. */
function floatText(value: number, isSingle: boolean): string {
  let shortest = value;
  for (let digits = 9; isSingle && digits > 0; digits--) {
    const rounded = Number(value.toPrecision(digits));
    if (Math.fround(rounded) === value) shortest = rounded;
  }
  // A long run of digits would be read as an id.
  return Math.abs(shortest) > Number.MAX_SAFE_INTEGER ? shortest.toExponential() : String(shortest);
}

function timeText(ticks: bigint, digits: number): string {
  const perSecond = 10n ** BigInt(digits);
  const fraction = ((ticks % perSecond) + perSecond) % perSecond;
  const whole = new Date(Number((ticks - fraction) / perSecond) * 1000).toISOString().slice(0, -5).replace('T', ' ');
  return fraction === 0n ? whole : `${whole}.${String(fraction).padStart(digits, '0').replace(/0+$/, '')}`;
}

/** `read` is cheap and tells where a run ends. `spell` is called once for each run. */
function keyReader(data: Data): { read(row: number): unknown; toText(value: never): string } {
  const { type } = data;
  const ticksAt = (row: number): bigint | null => (data.getValid(row) ? BigInt(data.values[row]) : null);
  if (DataType.isTimestamp(type)) {
    return { read: ticksAt, toText: (ticks) => timeText(ticks, 3 * type.unit) + (type.timezone ? 'Z' : '') };
  }
  if (DataType.isDate(type)) {
    const perTick = type.unit === DateUnit.DAY ? BigInt(DAY_MS) : 1n;
    return { read: ticksAt, toText: (ticks: bigint) => timeText(ticks * perTick, 3).replace(/ 00:00:00$/, '') };
  }
  const read = valueReader(data);
  if (!DataType.isFloat(type)) return { read, toText: String };
  return { read, toText: (value) => floatText(value, type.precision !== Precision.DOUBLE) };
}

function checkedName(subject: string, column: string, text: string | null): string {
  const name = nameOf([column, text]);
  const fix = 'Change such values with `withColumn`, or leave the column out of `partitionBy`.';
  if (text === '' || text === NULL_NAME) {
    throw new RangeError(`${subject}: "${column}" has the text '${text}', which Spark cannot tell from null. ${fix}`);
  }
  if (Buffer.byteLength(name) > MAX_NAME_BYTES) {
    const shown = inspect(text, { maxStringLength: 40 });
    throw new RangeError(`${subject}: "${column}" has the value ${shown}, too long for a folder's name. ${fix}`);
  }
  return name;
}

/** Stops early once there are more than `MAX_FOLDERS` runs. */
function runsIn(table: Table, { subject, keys }: Request): Run[] {
  const readers = pickColumns(table, keys).map(([, data]) => keyReader(decoded(data)));
  const runs: Run[] = [];
  for (let from = 0, to = 1; from < table.numRows && runs.length <= MAX_FOLDERS; from = to++) {
    const values = readers.map(({ read }) => read(from));
    // As in the sort, NaN equals NaN and -0 equals 0.
    while (to < table.numRows && readers.every(({ read }, key) => [values[key]].includes(read(to)))) to++;
    const texts = values.map((value, key) => (value === null ? null : readers[key].toText(value as never)));
    runs.push({ folder: keys.map((name, key) => checkedName(subject, name, texts[key])).join('/'), from, to });
  }
  return runs;
}

export const findFolders = reporter('findFolders', runsIn);

export const encodeFolders = reporter(
  'encodeFolders',
  async (table, request: { keys: readonly string[]; runs: readonly Run[]; encoding: OutputFormat }, { context }) => {
    const rest = tableOf(columnsOf(table).filter(([name]) => !request.keys.includes(name)));
    const files: [folder: string, bytes: Uint8Array][] = [];
    for (const { folder, from, to } of request.runs) {
      context.signal.throwIfAborted();
      files.push([folder, await encodeAs(sliceRows(rest, from, to), request.encoding, context)]);
    }
    return files;
  },
);

/** The rows are sorted first. Otherwise every partition would leave a small file in every folder. */
export async function* filesInFolders(
  source: Lineage,
  request: Request,
  encoding: OutputFormat,
  ending: string,
): AsyncGenerator<[string, Uint8Array]> {
  const { subject, keys } = request;
  const sorted = await sortValues(source, keys);
  try {
    const runs: Run[][] = [];
    const counts = new Map<string, number>();
    const find = findFolders.on(sorted.driver, () => request);
    for await (const own of streamResults(sorted, find)) {
      runs.push(own);
      for (const { folder } of own) counts.set(folder, 0);
      if (counts.size <= MAX_FOLDERS) continue;
      throw new RangeError(
        `${subject}: \`partitionBy\` would make more than ${MAX_FOLDERS} folders, which is the limit. Choose columns with fewer values.`,
      );
    }
    const encode = encodeFolders.on(sorted.driver, (partition) => ({ keys, runs: runs[partition], encoding }));
    for await (const files of streamResults(sorted, encode)) {
      for (const [folder, bytes] of files) {
        const count = counts.get(folder) as number;
        counts.set(folder, count + 1);
        yield [`${folder}/${partName(count, ending)}`, bytes];
      }
    }
  } finally {
    await sorted.release();
  }
}
