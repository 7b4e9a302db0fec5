import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { readByEnding } from '../../../shards/readers/by-ending.ts';
import { contentOf } from './files.ts';

const SPARK_TYPES = {
  int: 'Int32',
  bigint: 'Int64',
  double: 'Float64',
  string: 'Utf8',
  date: 'Date32<DAY>',
  timestamp_ntz: 'Timestamp<MILLISECOND>',
  vector: 'FixedSizeList[3]<Float64>',
  'array<double>': 'FixedSizeList[3]<Float64>',
};

/** Compares each table in the folder with what Spark noted of it in `found.json`. Returns Spark's tables. */
export async function expectAsInSpark(folder: string, shared) {
  const tables = JSON.parse(readFileSync(join(folder, 'found.json'), 'utf8'));
  for (const [name, { types, rows }] of Object.entries(tables)) {
    const onWarning = ({ message }) => expect.fail(message);
    const ours = await contentOf(
      await (await readByEnding(join(folder, name), { ...shared, onWarning })).sortValues('id'),
    );
    expect(Object.keys(ours.types), name).toEqual(Object.keys(types));
    for (const [column, type] of Object.entries(types)) {
      // Spark gives the whole numbers of JSON 64 bits.
      if (column !== 'id') expect(ours.types[column], `${name} ${column}`).toBe(SPARK_TYPES[type]);
      const isTime = type === 'date' || type === 'timestamp_ntz';
      const theirs = rows.map(({ [column]: value }) => (isTime && value ? Date.parse(`${value}Z`) : value));
      const values = ours.columns[column].map((value) => (typeof value === 'bigint' ? Number(value) : value));
      expect(values, `${name} ${column}`).toEqual(theirs);
    }
  }
  return tables;
}
