import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { useFolders } from '../estimator/support.ts';
import { shardfit } from './command.ts';

const folder = useFolders();
const warningsIn = (stderr) => stderr.split('\n').filter((line) => line.startsWith('Warning: '));

test('the command says once what is wrong with the rows, and why a score is NaN', async () => {
  const root = folder();
  const lines = Array.from({ length: 60 }, (_, row) => [
    row,
    Math.sin(row).toFixed(2),
    row % 2 ? 'gold' : 'basic',
    row === 59 ? 'Yes' : 'yes',
  ]);
  writeFileSync(join(root, 'train.csv'), `,size,tier,y\n${lines.join('\n')}\n`);
  const trained = await shardfit(root, 'train train.csv --label y --epochs 2 --validation-split 0.2 --out run');
  expect(trained.stderr).toMatch(/Ignored +"0" \(an id, a row number.*\n +--features/);
  expect(warningsIn(trained.stderr)).toEqual([
    expect.stringMatching(/differ only in case or spacing: "Yes", "yes"/),
    expect.stringMatching(/No validation row has the class "Yes".*--validation-split/),
  ]);
  expect(trained.stdout).toMatch(/auc +NaN.*\n.*\nNo scored row has the class "Yes"/);

  writeFileSync(join(root, 'new.csv'), 'size,tier,y\n0.5,GOLD,yes\n0.1,GOLD,Yes\n');
  for (const line of ['predict run new.csv --out scored.csv --quiet', 'evaluate run new.csv']) {
    const { code, stderr } = await shardfit(root, line);
    expect(code).toBe(0);
    expect(warningsIn(stderr)).toEqual([expect.stringMatching(/"tier" in 100% of the rows, such as "GOLD".*"gold"/)]);
  }
});

test('the command takes a label of numbers in quotes for classes, and names the flag for a quantity', async () => {
  const root = folder();
  const rows = Array.from({ length: 100 }, (_, row) => JSON.stringify({ x: Math.sin(row), y: `${row % 25}.50` }));
  writeFileSync(join(root, 'train.jsonl'), rows.join('\n'));
  const { stderr } = await shardfit(root, 'train train.jsonl --label y --epochs 1 --out run --quiet');
  expect(warningsIn(stderr)).toContainEqual(expect.stringMatching(/taken for 25 classes.*--task/));
});
