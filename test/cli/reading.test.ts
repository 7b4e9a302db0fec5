import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { useFolders } from '../estimator/support.ts';
import { CLEAN, SPELLINGS } from '../shards/readers/spellings.ts';
import { resultOf, shardfit } from './command.ts';

const folder = useFolders();
const TRAIN = 'train train.csv --label y --task regression --out run --epochs 1 --validation-split 0';

/** The last field of each row that `predict` writes. */
async function predicted(cwd, content) {
  writeFileSync(join(cwd, 'new.csv'), content);
  await resultOf(cwd, 'predict run new.csv --out scored.csv --overwrite');
  const [, ...rows] = readFileSync(join(cwd, 'scored.csv'), 'utf8').trim().split('\n');
  return rows.map((row) => row.split(',').at(-1));
}

test('predict gives the same for a table that was saved in other ways, or names the cause', async () => {
  const cwd = folder();
  const spelled = (name) => SPELLINGS.find(([own]) => own === name)[1];
  writeFileSync(join(cwd, 'train.csv'), CLEAN);
  await resultOf(cwd, TRAIN);
  const expected = await predicted(cwd, CLEAN);
  expect(new Set(expected).size).toBe(4);
  for (const name of ['as in Germany', 'months and booleans in capitals', 'None for a missing number']) {
    expect(await predicted(cwd, spelled(name))).toEqual(expected);
  }
  writeFileSync(join(cwd, 'new.csv'), spelled('dates that show no order'));
  expect(await shardfit(cwd, 'predict run new.csv --out other.csv')).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/line 2: "02\/03\/2024" in column "sold".*--date-order/),
  });
});

test("predict reads a short file with training's decimal mark, date order and markers", async () => {
  const cwd = folder();
  writeFileSync(join(cwd, 'train.csv'), 'x;day;y\n1,5;25/01/2024;1\n-200,0;03/04/2024;2\n7,25;28/12/2024;4\n');
  await resultOf(cwd, `${TRAIN} --null-values=-200`);
  expect(await predicted(cwd, 'x;day\n1,234;01/02/2024\n-200,00;01/02/2024\n')).toEqual(
    await predicted(cwd, 'x,day\n1.234,2024-02-01\n,2024-02-01\n'),
  );
});

test('a run of the first release keeps the markers that it began with, over two resumes', async () => {
  const cwd = folder();
  cpSync(new URL('../fixtures/reading', import.meta.url), cwd, { recursive: true });
  await resultOf(cwd, 'train --resume --out run-v1 --epochs 2');
  // What that release gives for three undisturbed epochs.
  expect((await resultOf(cwd, 'train --resume --out run-v1 --epochs 3')).loss).toBeCloseTo(1.2067337, 4);
});
