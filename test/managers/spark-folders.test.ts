import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { readParquet } from 'shardfit';
import { expect, test } from 'vitest';
import { useFiles } from '../shards/readers/files.ts';
import { expectAsInSpark } from '../shards/readers/spark-tables.ts';
import { MANAGERS } from './daemons.ts';

const { shared, folder } = useFiles();

function spark(...args: string[]) {
  const python = `${MANAGERS}/spark/bin/python`;
  execFileSync(python, [fileURLToPath(new URL('spark_folders.py', import.meta.url)), ...args], {
    env: { ...process.env, SPARK_LOCAL_IP: '127.0.0.1', PYSPARK_PYTHON: python, LC_ALL: 'C.UTF-8' },
    stdio: 'pipe',
  });
}

test("shardfit reads Spark's partitioned folders as Spark does, and Spark reads shardfit's", async () => {
  const [theirs, ours] = [folder(), folder()];
  spark('write', theirs);
  const original = await expectAsInSpark(theirs, shared);

  const [vectors, types] = await Promise.all(
    ['vectors', 'types'].map((name) => readParquet(`${theirs}/${name}.parquet`, shared)),
  );
  const partitionBy = ['year', '_region'];
  await vectors.writeParquet(`${ours}/vectors.parquet`, { partitionBy });
  await types.writeParquet(`${ours}/types.parquet`, { partitionBy: types.schema.names.slice(1) });
  await (await vectors.drop('features')).writeCsv(`${ours}/text.csv`, { partitionBy });
  spark('read', ours, 'vectors.parquet', 'types.parquet', 'text.csv');
  const copies = await expectAsInSpark(ours, shared);
  expect(Object.keys(copies)).toHaveLength(3);
  for (const [name, { rows }] of Object.entries(copies)) expect(rows).toEqual(original[name].rows);
});
