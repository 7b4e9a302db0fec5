/** The generated copier against the JavaScript unpacker. */
import { Cluster, Estimator } from 'shardfit';
import { describe, expect, onTestFinished, test } from 'vitest';
import type { FeedData } from '../../../shards/feed/contract.ts';
import { type RecordLayout, type Records, type TensorLayout, viewRecords } from '../../../shards/feed/layout.ts';
import { Unpacker } from '../../../shards/feed/unpack.ts';
import { type BatchTargets, withCopier } from '../../../src/training/assembly.ts';
import { uniform } from '../../compiler/oracle.ts';
import { nativeTargets } from '../../compiler/targets.ts';
import { classifier, LOSS, makeRows, QUIET, weightsOf, withSizes } from '../../estimator/support.ts';
import { guardedArray } from './guards.ts';

const [RECORDS, MAX_ROWS, DIRT] = [40, 17, -7];

type Field = Omit<TensorLayout, 'at'> & { readonly dtype: 'float32' | 'int32' };

const plain = (width: number, storage: Field['dtype'], dtype = storage): Field => ({
  width,
  stored: width,
  hot: 0,
  storage,
  dtype,
});

const FIELDS: Record<string, Field[]> = {
  'plain values': [1, 3, 17, 64, 65, 200].map((width) => plain(width, 'float32')),
  'ids and conversions': [plain(3, 'int32'), plain(17, 'int32', 'float32'), plain(65, 'float32', 'int32')],
  'one-hot places': [
    { width: 90, stored: 3, hot: 4, storage: 'float32', dtype: 'float32' },
    { width: 5, stored: 0, hot: 1, storage: 'int32', dtype: 'int32' },
    { width: 17, stored: 0, hot: 1, storage: 'float32', dtype: 'float32' },
  ],
};

/** The last field is the label. A weight and two groups follow. */
function layoutOf(fields: readonly Field[]): RecordLayout {
  let end = 0;
  const tensors = fields.map((field) => {
    end += field.stored + field.hot;
    return { ...field, at: end - field.stored - field.hot };
  });
  return {
    words: end + 5,
    inputs: tensors.slice(0, -1),
    labels: tensors.slice(-1),
    weightAt: end,
    groupsAt: [end + 1, end + 3],
  };
}

function randomRecords({ words, inputs, labels }: RecordLayout, seed: number): Records {
  const next = uniform(seed);
  const records = viewRecords(guardedArray('int32', RECORDS * words) as Int32Array);
  records.float32.set(records.float32.map(() => 200 * next() - 100));
  for (let start = 0; start < RECORDS * words; start += words) {
    for (const { at, stored, hot, width, storage } of [...inputs, ...labels]) {
      const from = start + at;
      for (let i = 0; storage === 'int32' && i < stored; i++) records.int32[from + i] = 2 ** 26 * (next() - 0.5);
      for (let i = 0; i < hot; i++) records.int32[from + stored + i] = stored + next() * (width - stored);
    }
  }
  return records;
}

function dirtyTargets(fields: readonly Field[]): BatchTargets {
  const dirty = (dtype: string, width: number): FeedData => guardedArray(dtype, MAX_ROWS * width).fill(DIRT);
  const tensors = fields.map(({ dtype, width }) => dirty(dtype, width));
  return {
    inputs: tensors.slice(0, -1),
    labels: tensors.slice(-1),
    weights: dirty('float32', 1) as Float32Array,
    groups: [0, 1].map(() => new Float64Array(dirty('int32', 2).buffer)),
  };
}

describe.each(nativeTargets)('on $name', (target) => {
  test.each(Object.keys(FIELDS))('the copier assembles the batches of the unpacker from %s', (name) => {
    const layout = layoutOf(FIELDS[name]);
    const workspace = target.backend().open({ threads: target.threads, floats: 0 });
    onTestFinished(() => workspace.dispose());
    const [expected, actual] = [dirtyTargets(FIELDS[name]), dirtyTargets(FIELDS[name])];
    const copier = withCopier(workspace, layout, actual, MAX_ROWS).copier as NonNullable<BatchTargets['copier']>;
    const unpacker = new Unpacker(layout, {});
    const shuffled = Uint32Array.from({ length: RECORDS }, (_, place) => (7 * place + 6) % RECORDS);
    // A spooled partition's rows are unpacked in place, between those that the copier brings.
    const partitions = [{ order: shuffled }, { order: shuffled, isSpooled: true }, {}].map((partition, index) => ({
      ...partition,
      records: randomRecords(layout, index + 1),
    }));
    for (const counts of [
      [6, 4, 7],
      [1, 0, 0],
      [0, 9, 2],
      [0, 3, 0],
      [0, 0, 17],
      [2, 13, 2],
    ]) {
      let rows = 0;
      for (const [index, { records, order, isSpooled }] of partitions.entries()) {
        const from = RECORDS - counts[index];
        if (!isSpooled) copier.note(records.int32, order, from, counts[index], rows);
        for (let place = from; place < RECORDS; place++, rows++) {
          for (const targets of isSpooled ? [expected, actual] : [expected]) {
            unpacker.copy(records, order?.[place] ?? place, 0, targets, rows);
          }
        }
      }
      copier.copy(rows);
      expect(actual, `${counts}`).toEqual(expected);
    }
    expect(() => copier.note(partitions[0].records.int32, undefined, 0, 2, MAX_ROWS - 1)).toThrow(/room for 17 rows/);
  });
});

test('a fit gives the same bits when some partitions are spooled and the others copied', async () => {
  const sizes = [2000, 2000, 2000, 2000];
  const rows = makeRows(8000).map((row) => ({ ...row, weight: 1 + (row.id % 3) }));
  const weightsWith = async (memory?: number): Promise<Float32Array> => {
    const cluster = await Cluster.local({ executors: 1, threads: 2, memory });
    onTestFinished(() => cluster.stop());
    const model = classifier();
    const estimator = Estimator.fromModel({ model, loss: LOSS, optimizer: 'sgd', seed: 1, backend: 'native' });
    await estimator.fit(await withSizes(cluster, rows, sizes), { ...QUIET, batchSize: 250, sampleWeightCol: 'weight' });
    return weightsOf(model);
  };
  // A partition's records take 40 kB, so cursors can pin two of the four.
  expect(await weightsWith(120_000)).toEqual(await weightsWith());
});
