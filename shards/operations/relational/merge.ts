import { type Data, Field, Schema, type Table } from 'apache-arrow';
import { z } from 'zod';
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
import { defaultPartitions } from '../../core/partitioning.ts';
import { builder } from '../../core/remote.ts';
import { checkRoom } from '../../core/room.ts';
import { inSteps, type Temporary } from '../../core/temporaries.ts';
import { withRowNumbers } from '../columns.ts';
import { repartition } from '../layout.ts';
import { FEWER_MATCHES, type JoinRule, matchingRows } from './matches.ts';
import { keyNames, keyTable } from './query.ts';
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

interface JoinSpec extends JoinRule {
  readonly keys: Pair<readonly string[]>;
  /** The types in which keys are compared. */
  readonly keySchema: Uint8Array;
  readonly outputs: readonly ({ name: string } & ({ key: number } | { side: number; column: string }))[];
}

/** A side up to this size goes to every partition of the other, which then needs no shuffle. */
const BROADCAST_BYTES = 16 * 2 ** 20;
const ROW_NUMBERS = ['shardfit:first', 'shardfit:second'] as const;

const columnsOption = z.union([z.string(), z.array(z.string())]).optional();
const mergeOptions = z.strictObject({
  on: columnsOption,
  rightOn: columnsOption,
  how: z.enum(['inner', 'left', 'right', 'outer']).default('inner'),
  suffix: z.string().default('_right'),
});

export const joinPartition = builder<{ plan: JoinSpec; firstInputs: number }>(
  'joinPartition',
  async (inputs, { plan, firstInputs }, { context }) => {
    const sides = [inputs.slice(0, firstInputs), inputs.slice(firstInputs)].map(concatTables);
    const { schema } = decodeTable(plan.keySchema);
    const [a, b] = sides.map((side, index) => conformTable(keyTable(side, plan.keys[index]), schema));
    const columns = sides.map((side) => new Map(columnsOf(side)));
    const keyColumns = columnsOf(a);
    const sources = plan.outputs.map((output) =>
      'key' in output
        ? { side: 0, data: keyColumns[output.key][1] }
        : { side: output.side, data: columns[output.side].get(output.column) as Data },
    );
    const rowBytes = sources.reduce((sum, { data }) => sum + leastRowBytes(data), 0);
    const rows = await matchingRows([a, b], plan, rowBytes, context);
    // Even a few rows can be too large, if they repeat a long text or list.
    const bytes = sources.reduce((sum, { side, data }) => sum + bytesOfRows(data, rows[side]), 0);
    checkRoom(bytes, `merge: the ${withCommas(rows[0].length)} rows of this partition of the result`, FEWER_MATCHES);
    const keys = columnsOf(plan.join === 'FULL' ? keysOfEitherSide(a, b, rows) : takeRows(a, rows[0]));
    return tableOf(
      plan.outputs.map((output, at): NamedColumn => {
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
  plan: JoinSpec,
  partitions: number,
  inputsOf: (partition: number) => Input[][],
): Promise<Lineage> {
  return Lineage.build(first.driver, {
    partitions,
    inputs: (partition) => inputsOf(partition).flat(),
    build: joinPartition.on(first.driver, (partition) => ({ plan, firstInputs: inputsOf(partition)[0].length })),
  });
}

async function broadcastJoin([first, second]: Pair<Lineage>, plan: JoinSpec, temporary: Temporary): Promise<Lineage> {
  const whole = await temporary(repartition(second, 1));
  return join(first, plan, first.sizes.length, (partition) => [
    [{ parent: first, partition }],
    [{ parent: whole, partition: 0 }],
  ]);
}

async function shuffleJoin(sides: Pair<Lineage>, plan: JoinSpec, temporary: Temporary): Promise<Lineage> {
  const [first, second] = sides;
  const partitions = Math.max(first.sizes.length, second.sizes.length);
  const keySchema = decodeTable(plan.keySchema).schema;
  const shuffled: ((partition: number) => Input[])[] = [];
  for (const [side, source] of sides.entries()) {
    const numbered = await temporary(withRowNumbers(source, ROW_NUMBERS[side]));
    shuffled.push(await shuffleByHash(numbered, { keys: plan.keys[side], keySchema }, partitions, temporary));
  }
  const outputs = [...plan.outputs, ...ROW_NUMBERS.map((name, side) => ({ name, side, column: name }))];
  const joined = await temporary(
    join(first, { ...plan, outputs }, partitions, (partition) => shuffled.map((inputs) => inputs(partition))),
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
  const plan = specifyJoin(left.schema, right.schema, checked, nullsMatch);
  const sides: Pair<Lineage> = checked.how === 'right' ? [right, left] : [left, right];
  const strategy = plan.join !== 'FULL' && sides[1].bytes < broadcastBytes ? broadcastJoin : shuffleJoin;
  return inSteps(sides, (temporary) => strategy(sides, plan, temporary));
}
