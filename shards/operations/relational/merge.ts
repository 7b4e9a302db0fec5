import { type Data, Field, Schema, type Table } from 'apache-arrow';
import { z } from 'zod';
import type { TaskContext } from '../../../src/cluster/contract.ts';
import { checkOptions } from '../../../src/options/check.ts';
import { withCommas } from '../../../src/wording/numbers.ts';
import { conformTable } from '../../arrow/cast.ts';
import { concatTables } from '../../arrow/concat.ts';
import { decodeTable, encodeSchema } from '../../arrow/ipc.ts';
import { bytesOfRows, leastRowBytes } from '../../arrow/size.ts';
import { columnsOf, type NamedColumn, tableOf } from '../../arrow/table.ts';
import { NO_ROW, takeData, takeRows } from '../../arrow/take.ts';
import { commonType } from '../../arrow/unify.ts';
import { columnList, namesOf, repeatedName, requireColumns, sharedNames } from '../../core/columns.ts';
import { type Input, Lineage } from '../../core/lineage.ts';
import { checkMemory, ownMemoryLimit } from '../../core/memory-limit.ts';
import { defaultPartitions } from '../../core/partitioning.ts';
import { builder } from '../../core/remote.ts';
import { inSteps, type Temporary } from '../../core/temporaries.ts';
import { withDatabase } from '../../duckdb/database.ts';
import { withRowNumbers } from '../columns.ts';
import { repartition } from '../layout.ts';
import { indicesOf, keyNames, keyTable } from './query.ts';
import { shuffleByHash } from './shuffle.ts';
import { restoreOrder } from './sort.ts';

export interface MergeOptions {
  /** The key columns. Default: those that both sides have. */
  readonly on?: string | readonly string[];
  /** The right side's names for the keys, if they differ. */
  readonly rightOn?: string | readonly string[];
  /** Default `'inner'`. */
  readonly how?: 'inner' | 'left' | 'right' | 'outer';
  /** Added to the name of a right column that the left side has too. Default `'_right'`. */
  readonly suffix?: string;
}

/** The first side is the one whose row order the result keeps. */
type Pair<Item> = readonly [Item, Item];

interface JoinSpec {
  readonly join: 'INNER' | 'LEFT' | 'FULL';
  readonly nullsMatch: boolean;
  readonly keys: Pair<readonly string[]>;
  /** The types in which keys are compared. */
  readonly keySchema: Uint8Array;
  readonly outputs: readonly ({ name: string } & ({ key: number } | { side: number; column: string }))[];
}

/** A side up to this size goes to every partition of the other, which then needs no shuffle. */
const BROADCAST_BYTES = 16 * 2 ** 20;
const ROW_NUMBERS = ['shardfit:first', 'shardfit:second'] as const;

const FEWER_MATCHES =
  'Drop the duplicates of one side or aggregate it first, or join on more columns. ' +
  'If the result is meant to be this large, repartition the left side into more partitions.';
/** Three copies of a pair of row numbers: in DuckDB's sort, in its result, and in the arrays that are kept. */
const PAIR_BYTES = 3 * 8;
/** DuckDB's optimizer compares each condition with every other, and has little to choose in a join of two tables. */
const MAX_OPTIMIZED_KEYS = 32;

const columnsOption = z.union([z.string(), z.array(z.string())]).optional();
const mergeOptions = z.strictObject({
  on: columnsOption,
  rightOn: columnsOption,
  how: z.enum(['inner', 'left', 'right', 'outer']).default('inner'),
  suffix: z.string().default('_right'),
});

export const joinPartition = builder<{ spec: JoinSpec; firstInputs: number }>(
  'joinPartition',
  async (inputs, { spec, firstInputs }, { context }) => {
    const sides = [inputs.slice(0, firstInputs), inputs.slice(firstInputs)].map(concatTables);
    const { schema } = decodeTable(spec.keySchema);
    const [a, b] = sides.map((side, index) => conformTable(keyTable(side, spec.keys[index]), schema));
    const columns = sides.map((side) => new Map(columnsOf(side)));
    const keyColumns = columnsOf(a);
    const sources = spec.outputs.map((output) =>
      'key' in output
        ? { side: 0, data: keyColumns[output.key][1] }
        : { side: output.side, data: columns[output.side].get(output.column) as Data },
    );
    const rowBytes = sources.reduce((sum, { data }) => sum + leastRowBytes(data), 0);
    const rows = await matchingRows([a, b], spec, rowBytes, context);
    // Even a few rows can be too large, if they repeat a long text or list.
    const bytes = sources.reduce((sum, { side, data }) => sum + bytesOfRows(data, rows[side]), 0);
    checkMemory(bytes, `merge: the ${withCommas(rows[0].length)} rows of this partition of the result`, FEWER_MATCHES);
    const keys = columnsOf(spec.join === 'FULL' ? keysOfEitherSide(a, b, rows) : takeRows(a, rows[0]));
    return tableOf(
      spec.outputs.map((output, at): NamedColumn => {
        if ('key' in output) return [output.name, keys[output.key][1]];
        return [output.name, takeData(sources[at].data, rows[output.side])];
      }),
    );
  },
);

function keysOfEitherSide(a: Table, b: Table, [inA, inB]: Uint32Array[]): Table {
  return takeRows(
    concatTables([a, b]),
    inA.map((row, at) => (row === NO_ROW ? a.numRows + inB[at] : row)),
  );
}

function commonKeySchema(left: Schema, right: Schema, on: string[], rightOn: string[]): Schema {
  if (on.length !== rightOn.length) {
    throw new RangeError(`merge: "on" names ${on.length} columns and "rightOn" ${rightOn.length}.`);
  }
  const rightFields = requireColumns(right, rightOn, 'merge');
  const names = keyNames(on.length);
  const fields = requireColumns(left, on, 'merge').map(({ name, type }, index) => {
    const common = commonType(type, rightFields[index].type);
    if (common !== undefined) return new Field(names[index], common, true);
    throw new TypeError(
      `merge: the key "${name}" is ${type} on the left and ${rightFields[index].type} on the right. ` +
        'Convert one side with withColumn first.',
    );
  });
  return new Schema(fields);
}

function specifyJoin(
  left: Schema,
  right: Schema,
  options: z.output<typeof mergeOptions>,
  nullsMatch: boolean,
): JoinSpec {
  const { how, suffix } = options;
  const shared = sharedNames(left, right);
  if (options.on === undefined && (shared.length === 0 || options.rightOn !== undefined)) {
    throw new TypeError("merge: name the key columns, as in { on: 'id' } or { on: 'userId', rightOn: 'id' }.");
  }
  const on = columnList(left, options.on ?? shared, 'merge, left side');
  const rightOn = columnList(right, options.rightOn ?? on, 'merge, right side');
  const leftSide = how === 'right' ? 1 : 0;
  const keyPlaces = new Map(on.map((name, key) => [name, key]));
  const [rightKeys, onBothSides] = [new Set(rightOn), new Set(shared)];
  const outputs = [
    ...namesOf(left).map((name) => {
      const key = keyPlaces.get(name);
      return key === undefined ? { name, side: leftSide, column: name } : { name, key };
    }),
    ...namesOf(right)
      .filter((column) => !rightKeys.has(column))
      .map((column) => ({ name: onBothSides.has(column) ? column + suffix : column, side: 1 - leftSide, column })),
  ];
  const twice = repeatedName(outputs.map(({ name }) => name));
  if (twice !== undefined) throw new Error(`merge: two columns would be named "${twice}". Choose another \`suffix\`.`);
  return {
    join: how === 'inner' ? 'INNER' : how === 'outer' ? 'FULL' : 'LEFT',
    nullsMatch,
    keys: how === 'right' ? [rightOn, on] : [on, rightOn],
    keySchema: encodeSchema(commonKeySchema(left, right, on, rightOn)),
    outputs,
  };
}

function join(
  first: Lineage,
  spec: JoinSpec,
  partitions: number,
  inputsOf: (partition: number) => Input[][],
): Promise<Lineage> {
  return Lineage.build(first.driver, {
    partitions,
    inputs: (partition) => inputsOf(partition).flat(),
    build: joinPartition.on(first.driver, (partition) => ({ spec, firstInputs: inputsOf(partition)[0].length })),
  });
}

async function broadcastJoin([first, second]: Pair<Lineage>, spec: JoinSpec, temporary: Temporary): Promise<Lineage> {
  const whole = await temporary(repartition(second, 1));
  return join(first, spec, first.sizes.length, (partition) => [
    [{ parent: first, partition }],
    [{ parent: whole, partition: 0 }],
  ]);
}

async function shuffleJoin(sides: Pair<Lineage>, spec: JoinSpec, temporary: Temporary): Promise<Lineage> {
  const [first, second] = sides;
  const partitions = Math.max(first.sizes.length, second.sizes.length);
  const keySchema = decodeTable(spec.keySchema).schema;
  const shuffled: ((partition: number) => Input[])[] = [];
  for (const [side, source] of sides.entries()) {
    const numbered = await temporary(withRowNumbers(source, ROW_NUMBERS[side]));
    shuffled.push(await shuffleByHash(numbered, { keys: spec.keys[side], keySchema }, partitions, temporary));
  }
  const outputs = [...spec.outputs, ...ROW_NUMBERS.map((name, side) => ({ name, side, column: name }))];
  const joined = await temporary(
    join(first, { ...spec, outputs }, partitions, (partition) => shuffled.map((inputs) => inputs(partition))),
  );
  return restoreOrder(joined, ROW_NUMBERS, Math.max(partitions, defaultPartitions(joined.rows, joined.bytes)));
}

export function merge(
  left: Lineage,
  right: Lineage,
  options?: MergeOptions,
  { nullsMatch = false, broadcastBytes = BROADCAST_BYTES } = {},
): Promise<Lineage> {
  const checked = checkOptions('merge', mergeOptions, options);
  const spec = specifyJoin(left.schema, right.schema, checked, nullsMatch);
  const sides: Pair<Lineage> = checked.how === 'right' ? [right, left] : [left, right];
  const strategy = spec.join !== 'FULL' && sides[1].bytes < broadcastBytes ? broadcastJoin : shuffleJoin;
  return inSteps(sides, (temporary) => strategy(sides, spec, temporary));
}

/**
 * Returns the matching row indices of both sides, ordered by `a` and then `b`. Duplicate keys multiply, so the pairs
 * are counted and checked against memory first. `rowBytes` is a lower bound on the size of a result row.
 */
function matchingRows(
  [a, b]: readonly Table[],
  { join, nullsMatch }: JoinSpec,
  rowBytes: number,
  context: TaskContext,
): Promise<Uint32Array[]> {
  const keys = keyNames(a.numCols);
  const equal = nullsMatch ? 'IS NOT DISTINCT FROM' : '=';
  const joined = (first: string, second: string): string =>
    `${first} AS a ${join} JOIN ${second} AS b ON ${keys.map((key) => `a.${key} ${equal} b.${key}`).join(' AND ')}`;
  const groupsOf = (side: string): string => `(SELECT ${keys}, count(*)::DOUBLE AS n FROM ${side} GROUP BY ${keys})`;
  const pairBytes = PAIR_BYTES + rowBytes;
  const room = ownMemoryLimit(context.self);
  // A join that makes no more rows than it reads is bounded by its inputs.
  const mostPairs = Math.max(a.numRows + b.numRows, room.bytes / pairBytes);
  const fitsWith = (copies: number): boolean => a.numRows * Math.max(1, copies) + b.numRows <= mostPairs;

  return withDatabase(context, async (database) => {
    await database.load('a', a);
    await database.load('b', b);
    if (keys.length > MAX_OPTIMIZED_KEYS) await database.run('PRAGMA disable_optimizer');
    const numberFrom = async (sql: string): Promise<number> => (await database.rows<{ n: number }>(sql))[0].n ?? 0;
    // Counting costs as much as the join. Skip it if the sizes, or the second side's most frequent key, bound the
    // result.
    if (!fitsWith(b.numRows) && !fitsWith(await numberFrom(`SELECT max(n) AS n FROM ${groupsOf('b')}`))) {
      const pairs = 'coalesce(a.n, 1) * coalesce(b.n, 1)';
      const [{ total, most }] = await database.rows<{ total: number; most: number }>(
        `SELECT sum(${pairs}) AS total, max(${pairs}) AS most FROM ${joined(groupsOf('a'), groupsOf('b'))}`,
      );
      const what = `merge: the ${withCommas(total)} rows of this partition of the result, ${withCommas(most)} of them for one key,`;
      if (total > mostPairs) checkMemory(total * pairBytes, what, FEWER_MATCHES, room);
    }
    const rowOf = (side: string): string => `coalesce(${side}.rowid, ${NO_ROW})::UINTEGER`;
    return indicesOf(
      await database.query(`SELECT ${rowOf('a')}, ${rowOf('b')} FROM ${joined('a', 'b')} ORDER BY 1, 2`),
    );
  });
}
