import { build } from 'esbuild';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseStrictly, valueFromText } from '../../../shards/features/columns/from-text.ts';

const read = (text, format = {}) => {
  const value = valueFromText(text, { type: 'float64', ...format });
  return typeof value === 'object' ? value.number : value;
};

test('every double comes back from its text', () => {
  fc.assert(
    fc.property(fc.double(), (number) => Object.is(read(String(number)), number + 0)),
    { seed: 1, numRuns: 2000 },
  );
});

test.each([
  [' 12.50 ', {}, 12.5],
  ['1.234', {}, 1.234],
  ['1.234,5', {}, 1234.5],
  ['007', {}, 7],
  ['TRUE', { type: 'boolean' }, 1],
  ['', {}, Number.NaN],
  ['?', { nullValues: ['?'] }, Number.NaN],
  ['1,234', { decimal: ',' }, 1.234],
  ['1,234', {}, 'ambiguous'],
  ['1.234', { decimal: ',' }, 'ambiguous'],
  ['?', {}, 'invalid'],
  ['0x10', {}, 'invalid'],
  ['12 kg', {}, 'invalid'],
  ['1.234.567', {}, 'invalid'],
  ['2024-01-20', {}, 'invalid'],
  ['2024-01-20', { type: 'date' }, Date.UTC(2024, 0, 20)],
  ['2024-01-20T10:00:00+02:00', { type: 'date' }, Date.UTC(2024, 0, 20, 8)],
  ['01/02/2024', { type: 'date', dateOrder: 'mdy' }, Date.UTC(2024, 0, 2)],
  ['01.02.2024', { type: 'date' }, Date.UTC(2024, 1, 1)],
  ['01/02/2024', { type: 'date' }, 'ambiguous'],
  ['01.02.2024', { type: 'date', dateOrder: 'mdy' }, 'ambiguous'],
  ['2024-02-30', { type: 'date' }, 'invalid'],
  ['20240120', { type: 'date' }, 'invalid'],
])('%j under %j is %s', (text, format, expected) => {
  expect(read(text, format)).toBe(expected);
});

test('codes, booleans and digits that a double would lose do not make a column numeric', () => {
  const texts = ['12.50', '-3', '1e-7', '9007199254740993', '007', 'true', '1,234', 'x'];
  expect(texts.filter((text) => parseStrictly(text, 'number') !== undefined)).toEqual(texts.slice(0, 3));
});

test('converting a single value loads no package', async () => {
  const { metafile } = await build({
    entryPoints: ['from-text', 'lookup'].map((name) => `shards/features/columns/${name}.ts`),
    bundle: true,
    packages: 'external',
    platform: 'node',
    outdir: 'unwritten',
    write: false,
    metafile: true,
  });
  const imports = Object.values(metafile.outputs).flatMap((output) => output.imports);
  expect(Object.keys(metafile.inputs)).toContain('shards/readers/text/dates.ts');
  expect(imports).toEqual([]);
});
