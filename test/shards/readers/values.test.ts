/** The scans, which convert the usual spellings from bytes, against `Number`, `Date` and `readValue`. */
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { batch, loadColumn } from '../../../shards/readers/text/batch.ts';
import { ValueForm } from '../../../shards/readers/text/forms.ts';
import { scanBooleans, scanNumbers, scanTimes } from '../../../shards/readers/text/scan.ts';
import { readValue } from '../../../shards/readers/text/values.ts';

const seeded = { seed: 1, numRuns: 30_000 };
const digits = (maxLength) => fc.string({ unit: fc.constantFrom(...'0123456789'), maxLength, size: 'max' });

/** Undefined if every scan skips the text. The digits on both sides belong to other fields. */
function scanned(text, decimal = '.') {
  const [starts, lengths] = [Int32Array.of(1), Int32Array.of(text.length)];
  const fields = loadColumn({ bytes: Buffer.from(`1${text}11`), starts, lengths });
  for (const scan of [
    () => scanNumbers(fields, 1, decimal),
    () => scanTimes(fields, 1, 3),
    () => scanBooleans(fields, 1),
  ]) {
    scan();
    if (batch.forms[0] !== ValueForm.word) return { form: batch.forms[0], number: batch.numbers[0] };
  }
  return undefined;
}

test('a number has the bits that Number gives it', () => {
  const exponents = fc.oneof(
    fc.constant(''),
    fc.integer({ min: -30, max: 30 }).map((power) => `e${power}`),
  );
  const decimals = fc.tuple(
    fc.constantFrom('', '-'),
    digits(18).map((text) => text.replace(/^0*/, '') || '0'),
    fc.constantFrom('.', '.', ''),
    digits(24),
    exponents,
  );
  // Halfway between two doubles, where a careless division rounds the wrong way.
  const ties = fc.integer({ min: 2 ** 43, max: 2 ** 44 }).map((whole) => [`${whole}`, '.', '0009765625']);
  const doubles = fc.tuple(fc.double({ min: -9, max: 9, noNaN: true }));
  const texts = fc.sample(fc.oneof(decimals, ties, doubles), seeded).map((parts) => parts.join(''));
  const taken = texts.filter((text) => scanned(text) !== undefined);
  expect(taken.filter((text) => !Object.is(scanned(text)?.number, Number(text)))).toEqual([]);
  expect(taken.length).toBeGreaterThan(texts.length / 5);
});

test('a scan skips a damaged value, or reads it as `readValue` does', () => {
  const sound = fc.constantFrom(
    ...['0', '-12', '2147483648', '1.234', '-0,125', '12.5e-03', '1E5', '0.30000000000000004', 'true', 'FALSE'],
    ...['2024-02-29', '1999-12-31 23:59:59', '2024-01-31T10:30:15.25Z', '0001-01-01T00:00:00-03:30'],
  );
  const edit = fc.tuple(fc.nat(), fc.nat(2), fc.constantFrom('', ...'0123456789 +-.,:/eETZ'));
  let taken = 0;
  const cases = fc.tuple(sound, fc.array(edit, { maxLength: 2 }), fc.constantFrom<'.' | ','>('.', ','));
  for (const [spelled, edits, decimal] of fc.sample(cases, seeded)) {
    const text = edits.reduce((old, [place, removed, added]) => {
      const at = place % (old.length + 1);
      return old.slice(0, at) + added + old.slice(at + removed);
    }, spelled);
    const found = scanned(text, decimal);
    if (found === undefined) continue;
    const { form, number, details = [] } = readValue(text, { decimal, dateOrder: 'dmy' });
    expect([text, found.form, found.number]).toEqual([text, details[0] ?? form, number]);
    taken++;
  }
  expect(taken).toBeGreaterThan(seeded.numRuns / 4);
});

test('a time is the one that Date gives it', () => {
  const dates = fc.date({ min: new Date('0000-01-01'), max: new Date('9999-12-31'), noInvalidDate: true });
  const lengths = fc.constantFrom(10, 16, 19, 21, 23, 24);
  for (const [date, length] of fc.sample(fc.tuple(dates, lengths), { ...seeded, numRuns: 3000 })) {
    const text = date.toISOString().slice(0, length);
    const time = Date.parse(length === 10 || length === 24 ? text : `${text}Z`);
    expect([text, (length === 16 ? readValue(text) : scanned(text))?.number]).toEqual([text, time]);
  }
});

test.each([
  ['2147483647', ValueForm.int32],
  ['-2147483648', ValueForm.int32],
  ['2147483648', ValueForm.whole],
  ['9007199254740991', ValueForm.whole],
  ['9007199254740992', ValueForm.int64],
  ['9223372036854775808', ValueForm.huge],
  ['-07', ValueForm.code],
  ['01e5', ValueForm.code],
  ['1e5', ValueForm.real],
  ['1e999', ValueForm.word],
  ['0.123', ValueForm.point],
  ['1.234e0', ValueForm.point],
  ['-123,456', ValueForm.commaOrGroup],
  ['tRuE', ValueForm.boolean],
  ['1/1/2024', ValueForm.date],
  ['1.2.2024', ValueForm.dottedDate],
])('%s has the same form from bytes and from text', (text, form) => {
  expect([scanned(text)?.form ?? form, readValue(text).form]).toEqual([form, form]);
});

test.each([
  '2023-02-29',
  '1900-02-29',
  '2024-13-01',
  '2024-01-01 24:00:00',
  '2024-01-01 10:00:0x',
  '2024-01-01 13:00 PM',
  '31/02/2024',
  '1e',
  'truer',
])('%s is no value', (text) => {
  expect([scanned(text), readValue(text).form]).toEqual([undefined, ValueForm.word]);
});
