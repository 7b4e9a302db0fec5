import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { readCsv } from 'shardfit';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { READ_FLAGS } from '../../src/cli/flags.ts';
import { useFiles } from '../shards/readers/files.ts';
import { resultOf, shardfit, withSample } from './command.ts';

const { shared, folder } = useFiles();

test('the command trains on some folders, validates on another, and writes predictions by folder', async () => {
  const cwd = withSample(folder(), 'penguins.csv');
  const penguins = await readCsv(join(cwd, 'penguins.csv'), { ...shared, onWarning: () => {} });
  await penguins.writeParquet(join(cwd, 't'), { partitionBy: ['island', 'species'] });
  const trained = await shardfit(
    cwd,
    'train t --where island=Biscoe,Dream --validation t/island=Torgersen --partition-cols --label species --hidden 4 --epochs 1 --out run',
  );
  expect(trained.stderr).toMatch(/\b292\b.*\b52\b/);
  expect(parse(readFileSync(join(cwd, 'run/job.resolved.yaml'), 'utf8')).data.where).toEqual({
    island: ['Biscoe', 'Dream'],
  });

  const scored = await resultOf(cwd, 'predict run t --where island>=Dream --out scored.csv --partition-by island');
  expect([scored.rows, readdirSync(join(cwd, 'scored.csv')).sort()]).toEqual([
    124 + 52,
    ['island=Dream', 'island=Torgersen'],
  ]);
});

test('--where joins the ends of a range, and refuses what it would misread', () => {
  const { option } = READ_FLAGS.find((flag) => flag.option.long === '--where');
  const parsed = (...texts) => texts.reduce((earlier, text) => option.parseArg(text, earlier), undefined);
  expect(parsed('a>=1', 'b = x,y=z', 'a<=2')).toEqual({ a: { min: '1', max: '2' }, b: ['x', 'y=z'] });
  for (const text of ['a>1', 'a!=1', 'a==1', 'a']) expect(() => parsed(text)).toThrow('Write it as');
  expect(() => parsed('a=1', 'a=2')).toThrow('already');
});
