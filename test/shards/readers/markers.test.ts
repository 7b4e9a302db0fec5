import fc from 'fast-check';
import { expect, test } from 'vitest';
import { CLEAR_MARKERS, DEFAULT_MARKERS } from '../../../shards/readers/text/forms.ts';
import { readCsv, readJson, TabularEncoder } from '../../../src/index.ts';
import { useFiles } from './files.ts';

const { shared, file, load } = useFiles();
const read = (content, options = {}) => load(readCsv, file(content), options);

const WORDS = DEFAULT_MARKERS.filter((marker) => !CLEAR_MARKERS.includes(marker));

test.each(WORDS)('%s stays text whatever another column holds', async (marker) => {
  const content = `age,cover\n40,${marker}\n${marker},Basic\n`;
  expect((await read(content)).columns).toEqual({ age: [40, null], cover: [marker, 'Basic'] });
  expect((await read(content, { legacyMarkers: true })).columns.cover).toEqual([null, 'Basic']);
});

test.each(CLEAR_MARKERS)('%s is missing in text if the numbers have it too, and else stays', async (marker) => {
  const everywhere = await readCsv(file(`age,cover\n40,${marker}\n${marker},Basic\n41,Full\n`), shared);
  expect(await (await everywhere.dropNulls()).count()).toBe(1);
  const alone = await read(`age,cover\n40,${marker}\n41,Basic\n`);
  expect(alone.columns.cover).toEqual([marker, 'Basic']);
  expect(alone.warnings).toEqual([expect.stringMatching(/"cover" is kept as text.*If not, pass `nullValues: \[\]`/)]);
});

test.each(CLEAR_MARKERS)('the category %s keeps its meaning with like, and is never lost unsaid', async (marker) => {
  const quiet = { ...shared, onWarning() {} };
  const training = await readCsv(file(`age,cover,y\n40,${marker},0\n41,Basic,1\n`), quiet);
  const like = await TabularEncoder.fit(training, { labelCol: 'y' });
  const path = file(`age,cover\n40,${marker}\n${marker},Basic\n`);
  expect((await load(readCsv, path, { like })).columns.cover).toEqual([marker, 'Basic']);
  await expect(like.transform(await readCsv(path, quiet))).rejects.toThrow(/"cover".*like: estimator/);
});

test('one warning covers a marker in all columns, and its advice keeps the markers of the numbers', async () => {
  const { warnings } = await read('n,a,b\n1,x,y\nNone,None,None\n?,x,y\n');
  expect(warnings).toEqual([
    expect.stringMatching(/line 3: "None" in column "a" and 1 more is kept as text.*nullValues: \["None", "\?"\]/),
  ]);
});

test('the encoder gives None a slot, but not a clear marker that the numbers use too', async () => {
  const data = await readCsv(file('age,cover,y\n1,None,0\nNone,Basic,1\nNULL,NULL,0\n'), { ...shared, onWarning() {} });
  const { featureNames } = await TabularEncoder.fit(data, { labelCol: 'y' });
  expect(featureNames.slice(2)).toEqual(['cover (other)', 'cover=Basic', 'cover=None']);
});

test.each([
  ['-200', 't,co\n1,2.5\n2,-200\n3,-200.0\n4,-2e2\n5,-200.000\n', {}],
  ['-200.0', 't,co\n1,2.5\n2,-200\n3,-200\n4,-200.00\n5,-200.0\n', {}],
  ['-200', 't;co\n1;2,5\n2;-200,0\n3;-200,00\n4;−200\n5;-200\n', {}],
  ['-9999', 't;co\n1;2,5\n2;-9.999\n3;-9.999,0\n4;-9999,0\n5;-9999\n', {}],
  ['-99.9', 't,co\n1,2.5\n2,-99.90\n3,-99.900\n4,-99.9\n5,\n', { dtype: { co: 'float32' } }],
])('the marker %s covers other spellings of its number', async (marker, content, options) => {
  const { columns } = await read(content, { nullValues: [marker], ...options });
  expect(columns.co).toEqual([2.5, null, null, null, null]);
});

test('a marker covers spellings of its date, but no neighbouring number and no other text', async () => {
  const content =
    'day,id,code\n1900-01-01 00:00:00,9007199254740993,-200.0\n1970-01-01 00:00:00,9007199254740992,x\n1 Jan 1900,0,-200\n';
  const { columns } = await read(content, { nullValues: ['1900-01-01', '9007199254740993', '-200', '0'] });
  expect(columns).toEqual({ day: [null, 0, null], id: [null, 2n ** 53n, null], code: ['-200.0', 'x', null] });
});

test('a numeric marker nulls exactly the equal values, at any partitioning', async () => {
  const cell = fc.tuple(fc.constantFrom(-200, -20, 200, 0, 7), fc.constantFrom('', '.0', '.00', 'e0'));
  const property = fc.asyncProperty(
    fc.array(cell, { maxLength: 12 }),
    fc.integer({ min: 1, max: 3 }),
    async (cells, partitions) => {
      const content = `t,co\n0,1\n${cells.map(([value, ending]) => `0,${value}${ending}\n`).join('')}`;
      const { columns } = await read(content, { nullValues: ['-200'], partitions });
      expect(columns.co).toEqual([1, ...cells.map(([value]) => (value === -200 ? null : value))]);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 25 });
});

test("JSON's own numbers have a decimal point whatever its text has", async () => {
  const path = file('{"a":1.234,"b":"1,5"}\n{"a":-200.0,"b":"1.234"}', 'data.jsonl');
  const { columns } = await load(readJson, path, { decimal: ',', dtype: { b: 'float64' }, nullValues: ['-200'] });
  expect(columns).toEqual({ a: [1.234, null], b: [1.5, 1234] });
});

test('a short year does not hide a date in the other order', async () => {
  await expect(read('n,day\n1,01/02/24\n2,12/25/24\n', { dateOrder: 'dmy' })).rejects.toThrow(
    /line 3: "12\/25\/24".*month first/,
  );
});
