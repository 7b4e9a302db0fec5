/** Every pair of spellings, under everything that a model may remember. No file is read, so all can be tried. */
import { expect, test } from 'vitest';
import { valueFromText } from '../../../shards/features/columns/from-text.ts';
import { loadColumn } from '../../../shards/readers/text/batch.ts';
import { columnReader } from '../../../shards/readers/text/column.ts';
import { inferTypes, initialSpecs } from '../../../shards/readers/text/infer.ts';
import { readValue } from '../../../shards/readers/text/values.ts';

const NUMBERS = ['3', '007', '2.5', '2,5', '1.234', '1,234', '1,234.5', '1.234,5', '1.234.567', '1e3', 'true', 'x'];
const DATES = ['2024-03-04', '01/02/2024', '25/12/2024', '12/25/2024', '01.02.2024', '12.25.2024', '01/02/24'];
const MORE_DATES = ['25/12/24', '12/25/24', '2024-03-04T10:00Z', '2024-03-04 10:00', 'x'];

function spansOf(texts) {
  const lengths = Int32Array.from(texts, (text) => text.length);
  const starts = lengths.map((_, row) => texts.slice(0, row).join('').length);
  return loadColumn({ bytes: Buffer.from(texts.join('')), starts, lengths });
}

/** What the model is given for the first value of the first column, or undefined if something refuses. */
function firstValue(columns, expected, dialect) {
  const rules = { ...dialect, columns: columns.map((_, index) => ({ name: `c${index}`, expected })) };
  const evidence = initialSpecs(rules).map((spec, index) => {
    const reader = columnReader(spec);
    reader.add(spansOf(columns[index]), { count: columns[index].length, positionOf: () => ({}) }, 1);
    return reader.evidence;
  });
  const { errors, specs } = inferTypes(rules, evidence);
  if (errors.length > 0) return undefined;
  const [[text]] = columns;
  return (specs[0].type === 'string' ? valueFromText(text, expected) : readValue(text, specs[0])).number;
}

const separators = [',', ';', '\t', undefined];
const dialects = separators.flatMap((separator) =>
  separators.map((trainedSeparator) => ({ separator, trainedSeparator })),
);

test.each([
  ...['.', ',', undefined].map((decimal) => [{ type: 'float64', decimal }, NUMBERS, dialects]),
  ...['dmy', 'mdy', undefined].map((dateOrder) => [{ type: 'date', dateOrder }, [...DATES, ...MORE_DATES], [{}]]),
])('under %j no neighbour changes a value that can be read alone', (format, texts, dialects) => {
  const changes = [];
  let compared = 0;
  for (const required of [true, false]) {
    for (const dialect of dialects) {
      const read = (...columns) => firstValue(columns, { ...format, required }, dialect);
      for (const text of texts) {
        const alone = read([text]);
        if (alone === undefined) continue;
        for (const other of texts) {
          const beside = [read([text, other]), read([text], [other])].filter((value) => value !== undefined);
          compared += beside.length;
          if (beside.some((value) => value !== alone)) changes.push({ required, ...dialect, text, other });
        }
      }
    }
  }
  expect(changes).toEqual([]);
  expect(compared).toBeGreaterThan(100);
});
