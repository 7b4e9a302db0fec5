/** Random files, read by `readCsv` and by DuckDB. FUZZ_SEED and FUZZ_RUNS give other and longer runs. */
import { DuckDBInstance } from '@duckdb/node-api';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { literal } from '../../../shards/duckdb/sql.ts';
import { readCsv } from '../../../src/index.ts';
import { useFiles } from './files.ts';

const { file, load } = useFiles();
const duckdb = await (await DuckDBInstance.create(':memory:', { threads: '1' })).connect();
const seeded = { seed: Number(process.env.FUZZ_SEED ?? 1), numRuns: Number(process.env.FUZZ_RUNS ?? 60) };
const timeout = seeded.numRuns * 1000;

const dialects = fc
  .record({
    sep: fc.constantFrom(',', ';', '\t', '|'),
    quote: fc.constantFrom('"', '"', "'"),
    isDoubled: fc.boolean(),
    lineEnd: fc.constantFrom('\n', '\r\n', '\r'),
  })
  .map((dialect) => ({ ...dialect, escape: dialect.isDoubled ? dialect.quote : '\\' }));
const partitions = fc.integer({ min: 1, max: 5 });

const digits = (minLength, maxLength) =>
  fc.string({ unit: fc.constantFrom(...'0123456789'), minLength, maxLength, size: 'max' });
const joined = (...parts) => fc.tuple(...parts).map((texts) => texts.join(''));
const moments = fc
  .date({ min: new Date('1700-01-01'), max: new Date('2250-01-01'), noInvalidDate: true })
  .map((date) => date.toISOString());
const seconds = joined(moments.map((text) => text.slice(0, 19)));
const text = fc.string({ unit: fc.constantFrom(...'ab1,;|"\'\\\n\r\t é糕😀'), maxLength: 12 });

/** Each begins with a value that settles its type, which `readCsv` must find and DuckDB is told. */
const KINDS = [
  { type: 'Int32', sql: 'INTEGER', first: '1', values: fc.integer().map(String) },
  {
    type: 'Int64',
    sql: 'BIGINT',
    first: '9007199254740993',
    values: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n).map(String),
  },
  {
    type: 'Float64',
    sql: 'DOUBLE',
    first: '0.5',
    values: fc.oneof(
      fc.double({ min: -1e15, max: 1e15, noNaN: true }).map(String),
      fc.double({ noNaN: true, noDefaultInfinity: true }).map((value) => value.toExponential(18)),
      joined(fc.constantFrom('', '-', '+'), digits(1, 18), fc.constant('.'), digits(0, 25)),
      joined(digits(1, 3), fc.constant('.'), digits(1, 18), fc.constantFrom('e', 'E-', 'e+'), fc.nat(30)),
    ),
  },
  { type: 'Bool', sql: 'BOOLEAN', first: 'true', values: fc.constantFrom('true', 'FALSE', 'True', 'false') },
  {
    type: 'Date32<DAY>',
    sql: 'DATE',
    select: 'epoch_ms(#)::DOUBLE',
    first: '2024-02-29',
    values: moments.map((text) => text.slice(0, 10)),
  },
  {
    type: 'Timestamp<MILLISECOND>',
    sql: 'TIMESTAMP',
    select: 'epoch_ms(#)::DOUBLE',
    first: '2024-02-29 10:00:00',
    values: fc.oneof(
      seconds.map((text) => text.replace('T', ' ')),
      joined(seconds, fc.constant('.'), digits(1, 3)),
    ),
  },
  {
    type: 'Timestamp<MILLISECOND, UTC>',
    sql: 'TIMESTAMPTZ',
    select: 'epoch_ms(#)::DOUBLE',
    first: '2024-02-29T10:00:00Z',
    values: fc.oneof(moments, joined(seconds, fc.constantFrom('Z', '+02', '-0330', '+05:45'))),
  },
  { type: 'Utf8', sql: 'VARCHAR', first: 'word', values: text },
];

function spelled(value, isQuoted, { sep, quote, escape: escaper }) {
  if (value === null) return '';
  const marks = [...value].map(
    (character) => (character === quote || character === escaper ? escaper : '') + character,
  );
  const isBare = !isQuoted && /^\S([^\r\n]*\S)?$/.test(value) && !value.includes(sep) && !value.startsWith(quote);
  return isBare ? value : quote + marks.join('') + quote;
}

/** The columns as DuckDB reads them. */
async function oracle(path, kinds, { sep, quote, escape: escaper, lineEnd }) {
  const selected = kinds.map(({ select = '#' }, index) => `${select.replace('#', `c${index}`)} AS c${index}`);
  const result = await duckdb.runAndReadAll(`
    SELECT ${selected} FROM read_csv(
      ${literal(path)}, columns = {${kinds.map(({ sql }, index) => `c${index}: '${sql}'`)}},
      delim = ${literal(sep)}, quote = ${literal(quote)}, escape = ${literal(escaper)},
      new_line = '${JSON.stringify(lineEnd).slice(1, -1)}',
      header = true, auto_detect = false, allow_quoted_nulls = false, parallel = false
    )`);
  return result.getColumnsObjectJS();
}

test('tables of every type, in every dialect, have the values that DuckDB reads', { timeout }, async () => {
  const tables = fc.array(fc.constantFrom(...KINDS), { minLength: 1, maxLength: 8 }).chain((chosen) => {
    const cells = chosen.map(({ values }) => fc.tuple(fc.option(values, { freq: 8 }), fc.boolean()));
    return fc.tuple(fc.constant(chosen), fc.array(fc.tuple(...cells), { maxLength: 60, size: 'max' }));
  });
  const property = fc.asyncProperty(
    tables,
    dialects,
    partitions,
    fc.boolean(),
    async ([chosen, rows], dialect, partitions, isEnded) => {
      // DuckDB keeps a row of empty fields, so each has a number.
      const kinds = [KINDS[0], ...chosen];
      const lines = [
        kinds.map((_, index) => `c${index}`),
        kinds.map(({ first }) => first),
        ...rows.map((row, index) => [index, ...row.map(([value, isQuoted]) => spelled(value, isQuoted, dialect))]),
      ];
      const { sep, quote, escape: escaper, lineEnd } = dialect;
      const path = file(lines.map((line) => line.join(sep)).join(lineEnd) + (isEnded ? lineEnd : ''));
      const { types, columns } = await load(readCsv, path, { sep, quote, escape: escaper, partitions });
      expect(Object.values(types)).toEqual(kinds.map(({ type }) => type));
      expect(columns).toEqual(await oracle(path, kinds, dialect));
    },
  );
  await fc.assert(property, seeded);
});

test('a damaged file is refused or read as DuckDB reads it', { timeout }, async () => {
  const field = fc.constantFrom('', 'a', 'é1', '"b"', '""', '"c,d"', '"e""f"', '"g\nh"', 'i"j');
  const rows = fc.array(fc.tuple(field, field), { minLength: 1, maxLength: 6 });
  const edit = fc.tuple(fc.nat(), fc.nat(1), fc.constantFrom('', '"', ',', '\n', 'x'));
  const outcomes = new Set();
  const property = fc.asyncProperty(rows, edit, partitions, async (rows, [place, removed, added], partitions) => {
    const sound = rows.map((row) => `k,${row},z\n`).join('');
    const at = place % sound.length;
    const damaged = sound.slice(0, at) + added + sound.slice(at + removed);
    const path = file(`c0,c1,c2,c3\n${'k,l,m,z\n'.repeat(9)}${damaged}\nlast,l,m,z\n`);
    const own = await load(readCsv, path, { header: true, dtype: 'string', partitions }).then(
      ({ columns }) => columns,
      ({ message }) => (/line \d+: the row/.test(message) ? 'refused' : message),
    );
    const dialect = { sep: ',', quote: '"', escape: '"', lineEnd: '\n' };
    const theirs = await oracle(path, Array(4).fill({ sql: 'VARCHAR' }), dialect).then(
      // DuckDB drops the rows below a quote that is never closed, without a word.
      (columns) => (columns.c0?.at(-1) === 'last' ? columns : 'refused'),
      () => 'refused',
    );
    expect(own).toEqual(theirs);
    outcomes.add(own === 'refused');
  });
  await fc.assert(property, seeded);
  expect(outcomes.size).toBe(2);
});
