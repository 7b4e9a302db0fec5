import * as arrow from 'apache-arrow';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { categoriesOf } from '../../../shards/features/columns/categories.ts';
import { numbersOf } from '../../../shards/features/columns/numbers.ts';

const sliced = (values, type) => arrow.vectorFromArray([values[0], ...values], type).data[0].slice(1, values.length);
const time = Date.UTC(1960, 1, 3);
const decimal = (digits) => new Uint32Array(new BigInt64Array([digits, digits < 0n ? -1n : 0n]).buffer);

test.each([
  [new arrow.Int8(), [-3, null, 4], [-3, Number.NaN, 4]],
  [new arrow.Uint64(), [3n, null, 2n ** 40n], [3, Number.NaN, 2 ** 40]],
  [new arrow.Float16(), [1.5, null, -2], [1.5, Number.NaN, -2]],
  [new arrow.Bool(), [true, null, false], [1, Number.NaN, 0]],
  [new arrow.DateDay(), [new Date(time), null], [time, Number.NaN]],
  [new arrow.DateMillisecond(), [new Date(time), null], [time, Number.NaN]],
  [new arrow.TimestampSecond(), [time, null], [time, Number.NaN]],
  [new arrow.TimestampMicrosecond(), [time, null], [time, Number.NaN]],
  [new arrow.Decimal(2, 10, 128), [decimal(-1234n), null, decimal(5n)], [-12.34, Number.NaN, 0.05]],
  [new arrow.Dictionary(new arrow.Int32(), new arrow.Int8()), [7, null, 9, 7], [7, Number.NaN, 9, 7]],
  [new arrow.Null(), [null, null], [Number.NaN, Number.NaN]],
])('a slice of %s reads as numbers, with NaN and never 0 for null', (type, values, numbers) => {
  expect(Array.from(numbersOf(sliced(values, type)))).toEqual(numbers);
});

test.each([
  [new arrow.Utf8(), ['b', null, '', 'b'], ['b', undefined, '', 'b']],
  [new arrow.Dictionary(new arrow.Utf8(), new arrow.Int32()), ['b', null, '', 'b'], ['b', undefined, '', 'b']],
  [new arrow.Float64(), [-0, Number.NaN, 0, 2.5], ['0', undefined, '0', '2.5']],
  [new arrow.Int64(), [2n ** 60n + 1n, null], ['1152921504606846977', undefined]],
  [new arrow.Bool(), [true, null, false], ['true', undefined, 'false']],
])('a slice of %s reads as categories', (type, values, expected) => {
  const { codes, keys } = categoriesOf(sliced(values, type));
  expect(Array.from(codes, (code) => keys[code])).toEqual(expected);
});

test('any text gets one code for each distinct value', () => {
  const text = fc.oneof(fc.string({ unit: 'grapheme' }), fc.stringMatching(/^[ab]{0,3}$/), fc.constant(null));
  const check = (values) => {
    const { codes, keys } = categoriesOf(sliced(values, new arrow.Utf8()));
    expect(Array.from(codes, (code) => keys[code] ?? null)).toEqual(values);
    expect(new Set(keys).size).toBe(keys.length);
  };
  fc.assert(fc.property(fc.array(text, { minLength: 1, maxLength: 60, size: 'max' }), check), { seed: 1 });
});
