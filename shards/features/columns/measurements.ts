import type { Table } from 'apache-arrow';
import { type Faults, quote } from '../faults.ts';
import { categoriesOf, MISSING } from './categories.ts';
import { kindOf } from './kind.ts';
import { columnOf, numbersOf } from './numbers.ts';

export const INFINITE = {
  found: 'infinite {value}',
  fix: 'Replace them with null or a finite number, or drop those rows.',
};

/**
 * A column that held numbers or dates when a transformer was fitted, with NaN for a missing value. It may be typed as
 * text now: a reader has nothing to go by in a file where the column is empty.
 */
export function measurementsOf(table: Table, column: string, faults: Faults): ArrayLike<number> {
  const data = columnOf(table, column);
  const subject = `Column "${column}"`;
  if (kindOf(data.type) !== 'text') {
    const numbers = numbersOf(data);
    faults.addWhere(numbers, (value) => Math.abs(value) === Infinity, { subject, ...INFINITE });
    return numbers;
  }
  const { codes, keys } = categoriesOf(data);
  // The culprit is the one word that made a reader take a column of numbers for text.
  const isWord = keys.map((key) => Number.isNaN(Number(key)));
  const hasWords = isWord.includes(true);
  const wrong = codes.filter((code) => code !== MISSING && (isWord[code] || !hasWords));
  const fault = {
    subject,
    found: 'text {value} where the fitted data had none',
    example: quote(keys[wrong[0]] ?? ''),
    fix: 'If that marks a missing value, give it in the nullValues option of the reader; otherwise convert the column.',
  };
  faults.add(fault, wrong.length);
  return new Float64Array(data.length).fill(Number.NaN);
}

/** A missing value stays missing. A column that did not vary when it was fitted gives 0. */
export function standardise(value: number, mean: number, deviation: number): number {
  return deviation === 0 ? value * 0 + 0 : (value - mean) / deviation;
}
