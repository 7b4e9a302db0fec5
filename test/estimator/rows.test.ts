import * as tf from '@tensorflow/tfjs';
import { Accuracy, AUC, Estimator, MAE, SGD, XShards } from 'shardfit';
import { describe, expect, test } from 'vitest';
import {
  COLUMNS,
  classifier,
  LOSS,
  largestGap,
  makeRows,
  QUIET,
  tensorOf,
  useClusters,
  weightsOf,
  withSizes,
} from './support.ts';

const clusterOf = useClusters();

/** A fixed model whose output is its input times `kernel`. */
function linear(kernel, activation = 'linear') {
  const layer = tf.layers.dense({
    inputShape: [kernel.length],
    units: kernel[0].length,
    useBias: false,
    activation,
    weights: [tf.tensor2d(kernel)],
  });
  return tf.sequential({ layers: [layer] });
}

describe('every row is used once an epoch', () => {
  test.each([
    [2, [0, 10], 4],
    [2, [0, 0, 1], 4],
    [2, [9], 4],
    [2, [1000, 3], 32],
    [3, [11, 11, 11], 1],
    [3, [11, 11, 11], 7],
    [3, [11, 11, 11], 32],
    [3, [11, 11, 11], 100],
  ])('%i executors, partitions %j, batches of %i', async (executors, sizes, batchSize) => {
    const count = sizes.reduce((a, b) => a + b);
    const ids = Array.from({ length: count }, (_, id) => ({ id, y: 1 }));
    const data = await withSizes(await clusterOf(executors), ids, sizes);
    // Each id has its own weight, which a step halfway to the label 1 moves by a known amount.
    const table = tf.layers.embedding({
      inputDim: count,
      outputDim: 1,
      inputLength: 1,
      embeddingsInitializer: 'zeros',
    });
    const model = tf.sequential({ layers: [table, tf.layers.flatten()] });
    const loss = (labels, outputs) => outputs.mul(labels).neg().sum(-1);
    const estimator = Estimator.fromModel({ model, loss, optimizer: new SGD({ learningRate: 1 }), engine: 'compiled' });
    for (const epoch of [1, 2]) {
      const before = weightsOf(model);
      const history = await estimator.fit(data, { featureCols: ['id'], labelCols: ['y'], batchSize, verbose: false });
      expect(history.iteration).toBe(epoch * Math.ceil(count / batchSize));
      const batchSizesSeen = weightsOf(model).map((value, id) => Math.round(1 / (value - before[id])));
      const inLast = count % batchSize;
      const expected = [...Array(inLast).fill(inLast), ...Array(count - inLast).fill(batchSize)];
      expect([...batchSizesSeen.sort()]).toEqual(expected);
    }
    expect((await estimator.evaluate(data)).rows).toBe(count);
    const scored = await (await estimator.predict(data)).collect();
    expect([...scored.getChild('prediction')]).toEqual([...weightsOf(model)]);
  });

  test('after a filter has emptied a partition, and not at all without rows', async () => {
    const data = await XShards.from(makeRows(40), { cluster: await clusterOf(2), partitions: 2 });
    const estimator = Estimator.fromModel({ model: classifier(), loss: LOSS });
    expect((await estimator.fit(await data.filter((row) => row.id >= 25), QUIET)).epochs[0].rows).toBe(15);
    const none = await data.filter((row) => row.id < 0);
    await expect(estimator.fit(none, QUIET)).rejects.toThrow('no rows to train on');
    await expect(estimator.evaluate(none)).rejects.toThrow('no rows to evaluate');
    expect(await (await estimator.predict(none)).count()).toBe(0);
  });
});

describe('evaluate', () => {
  const signs = Array.from({ length: 499 }, (_, id) => ({
    x: id % 2 ? 1 + id / 499 : -1,
    y: Number((id % 2 === 1) === id < 400),
  }));
  const columns = { featureCols: ['x'], labelCols: ['y'] };

  test.each([1, 2, 3])('counts each row once on %i executors, at any batch size', async (executors) => {
    const data = await XShards.from(signs, { cluster: await clusterOf(executors), partitions: 5 });
    const estimator = Estimator.fromModel({
      model: linear([[1]], 'sigmoid'),
      loss: 'binaryCrossentropy',
      metrics: [new Accuracy()],
    });
    const loss = signs.reduce((total, { x, y }) => total + Math.log1p(Math.exp(y ? -x : x)), 0) / 499;
    for (const batchSize of [1, 8, 1000]) {
      expect(await estimator.evaluate(data, { ...columns, batchSize })).toEqual({
        accuracy: 400 / 499,
        rows: 499,
        loss: expect.closeTo(loss, 5),
      });
    }
    expect((await estimator.evaluate(data, { ...columns, batchSize: 10, maxBatches: 3 })).rows).toBe(30);
  });

  test('gives one accuracy for a sigmoid, index labels, one-hot labels and logits', async () => {
    const data = await XShards.from(
      signs.map((row) => ({ ...row, not: 1 - row.y })),
      { cluster: await clusterOf(2) },
    );
    const cases = [
      [{ model: linear([[1]], 'sigmoid'), loss: 'binaryCrossentropy' }, ['y']],
      [{ model: linear([[0.1]]), loss: 'binaryCrossentropy', fromLogits: true }, ['y']],
      [{ model: linear([[-1, 1]], 'softmax'), loss: LOSS }, ['y']],
      [{ model: linear([[-1, 1]], 'softmax'), loss: 'categoricalCrossentropy' }, ['not', 'y']],
      [{ model: linear([[-1, 1]], 'softmax'), loss: 'categoricalCrossentropy' }, ['y']],
    ];
    for (const [settings, labelCols] of cases) {
      const estimator = Estimator.fromModel({ ...settings, metrics: ['accuracy'] });
      expect((await estimator.evaluate(data, { ...columns, labelCols })).accuracy).toBe(400 / 499);
    }
  });

  test('takes AUC over all rows when each partition holds one class, in either order of metrics', async () => {
    const rows = [-2, 0.5, 1, 3, -3, -1, 0, 2].map((x, id) => ({ x, y: Number(id < 4) }));
    const data = await withSizes(await clusterOf(2), rows, [4, 4]);
    const estimator = Estimator.fromModel({ model: linear([[1]], 'sigmoid'), loss: 'binaryCrossentropy' });
    const first = await estimator.evaluate(data, { ...columns, metrics: [new AUC(), new Accuracy()] });
    expect(first.auc).toBeCloseTo((1 + 3 + 3 + 4) / 16, 6);
    expect(await estimator.evaluate(data, { ...columns, metrics: [new Accuracy(), new AUC()] })).toEqual(first);
  });

  test("runs a user's own metric, as an object or a class, on the executors", async () => {
    const limit = 1.5;
    class Beyond {
      name = 'beyond';
      higherIsBetter = true;
      constructor(bound) {
        this.bound = bound;
      }
      empty() {
        return 0;
      }
      add(tally, { predictions }) {
        return tally + predictions.filter((value) => value > this.bound).length;
      }
      merge(a, b) {
        return a + b;
      }
      result(tally) {
        return tally;
      }
    }
    const plain = {
      name: 'plain',
      higherIsBetter: true,
      empty: () => 0,
      merge: (a, b) => a + b,
      result: (tally) => tally,
      add: (tally, batch) => tally + batch.predictions.filter((value) => value > limit).length,
    };
    const data = await XShards.from(signs, { cluster: await clusterOf(2), partitions: 3 });
    const estimator = Estimator.fromModel({
      model: linear([[1]]),
      loss: 'meanSquaredError',
      metrics: [new Beyond(limit), plain, new MAE()],
    });
    const expected = signs.filter(({ x }) => x > limit).length;
    expect(await estimator.evaluate(data, columns)).toMatchObject({ beyond: expected, plain: expected });
  });
});

describe('predict', () => {
  test('keeps the rows, their order and their columns when one executor is slow', async () => {
    const cluster = await clusterOf(2);
    const rows = Array.from({ length: 1003 }, (_, id) => ({ id, name: `row ${id}` }));
    const data = await withSizes(cluster, rows, [500, 1, 0, 200, 2, 299, 1]);
    const [{ pid }] = cluster.executors;
    process.kill(pid, 'SIGSTOP');
    setTimeout(() => process.kill(pid, 'SIGCONT'), 300);
    const scored = await Estimator.fromModel({ model: linear([[1]]) }).predict(data, {
      featureCols: ['id'],
      batchSize: 64,
    });
    expect((await scored.collect()).toArray().map((row) => row.toJSON())).toEqual(
      rows.map((row) => ({ ...row, prediction: row.id })),
    );
  });

  test("gives tfjs's outputs, and the accuracy that evaluate reports", async () => {
    const rows = makeRows(200);
    const data = await XShards.from(rows, { cluster: await clusterOf(3) });
    const model = classifier();
    const estimator = Estimator.fromModel({ model, loss: LOSS, metrics: [new Accuracy()] });
    const outputs = [...(await (await estimator.predict(data, COLUMNS)).collect()).getChild('prediction')].map(
      (row) => [...row],
    );
    expect(largestGap(outputs.flat(), model.predict(tensorOf(rows, COLUMNS.featureCols)).dataSync())).toBeLessThan(
      1e-6,
    );
    const right = outputs.filter((row, id) => row.indexOf(Math.max(...row)) === rows[id].y).length;
    expect((await estimator.evaluate(data, COLUMNS)).accuracy).toBe(right / 200);
  });

  test('takes the length of a free axis from the data', async () => {
    const data = await XShards.from([{ steps: Float32Array.of(1, 2, 3, 4, 5, 6) }], { cluster: await clusterOf(1) });
    const model = tf.sequential({ layers: [tf.layers.globalAveragePooling1d({ inputShape: [null, 2] })] });
    const scored = await Estimator.fromModel({ model }).predict(data, { featureCols: ['steps'] });
    expect([...(await scored.collect()).getChild('prediction').get(0)]).toEqual([3, 4]);
  });
});
