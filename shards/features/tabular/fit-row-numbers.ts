/**
 * Detects ids and row numbers. The less the name suggests one, the more evidence the values must give: distinct
 * integers, even ascending ones, may be a real measurement.
 */

import { type Counts, distinctOf } from '../statistics/counts.ts';
import type { Moments } from '../statistics/moments.ts';
import type { Sequence } from '../statistics/sequence.ts';
import type { Profile } from './fit-profiles.ts';

/** With fewer rows than this, all values may be distinct by chance. */
const MIN_ROWS_FOR_ID = 20;
const ID_SHARE = 0.9;
/** A split or a filter leaves gaps in row numbers. At least this share of the numbers is assumed to remain. */
const KEPT_SHARE = 0.6;
const MIN_ROWS_FOR_ANY_NAME = 50;
/** A consecutive run this long is a row number, whatever value it starts at. */
const MIN_ROWS_FOR_ANY_START = 1000;

export const ID_NAME = /(^|[^a-zA-Z])(id|ID|Id)$|[a-z](Id|ID)$/;

/** The name that pyarrow gives a pandas index. */
const STORED_INDEX = /^__index_level_\d+__$/;
/** What pandas, readr and `readCsv` call a first column without a name. */
const UNNAMED = /^(unnamed: 0(\.\d+)*|\.\.\.1|0)$/i;
/** These are matched against the name's letters and digits alone. */
const ROW_NUMBER =
  /^(|id|index|idx|level\d|no|nr|rn|pk|oid|seq|serial|column0|(row|line|record|obs|s|sl|sr|serial|seq)(id|no|nr|num|number|index|idx|names?)|row)$/;
/** Default column names of R, Spark, Polars, DuckDB and Excel. */
const PLACEHOLDER = /^(X(\.?\d+)?|V1|\.\.\.\d+|_c\d+|\d+(\.\d+)?|[Cc]olumn[ _]?\d+|Unnamed: \d+)$/;
/** Names that a key column often has. */
const KEY = /(^|[^a-z])(no|nr|num|number|key|index|idx)\.?$|^id[^a-z]/i;
/** A time column may increase by one per row and still be a feature. */
const TIME = /(^|[^a-z])(t|ts|time|timestamp|(second|minute|hour|day|week|month|quarter|year|period)s?|age)($|[^a-z])/i;

const wordsOf = (name: string): string => name.replace(/([a-z])([A-Z])/g, '$1 $2');
const saysRowNumber = (name: string): boolean => ROW_NUMBER.test(name.toLowerCase().replace(/[\s_.#-]/g, ''));
const mayBeKey = (name: string): boolean => PLACEHOLDER.test(name) || KEY.test(wordsOf(name));

/** Whether the range of these integers is wide enough for nearly all of them to be distinct. */
export function mayAllDiffer({ min, max, count }: Moments): boolean {
  return max - min + 1 >= ID_SHARE * count;
}

/** Whether classifying this integer column may depend on its distinct count. */
export function isWorthCounting(name: string, moments: Moments): boolean {
  return ID_NAME.test(name) || UNNAMED.test(name) || saysRowNumber(name) || (mayBeKey(name) && mayAllDiffer(moments));
}

export function looksLikeId(counts: Counts): boolean {
  return counts.present >= MIN_ROWS_FOR_ID && distinctOf(counts) >= ID_SHARE * counts.present;
}

/** Whether the name suggests a row number and the values agree. `names` lists all of the table's columns. */
export function isNamedRowNumber({ column, moments, counts, sequence }: Profile, names: readonly string[]): boolean {
  if (STORED_INDEX.test(column)) return true;
  if (!moments?.allWhole || !counts) return false;
  // Where there is a column "1" too, the columns are simply numbered.
  if (UNNAMED.test(column) && !(column === '0' && names.includes('1'))) {
    return distinctOf(counts) >= Math.min(MIN_ROWS_FOR_ID, counts.present) || countsRows(sequence, true);
  }
  if (saysRowNumber(column)) return looksLikeId(counts) || countsRows(sequence, true);
  return ID_NAME.test(column) && looksLikeId(counts);
}

/** Whether the values alone identify a row number. */
export function behavesAsRowNumber({ column, moments, counts, sequence }: Profile): boolean {
  if (!moments || !sequence || TIME.test(wordsOf(column))) return false;
  const { count, min, max } = moments;
  const hasGaps = max - min + 1 > count;
  const startsLow = min >= 0 && min <= (hasGaps ? 10 : 1);
  if (counts && mayBeKey(column) && looksLikeId(counts)) {
    const isShuffled = startsLow && count >= KEPT_SHARE * (max - min + 1);
    const mayBeYears = min > 1000 && max < 2200 && PLACEHOLDER.test(column);
    if (isShuffled || (countsRows(sequence) && !mayBeYears)) return true;
  }
  return countsRows(sequence) && count >= (startsLow ? MIN_ROWS_FOR_ANY_NAME : MIN_ROWS_FOR_ANY_START);
}

/** `mayRestart` allows for concatenated files, each with its own index. */
function countsRows(sequence: Sequence | undefined, mayRestart = false): boolean {
  if (!sequence || sequence.count < 3) return false;
  const { count, increments, falls } = sequence;
  return increments >= KEPT_SHARE * (count - 1) && falls <= (mayRestart ? count / MIN_ROWS_FOR_ID : 0);
}
