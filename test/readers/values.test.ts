import fc from 'fast-check';
import { expect, test } from 'vitest';
import { scanNumber, scanned, scanTimestamp } from '../../shards/readers/text/scan.ts';
import { Shape } from '../../shards/readers/text/shapes.ts';
import { readValue } from '../../shards/readers/text/values.ts';

const seeded = { seed: 1, numRuns: 30_000 };
const digits = (maxLength) => fc.string({ unit: fc.constantFrom(...'0123456789'), maxLength, size: 'max' });

test('the fast path for numbers agrees with Number and with the general reading', () => {
  const decimals = fc.tuple(fc.constantFrom('', '-'), digits(12), fc.constantFrom('.', '.', '', ','), digits(24));
  // Halfway between two doubles, where a careless division rounds the wrong way.
  const ties = fc.integer({ min: 2 ** 43, max: 2 ** 44 }).map((whole) => [`${whole}`, '.', '0009765625']);
  let taken = 0;
  for (const parts of fc.sample(fc.oneof(decimals, ties, fc.tuple(fc.double({ min: -9, max: 9 }))), seeded)) {
    const text = parts.join('');
    const shape = text === '' ? -1 : scanNumber(Buffer.from(text), 0, text.length, 0x2e);
    if (shape < 0) continue;
    taken++;
    expect([text, shape, scanned[0]]).toEqual([text, readValue(text).shape, Number(text)]);
  }
  expect(taken).toBeGreaterThan(3000);
});

test('the fast path for times agrees with Date and with the general reading', () => {
  const dates = fc.date({ min: new Date('0001-01-01'), max: new Date('9999-12-31'), noInvalidDate: true });
  for (const [date, length] of fc.sample(fc.tuple(dates, fc.constantFrom(10, 19, 23, 24)), {
    ...seeded,
    numRuns: 3000,
  })) {
    const text = date.toISOString().slice(0, length);
    const time = Date.parse(length === 10 || length === 24 ? text : `${text}Z`);
    expect(scanTimestamp(Buffer.from(text), 0, length)).toBeGreaterThan(0);
    expect([scanned[0], readValue(text).number]).toEqual([time, time]);
  }
});

test.each(['2023-02-29', '2024-13-01', '2024-01-01 24:00:00', '2024-01-01 10:00:0x', '31/02/2024'])(
  '%s is no date',
  (text) => {
    expect([scanTimestamp(Buffer.from(text), 0, text.length), readValue(text).shape]).toEqual([-1, Shape.word]);
  },
);
