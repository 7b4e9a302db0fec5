import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import {
  Adam,
  Estimator,
  ExportBest,
  MaxIteration,
  MovingAverage,
  Prune,
  RecoverFromDivergence,
  RestoreBestWeights,
  SeveralIteration,
  SGD,
  XShards,
} from 'shardfit';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  classifier,
  LOSS,
  largestGap,
  makeRows,
  QUIET,
  useClusters,
  useFolders,
  weightsOf,
  withSizes,
} from './support.ts';

const clusterOf = useClusters();
const folder = useFolders();
const rows = makeRows(128);
const fresh = (settings = {}) =>
  Estimator.fromModel({
    model: classifier({ units: 20 }),
    loss: LOSS,
    optimizer: new Adam({ learningRate: 0.05 }),
    seed: 1,
    ...settings,
  });
const weightsIn = (estimator) => weightsOf(estimator.getModel());
const zerosIn = (layer) => layer.getWeights()[0].equal(0).mean().dataSync()[0];

// On four executors even a small model is sliced.
let data;
let mislabelled;
beforeAll(async () => {
  const cluster = await clusterOf(4);
  data = await XShards.from(rows, { cluster, partitions: 4 });
  mislabelled = await XShards.from(
    rows.map((row) => ({ ...row, y: (row.y + 1) % 3 })),
    { cluster },
  );
});

test('the best model is exported, and restored at the end of a resumed fit', async () => {
  const [dir, modelDir, afterOneEpoch] = [folder(), folder(), fresh()];
  await afterOneEpoch.fit(data, QUIET);
  const options = {
    ...QUIET,
    epochs: 2,
    validationData: mislabelled,
    resume: true,
    actions: [new ExportBest({ dir }), new RestoreBestWeights()],
  };
  await fresh({ modelDir }).fit(data, options);
  const resumed = fresh({ modelDir });
  const { epochs } = await resumed.fit(data, options);
  expect(epochs).toHaveLength(4);
  expect(weightsIn(resumed)).toEqual(weightsIn(afterOneEpoch));
  expect(weightsIn(await Estimator.load(dir))).toEqual(weightsIn(afterOneEpoch));
});

test('best weights that a fit without the action has overtaken are not restored', async () => {
  const estimator = fresh();
  await estimator.fit(data, { ...QUIET, validationData: data, actions: [new RestoreBestWeights()] });
  const overtaken = weightsIn(estimator);
  await estimator.fit(data, { ...QUIET, validationData: data, epochs: 3 });
  await estimator.fit(data, { ...QUIET, validationData: mislabelled, actions: [new RestoreBestWeights()] });
  expect(weightsIn(estimator)).not.toEqual(overtaken);
});

describe('a moving average', () => {
  test.each([
    [{ decay: 0.7, startStep: 3 }, (step) => (step < 3 ? 0 : Math.min(0.7, (step - 2) / (step + 7)))],
    [{ decay: 0.7, dynamic: false }, () => 0.7],
  ])('with %j follows its formula, and leaves training as it is', async (options, decayAt) => {
    const [plain, averaged, average] = [fresh(), fresh(), new MovingAverage(options)];
    let expected = weightsIn(plain);
    const run = ({ model, iteration }) => {
      expected = weightsOf(model).map(
        (weight, index) => expected[index] - (1 - decayAt(iteration)) * (expected[index] - weight),
      );
    };
    await plain.fit(data, { ...QUIET, epochs: 6, actions: [{ when: new SeveralIteration(1), run }] });
    await averaged.fit(data, { ...QUIET, epochs: 6, actions: [average] });
    expect(weightsIn(averaged)).toEqual(weightsIn(plain));
    await average.applyTo(averaged.getModel());
    expect(largestGap(weightsIn(averaged), expected)).toBeLessThan(1e-5);
  });

  test('has scores and checkpoints of its own, and survives a resume', async () => {
    const [modelDir, straight, resumed] = [folder(), new MovingAverage(), new MovingAverage()];
    const options = { ...QUIET, validationData: data, resume: true, endTrigger: new MaxIteration(12) };
    await fresh({ modelDir: folder() }).fit(data, { ...options, actions: [straight] });
    await fresh({ modelDir }).fit(data, {
      ...options,
      endTrigger: new MaxIteration(6),
      actions: [new MovingAverage()],
    });
    const { epochs } = await fresh({ modelDir }).fit(data, { ...options, actions: [resumed] });
    expect(resumed.validations).toEqual(straight.validations);
    const { loss } = await fresh({ modelDir: join(modelDir, 'average') }).evaluate(data, {
      featureCols: QUIET.featureCols,
      labelCols: ['y'],
      checkpoint: 12,
    });
    expect(resumed.validations[2]).toEqual({ iteration: 12, epoch: 3, scores: { loss } });
    expect(loss).not.toBe(epochs[2].validation.loss);
  });
});

describe('pruning', () => {
  test('follows the polynomial schedule to its end, and momentum revives nothing', async () => {
    const [estimator, prune, seen] = [fresh(), new Prune({ sparsity: 0.8, begin: 2, end: 12, frequency: 4 }), []];
    const watch = {
      when: new SeveralIteration(1),
      run: ({ model }) => seen.push(Math.round(60 * zerosIn(model.layers[0]))),
    };
    await estimator.fit(data, { ...QUIET, epochs: 4, actions: [prune, watch] });
    const at = (step) => Math.ceil(48 * (1 - (1 - (step - 2) / 10) ** 3));
    expect(seen).toEqual([0, 0, 0, 0, 0, at(6), at(6), at(6), at(6), at(10), at(10), 48, 48, 48, 48, 48]);
    expect(prune.sparsity).toBe(0.8);
    expect(estimator.getModel().layers[0].getWeights()[1].equal(0).any().dataSync()[0]).toBe(0);
  });

  test('at a constant sparsity drops the smallest values of the named layers, across a resume', async () => {
    const [modelDir, straight] = [folder(), fresh()];
    const initial = straight.getModel().layers[1].getWeights()[0].abs().dataSync();
    const options = () => ({ ...QUIET, actions: [new Prune({ sparsity: 0.5, match: 'head/kernel' })] });
    await straight.fit(data, { ...options(), epochs: 2 });
    const median = initial.toSorted()[30];
    expect([...straight.getModel().layers[1].getWeights()[0].dataSync()].map((value) => value === 0)).toEqual(
      [...initial].map((value) => value < median),
    );
    expect(zerosIn(straight.getModel().layers[0])).toBe(0);
    await fresh({ modelDir }).fit(data, options());
    const resumed = fresh({ modelDir });
    await resumed.fit(data, { ...options(), resume: true });
    expect(weightsIn(resumed)).toEqual(weightsIn(straight));
    await expect(
      fresh().fit(data, { ...QUIET, actions: [new Prune({ sparsity: 0.5, match: 'tail' })] }),
    ).rejects.toThrow('head/kernel');
    expect(() => new Prune({ sparsity: 0.5, begin: 5, end: 5 })).toThrow('"end" must be after "begin"');
  });

  test('applies to a moving average too', async () => {
    const [estimator, average] = [fresh(), new MovingAverage()];
    await estimator.fit(data, { ...QUIET, actions: [average, new Prune({ sparsity: 0.5, begin: 2 })] });
    await average.applyTo(estimator.getModel());
    expect(zerosIn(estimator.getModel().layers[0])).toBe(0.5);
  });

  describe('when the loss turns NaN on the last step', () => {
    const spoil = {
      when: new SeveralIteration(3),
      run: ({ model }) => model.layers[0].setWeights([tf.fill([3, 20], Number.NaN), tf.zeros([20])]),
    };

    test.each([3, 100])('keeps its sparsity through a recovery, with masks every %i steps', async (frequency) => {
      const estimator = fresh();
      const actions = [new Prune({ sparsity: 0.5, begin: 1, frequency }), new RecoverFromDivergence()];
      await estimator.fit(data, { ...QUIET, actions: [...actions, spoil] });
      expect(zerosIn(estimator.getModel().layers[0])).toBe(0.5);
    });

    test('does not turn the NaN into zeros', async () => {
      const estimator = fresh();
      const actions = [new Prune({ sparsity: 0.5, begin: 4 }), spoil];
      await expect(estimator.fit(data, { ...QUIET, actions })).rejects.toThrow('at step 4');
      expect(zerosIn(estimator.getModel().layers[0])).toBe(0);
    });
  });
});

describe('recovery from divergence', () => {
  async function fitWithOutlier(outlier, options, epochs = 1) {
    const line = rows.map(({ id, a }) => ({ a: id === 70 ? outlier : a, y: 2 * a }));
    const model = tf.sequential({
      layers: [tf.layers.dense({ inputShape: [1], units: 1, kernelInitializer: 'ones' })],
    });
    const estimator = Estimator.fromModel({
      model,
      loss: 'meanSquaredError',
      optimizer: new SGD({ learningRate: 0.3 }),
    });
    const actions = [new RecoverFromDivergence({ keepEvery: 4, ...options })];
    await estimator.fit(await withSizes(await clusterOf(4), line, [128]), {
      featureCols: ['a'],
      labelCols: ['y'],
      batchSize: 2,
      shuffle: false,
      epochs,
      actions,
      verbose: false,
    });
    return weightsOf(model);
  }

  test.each([
    ['an infinite', 1e30, {}],
    ['an exploding', 1e4, { lossAbove: 100 }],
  ])('goes on past %s loss', async (_, outlier, options) => {
    expect([...(await fitWithOutlier(outlier, options))]).toEqual([expect.closeTo(2, 3), expect.closeTo(0, 3)]);
  });

  test('gives up after its trials', async () => {
    await expect(fitWithOutlier(1e30, { maxTrials: 2 }, 5)).rejects.toThrow(
      'at step 164, and all 2 recoveries are used',
    );
  });
});
