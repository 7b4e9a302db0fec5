/** A row's prediction depends on that row alone, however its file is spelled and whatever stands beside it. */
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { readJson } from '../../../src/index.ts';
import { CLEAN, SPELLINGS } from './spellings.ts';
import { predictions, useModels } from './trained.ts';

const { shared, file, csv, from, modelOf } = useModels();

const NAMES = ['x', 'n', 'day', 'ok', 'plan', 'release', 'region', 'shop_id'];
const MARKERS = ['', 'NA', 'None', '-', 'NULL', '?', '-200', '-200.0'];
const NUMBERS = ['3', '007', '2.5', '2,5', '1.234', '1,234', '1,234.5', '1.234,5', '1e3', '9007199254740993'];
const DATES = ['2024-03-04', '01/02/2024', '25/12/2024', '12/25/2024', '01.02.2024', '01/02/24', '2024-03-04T10:00Z'];
const WORDS = ['true', 'FALSE', 'beta', 'Basic', 'US', '1.10', '1.1'];
const cells = (...lists) => fc.constantFrom(...lists.flat());
const row = fc.tuple(
  cells(NUMBERS, MARKERS),
  cells('1', '40', '2.5', '', 'None'),
  cells(DATES, '', 'NA'),
  cells('true', 'FALSE', '1', '', '-'),
  cells('Basic', MARKERS),
  cells('1.10', '1.1', '1.100', 'beta', ''),
  cells('NA', 'US', 'Atlantis'),
  cells('7', '8', '7.0', '007', 'new', ''),
);
const anything = cells(MARKERS, NUMBERS, DATES, WORDS);
/** A row with one cell from any column, so that most files can still be read. */
const hostile = fc.tuple(row, fc.nat(NAMES.length - 1), anything).map(([cells, at, cell]) => cells.with(at, cell));

const asCsv = (sep, rows) =>
  [NAMES, ...rows].map((cells) => cells.map((cell) => (cell.includes(sep) ? `"${cell}"` : cell)).join(sep)).join('\n');
const asRecords = (rows) => rows.map((cells) => Object.fromEntries(cells.map((cell, at) => [NAMES[at], cell])));
const asJson = (rows) =>
  asRecords(rows)
    .map((record) => JSON.stringify(record).replace(/"(x|n)":"([1-9]\d*(\.\d+)?)"/g, '"$1":$2'))
    .join('\n');

const TRAINING = {
  ',': ['1.5', '2000.25', '01/25/2024', '11/03/2024'],
  ';': ['1,5', '2000,25', '25/01/2024', '03/11/2024'],
};
const SOURCES = {
  commas: (rows, like) => csv(asCsv(',', rows), { like, partitions: 2 }),
  semicolons: (rows, like) => csv(asCsv(';', rows), { like, partitions: 2 }),
  tabs: (rows, like) => csv(asCsv('\t', rows), { like, partitions: 1 }),
  JSON: (rows, like) => readJson(file(asJson(rows), 'data.jsonl'), { ...shared, like, partitions: 1, onWarning() {} }),
  records: (rows) => from(asRecords(rows)),
};

describe.each(Object.keys(TRAINING))('trained on a file with "%s"', (sep) => {
  let model;
  beforeAll(async () => {
    const [low, high, early, late] = TRAINING[sep];
    const rows = [
      [low, '1', early, 'true', 'Basic', '1.10', 'NA', '7', '1'],
      [high, '50', late, 'false', 'None', '1.1', 'US', '8', '2'],
      ['', 'None', '', '', '-', 'beta', 'DE', '7', '3'],
    ];
    model = await modelOf(csv(asCsv(sep, rows).replace('\n', `${sep}y\n`)));
  });

  test.each(Object.keys(SOURCES))('rows from %s score alike alone, together and beside hostile ones', async (name) => {
    const score = (rows) =>
      predictions(model, SOURCES[name](rows, model)).catch((error) => {
        expect(error.message).toMatch(/olumn "\w+".*(nullValues|decimal|dateOrder)/s);
      });
    let compared = 0;
    const property = fc.asyncProperty(row, row, hostile, async (first, second, neighbour) => {
      const [alone] = (await score([first])) ?? [];
      if (alone === undefined) return;
      const beside = [(await score([second, first]))?.[1], (await score([first, neighbour]))?.[0]];
      for (const prediction of beside.filter((value) => value !== undefined)) {
        expect(prediction).toBe(alone);
        compared++;
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 12 });
    expect(compared).toBeGreaterThan(3);
  });
});

describe('one table, saved in other ways', () => {
  let like;
  let expected;
  beforeAll(async () => {
    like = await modelOf(csv(CLEAN));
    expected = await predictions(like, csv(CLEAN));
  });

  test.each(SPELLINGS)('%s', async (_, content, refusal) => {
    const scored = predictions(like, csv(content, { like }));
    if (refusal) await expect(scored).rejects.toThrow(refusal);
    else expect(await scored).toEqual(expected);
  });

  test('categories in capitals get a warning with the known spelling', async () => {
    const messages = [];
    const data = await csv(CLEAN.replaceAll('Basic', 'BASIC'), { like });
    await like.predict(data, { onWarning: ({ message }) => messages.push(message) });
    expect(messages).toEqual([expect.stringMatching(/"cover" in 50%.*"BASIC".*"Basic"/)]);
  });
});
