import type { Table } from 'apache-arrow';
import { withCommas } from '../../../src/wording/numbers.ts';
import { tableOf } from '../../arrow/table.ts';
import { takeData } from '../../arrow/take.ts';
import { numberData } from '../../arrow/tensor.ts';
import { checkMemory } from '../../core/memory-limit.ts';
import { dataFromKeys } from '../columns/arrow-source.ts';
import { categoriesOf } from '../columns/categories.ts';
import type { KeyType } from '../columns/key-values.ts';
import { idsOf } from '../columns/lookup.ts';
import { columnOf, numbersOf } from '../columns/numbers.ts';
import { MISSING, tabulate } from '../columns/source.ts';
import { missingValues } from '../faults.ts';
import { hashBelow, hashSafeInteger, hashWord } from '../hash.ts';
import { checkedLength, type PartitionContext } from './step.ts';

/** The `position` of a pair from `exclude`. Its item is never drawn for its user, and the pair is not output. */
const KNOWN = -1;
/** The bytes that one output row takes in the working arrays and the result together. */
const ROW_BYTES = 40;

interface PairState {
  readonly userCol: string;
  readonly itemCol: string;
  readonly known: boolean;
}

interface SamplingState {
  readonly items: readonly string[];
  readonly itemType: KeyType;
  readonly negatives: number;
  readonly seed: number;
}

/** Returns `user`, `item` and `position`. The position is the row index, which restores the order after a shuffle. */
export function numberPairs(
  table: Table,
  { userCol, itemCol, known }: PairState,
  { faults, firstRow }: PartitionContext,
): Table {
  const [user, item] = [userCol, itemCol].map((column) => {
    const data = columnOf(table, column);
    const missing = categoriesOf(data).codes.filter((code) => code === MISSING).length;
    faults.add(missingValues(`Column "${column}"`, 'Drop those rows with dropNulls().'), missing);
    return data;
  });
  const position = numberData(tabulate(table.numRows, (row) => (known ? KNOWN : firstRow + row)));
  return tableOf(Object.entries({ user, item, position }));
}

/** Emits each pair followed by its negatives. All of a user's pairs must be in the same partition. */
export function sampleNegatives(table: Table, { items, itemType, negatives, seed }: SamplingState): Table {
  const users = categoriesOf(columnOf(table, 'user'));
  const paired = categoriesOf(columnOf(table, 'item'));
  const positions = numbersOf(columnOf(table, 'position'));
  const seen = seenItems(users.codes, users.keys.length, idsOf(paired, { column: 'item', vocabulary: items }));

  const room = checkedLength(table.numRows, negatives + 1, 'item');
  const advice = 'Repartition the data into more partitions, or draw fewer negatives.';
  checkMemory(room * ROW_BYTES, `The ${withCommas(room)} pairs and negatives of this partition`, advice);
  const [sources, codes] = [new Uint32Array(room), new Uint32Array(room)];
  const [labels, order] = [new Int32Array(room), new Float64Array(room)];
  const seedHash = hashSafeInteger(0, seed);
  let length = 0;
  for (let row = 0; row < table.numRows; row++) {
    if (positions[row] === KNOWN) continue;
    const taken = seen[users.codes[row]];
    const drawn = drawDistinct(negatives, items.length - taken.length, hashSafeInteger(seedHash, positions[row]));
    labels[length] = 1;
    for (const [slot, code] of [
      items.length + paired.codes[row],
      ...drawn.map((rank) => nthUnseen(rank, taken)),
    ].entries()) {
      sources[length] = row;
      codes[length] = code;
      order[length++] = positions[row] * (negatives + 1) + slot;
    }
  }
  return tableOf(
    Object.entries({
      user: takeData(columnOf(table, 'user'), sources.subarray(0, length)),
      item: dataFromKeys([...items, ...paired.keys], codes.subarray(0, length), itemType),
      label: numberData(labels.slice(0, length)),
      position: numberData(order.slice(0, length)),
    }),
  );
}

/** For each user, the indices of their items, ascending. */
function seenItems(users: Int32Array, userCount: number, itemIds: Int32Array): Int32Array[] {
  const seen = Array.from({ length: userCount }, (): number[] => []);
  for (let row = 0; row < users.length; row++) if (itemIds[row] > 0) seen[users[row]].push(itemIds[row] - 1);
  return seen.map((indices) => Int32Array.from(new Set(indices)).sort());
}

/** Floyd's algorithm: samples up to `wanted` distinct integers below `limit`, without retries. */
function drawDistinct(wanted: number, limit: number, hash: number): number[] {
  const drawn = new Set<number>();
  for (let top = Math.max(limit - wanted, 0); top < limit; top++) {
    const candidate = hashBelow(top + 1, hashWord(hash, top));
    drawn.add(drawn.has(candidate) ? top : candidate);
  }
  return [...drawn];
}

/** The integer of the given rank among those that are not in the sorted array `seen`. */
function nthUnseen(rank: number, seen: Int32Array): number {
  let [low, high] = [0, seen.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (seen[middle] - middle <= rank) low = middle + 1;
    else high = middle;
  }
  return rank + low;
}
