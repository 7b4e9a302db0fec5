import { renameSync, rmSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readCsv } from '../../../src/index.ts';
import { contentOf, useFiles } from './files.ts';

const { shared, folder } = useFiles();
const [OLD, NEW] = ['x,y\n1,2\n3,4\n', 'x,y\n5,6\n7,8\n'];
const backdate = (path) => utimesSync(path, 1e9, 1e9);

/** Shards whose partitions must be read again, from a link to `old.csv`. A `new.csv` has the same size and time. */
async function dropped() {
  const root = folder({ 'old.csv': OLD, 'new.csv': NEW });
  const [old, next, link] = ['old.csv', 'new.csv', 'data.csv'].map((name) => join(root, name));
  for (const path of [old, next]) backdate(path);
  symlinkSync(old, link);
  return { old, next, link, data: await (await readCsv(link, { ...shared, partitions: 2 })).uncache() };
}

test('an untouched file is read again', async () => {
  expect((await contentOf((await dropped()).data)).columns).toEqual({ x: [1, 3], y: [2, 4] });
});

test.each([
  ['replaced by rename', ({ old, next }) => renameSync(next, old)],
  [
    'overwritten in place',
    ({ old }) => {
      writeFileSync(old, NEW);
      backdate(old);
    },
  ],
  [
    'swapped behind a link',
    ({ link, next }) => {
      rmSync(link);
      symlinkSync(next, link);
    },
  ],
])('a file %s, with its size and time kept, is not mixed with the old one', async (_, change) => {
  const { data, ...paths } = await dropped();
  change(paths);
  await expect(data.collect()).rejects.toThrow(/data\.csv has been changed or removed/);
});
