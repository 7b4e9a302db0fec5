import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import {
  Accuracy,
  BinaryAccuracy,
  CategoricalAccuracy,
  Top5Accuracy,
  TopKAccuracy,
} from '../../src/metrics/accuracy.ts';
import { ConfusionMatrix, F1, MatthewsCorrelation, Precision, Recall } from '../../src/metrics/confusion.ts';
import { PearsonCorrelation, R2 } from '../../src/metrics/correlation.ts';
import { AUC, PrecisionRecallAUC } from '../../src/metrics/curves.ts';
import { CrossEntropy, Loss, MAE, MAPE, MSE, RMSE } from '../../src/metrics/errors.ts';
import { addTo, emptySum, meanOfSum } from '../../src/metrics/exact-sum.ts';
import { HitRatio, NDCG } from '../../src/metrics/ranking.ts';
import { describeMetric, metricFromSpec, resolveMetric } from '../../src/metrics/resolve.ts';
import sklearn from '../fixtures/metrics/sklearn.json' with { type: 'json' };

/** A batch from lists with one entry, a number or a list, for each row. */
function batchOf({ predictions, labels, groups, losses, fromLogits = false, classes }, picked = [...labels.keys()]) {
  const pick = (column) => picked.flatMap((row) => column[row]);
  return {
    rows: picked.length,
    predictions: Float32Array.from(pick(predictions)),
    labels: Float32Array.from(pick(labels)),
    groups: groups && Float64Array.from(pick(groups)),
    losses: losses && Float32Array.from(pick(losses)),
    classes: classes ?? predictions[0].length ?? 1,
    fromLogits,
  };
}

const score = (metric, data) => metric.result(metric.add(metric.empty(), batchOf(data)));

/** Scores as executors do: each rebuilds the metric, adds its rows in batches, and sends a copy of its tally. */
function scoreSplit(metric, data, owners, batchSize) {
  const tallies = [3, 0, 2, 1].map((owner) => {
    const remote = metricFromSpec(JSON.parse(JSON.stringify(describeMetric(metric))));
    const rows = [...owners.keys()].filter((row) => owners[row] === owner).reverse();
    let tally = remote.empty();
    for (let start = 0; start <= rows.length; start += batchSize) {
      tally = remote.add(tally, batchOf(data, rows.slice(start, start + batchSize)));
    }
    return remote.cheap ? JSON.parse(JSON.stringify(tally)) : structuredClone(tally);
  });
  const untouched = JSON.stringify(tallies);
  const result = metric.result(tallies.reduce((a, b) => metric.merge(a, b), metric.empty()));
  expect(JSON.stringify(tallies)).toBe(untouched);
  return result;
}

function expectSameForAnySplit(metric, data) {
  const whole = score(metric, data);
  const owners = fc.array(fc.nat(2), { minLength: data.labels.length, maxLength: data.labels.length });
  const property = fc.property(owners, fc.integer({ min: 1, max: 20 }), (owned, batchSize) => {
    expect(scoreSplit(metric, data, owned, batchSize)).toEqual(whole);
  });
  fc.assert(property, { seed: 1, numRuns: 8 });
}

function problem(name) {
  const { predictions, labels, groups } = sklearn.problems[name];
  const inRows = (flat, width = flat.length / sklearn.rows) =>
    Array.from({ length: sklearn.rows }, (_, row) => flat.slice(row * width, (row + 1) * width));
  return { predictions: inRows(predictions), labels: inRows(labels), groups };
}

const oneHot = (data, classes) => ({
  ...data,
  labels: data.labels.map(([label]) => Array.from({ length: classes }, (_, index) => Number(index === label))),
});
const mapped = (data, change, fromLogits = false) => ({
  ...data,
  predictions: data.predictions.map(change),
  fromLogits,
});
const logit = (p) => Math.log(p / (1 - p));

const classScores = (averages, options = {}) =>
  Object.fromEntries(
    [Precision, Recall, F1].flatMap((Score) =>
      Object.entries(averages).map(([key, average]) => [
        `${Score.name.toLowerCase()} ${key}`,
        new Score({ average, ...options }),
      ]),
    ),
  );
const AVERAGES = { macro: undefined, micro: 'micro', weighted: 'weighted' };
const CLASSIFIER = {
  accuracy: new Accuracy(),
  auc: new AUC(),
  'pr auc': new PrecisionRecallAUC(),
  matthews: new MatthewsCorrelation(),
  matrix: new ConfusionMatrix(),
  'cross-entropy': new CrossEntropy(),
};
const METRICS = {
  binary: {
    ...CLASSIFIER,
    ...classScores({ binary: undefined, macro: 'macro' }),
    'f1 at 0.3': new F1({ threshold: 0.3 }),
    'recall of class 0': new Recall({ positiveClass: 0 }),
    'auc in 9 bins': new AUC({ thresholds: 9 }),
  },
  multiclass: {
    ...CLASSIFIER,
    ...classScores(AVERAGES),
    'top 2': new TopKAccuracy({ k: 2 }),
    'top 5': new Top5Accuracy(),
  },
  multilabel: {
    accuracy: new BinaryAccuracy(),
    auc: new AUC({ multiLabel: true }),
    ...classScores(AVERAGES, { multiLabel: true }),
  },
  regression: {
    mae: new MAE(),
    mse: new MSE(),
    rmse: new RMSE(),
    mape: new MAPE(),
    r2: new R2(),
    pearson: new PearsonCorrelation(),
  },
  ranking: { ndcg: new NDCG({ k: 4, groupCol: 'user' }), 'hit ratio': new HitRatio({ k: 2, groupCol: 'user' }) },
};

function expectFigure(actual, expected, digits) {
  if (Array.isArray(expected)) expect(actual).toEqual(expected);
  else expect(actual).toBeCloseTo(expected, digits);
}

describe.each(Object.keys(METRICS))('%s figures match scikit-learn, with the same bits for any split', (name) => {
  const data = { ...problem(name), fromLogits: name === 'multiclass' };
  test.each(Object.entries(sklearn.problems[name].expected))('%s', (key, expected) => {
    expectFigure(score(METRICS[name][key], data), expected, 11);
    expectSameForAnySplit(METRICS[name][key], data);
  });
});

describe('every convention for outputs and labels gives the same figures', () => {
  // The nudge keeps scores off the thresholds, where rounding a logit or a tie of two outputs would decide.
  const binary = mapped(problem('binary'), ([p]) => [p + 2 ** -22]);
  const twoWay = mapped(binary, ([p]) => [1 - p, p]);
  const softmax = mapped(problem('multiclass'), (row) =>
    row.map((z) => 1 / row.reduce((sum, y) => sum + Math.exp(y - z), 0)),
  );
  test.each([
    ['one logit', 'binary', mapped(binary, ([p]) => [logit(p)], true)],
    ['a two-way softmax', 'binary', twoWay],
    ['a two-way softmax with one-hot labels', 'binary', oneHot(twoWay, 2)],
    ['two logits', 'binary', mapped(binary, ([p]) => [1, 1 + logit(p)], true)],
    ['a softmax', 'multiclass', softmax],
    ['a softmax with one-hot labels', 'multiclass', oneHot(softmax, 7)],
    [
      'one long sequence',
      'multiclass',
      { predictions: [softmax.predictions.flat()], labels: [softmax.labels.flat()], classes: 7 },
    ],
  ])('%s', (_, name, data) => {
    for (const [key, expected] of Object.entries(sklearn.problems[name].expected)) {
      expectFigure(score(METRICS[name][key], data), expected, 5);
    }
  });

  test("a metric's own fromLogits overrides the estimator's", () => {
    const data = { predictions: [0.2, -0.2], labels: [1, 0] };
    expect([score(new Accuracy(), data), score(new Accuracy({ fromLogits: true }), data)]).toEqual([0.5, 1]);
  });
});

test('AUC is that of all rows when each shard has one class', () => {
  const data = problem('binary');
  expect(scoreSplit(new AUC(), data, data.labels.flat(), 7)).toBeCloseTo(sklearn.problems.binary.expected.auc, 12);
});

test('an exact area refuses more scores than it can keep, before it stores them', () => {
  const metric = new AUC();
  const rows = 50_000_001;
  const batch = { rows, predictions: new Float32Array(rows), labels: new Int32Array(rows), classes: 1 };
  expect(() => metric.add(metric.empty(), batch)).toThrow(/"auc".*at most 50,000,000.*thresholds: 1000/);
});

test('a sum loses nothing, whatever its order and range', () => {
  const property = fc.property(
    fc.array(fc.float({ noNaN: true, noDefaultInfinity: true })),
    fc.double({ min: 1e-300, max: 1e30, noNaN: true }),
    (terms, rest) => {
      const sum = emptySum();
      for (const term of [...terms, rest, ...terms.map((value) => -value).sort()]) addTo(sum, term);
      expect(meanOfSum(sum, 1)).toBe(rest);
    },
  );
  fc.assert(property, { seed: 1 });
  const losses = Array.from({ length: 40 }, (_, row) => Math.exp(30 * Math.sin(row)));
  expectSameForAnySplit(new Loss(), { predictions: losses, labels: losses, losses });
  expect(score(new Loss(), { predictions: [0, 0], labels: [0, 0], losses: [1, 2] })).toBe(1.5);
});

test('a large mean does not cancel a small spread', () => {
  const around = (values) => Array.from({ length: 4000 }, (_, row) => 16_000_000 + values[row % 4]);
  const data = { labels: around([0, 1, 2, 3]), predictions: around([0, 2, 1, 3]) };
  expect(score(new R2(), data)).toBe(0.6);
  expect(score(new PearsonCorrelation(), data)).toBeCloseTo(0.8, 15);
  expect(score(new PearsonCorrelation(), { labels: [1, 2], predictions: [5, 3] })).toBe(-1);
});

test('a constant model gains nothing from ties', () => {
  const ranking = { predictions: [1, 1, 1, 1], labels: [1, 0, 0, 0], groups: [7, 7, 7, 8] };
  expect(score(new HitRatio({ groupCol: 'user', k: 2 }), ranking)).toBe(0);
  expect(score(new NDCG({ groupCol: 'user', k: 3 }), ranking)).toBe(0.5);
  expect(score(new AUC(), ranking)).toBe(0.5);
  expect(score(new MatthewsCorrelation(), ranking)).toBe(0);
  expect(
    score(new TopKAccuracy({ k: 1 }), {
      predictions: [
        [0, 0],
        [0, 0],
      ],
      labels: [0, 1],
    }),
  ).toBe(0.5);
});

test('what is undefined is NaN, and a NaN prediction is never right', () => {
  for (const metric of Object.values(METRICS).flatMap(Object.values)) {
    expect(metric.result(metric.empty())).toEqual(metric.name === 'confusionMatrix' ? [] : NaN);
  }
  expect(score(new AUC(), { predictions: [0.1, 0.9], labels: [1, 1] })).toBeNaN();
  expect(score(new PearsonCorrelation(), { predictions: [1, 1], labels: [1, 2] })).toBeNaN();
  const broken = { predictions: [NaN, 0.9], labels: [0, 1], groups: [1, 1] };
  for (const metric of [new MAE(), new R2(), new AUC(), new CrossEntropy(), new NDCG({ groupCol: 'user' })]) {
    expect(score(metric, broken)).toBeNaN();
  }
  expect(score(new Accuracy(), broken)).toBe(0.5);
  expect(score(new Accuracy(), { predictions: [[NaN, NaN]], labels: [0] })).toBe(0);
  expect(score(new Top5Accuracy(), { predictions: [[NaN, NaN]], labels: [0] })).toBe(0);
  expect(score(new MSE(), { predictions: [Infinity, 1], labels: [0, 0] })).toBe(Infinity);
});

describe('names', () => {
  const soft = {
    predictions: [
      [0.7, 0.2, 0.1],
      [0.1, 0.3, 0.6],
      [0.6, 0.3, 0.1],
    ],
    labels: [
      [1, 0, 0],
      [0, 1, 0],
      [1, 0, 0],
    ],
  };

  test.each([
    'binaryAccuracy',
    'categoricalAccuracy',
    'binaryCrossentropy',
    'categoricalCrossentropy',
    'cosineProximity',
    'meanAbsoluteError',
    'meanSquaredError',
    'mse',
  ])('%s means what it does in tfjs', (name) => {
    const expected = tf.metrics[name](tf.tensor(soft.labels), tf.tensor(soft.predictions)).mean().arraySync();
    expect(score(resolveMetric(name), soft)).toBeCloseTo(expected, 5);
  });

  test('accuracy goes by each output under a binary cross-entropy', () => {
    expect(score(resolveMetric('acc', 'categoricalCrossentropy'), soft)).toBe(2 / 3);
    expect(score(resolveMetric('acc', 'binaryCrossentropy'), soft)).toBe(7 / 9);
  });

  test('keys are camelCase, and can be chosen', () => {
    const metrics = ['acc', 'MAE', 'meanSquaredError', 'auc', new TopKAccuracy({ k: 3 }), new F1({ name: 'macroF1' })];
    expect(metrics.map((metric) => resolveMetric(metric).name)).toEqual([
      'accuracy',
      'mae',
      'meanSquaredError',
      'auc',
      'top3Accuracy',
      'macroF1',
    ]);
  });

  test("a user's own metric passes through, and has no JSON", () => {
    const own = {
      name: 'rowsSeen',
      higherIsBetter: true,
      empty: () => 0,
      add: (n, { rows }) => n + rows,
      merge: (a, b) => a + b,
      result: (n) => n,
    };
    expect(resolveMetric(own)).toBe(own);
    expect(describeMetric(own)).toBeUndefined();
    expect(() => resolveMetric({ ...own, merge: undefined })).toThrow(/"rowsSeen" needs merge\(\)/);
  });
});

test.each([
  [() => score(new Accuracy(), { predictions: [[0.5, 0.5]], labels: [2] }), /"accuracy": a label is 2, .* 0 to 1/],
  [() => score(new Accuracy(), { predictions: [3], labels: [326] }), /label is 326.*MAE/],
  [() => score(new AUC(), { predictions: [0.3], labels: [NaN] }), /label is NaN/],
  [() => score(new CategoricalAccuracy(), { predictions: [1], labels: [1] }), /one output. Use Accuracy/],
  [() => score(new MAE(), { predictions: [[0.5, 0.5]], labels: [1] }), /labels are class indices/],
  [() => score(new F1(), { predictions: [[0.5, 0.5]], labels: [[1, 1]] }), /multiLabel: true/],
  [() => score(new F1({ positiveClass: 2 }), { predictions: [1], labels: [1] }), /positiveClass is 2/],
  [() => score(new F1({ threshold: 0.2 }), { predictions: [[1, 0, 0]], labels: [1] }), /needs two classes/],
  [() => score(new AUC({ thresholds: 200 }), { predictions: [2.5], labels: [1] }), /2.5.*fromLogits: true/],
  [() => new HitRatio({ k: 10 }), /"groupCol" is required/],
  [() => new AUC({ treshold: 200 }), /Did you mean "thresholds"/],
  [() => resolveMetric('acuracy'), /Did you mean "accuracy"/],
  [() => resolveMetric(Accuracy), /such as new Accuracy\(\)/],
])('a misuse is refused: %s', (run, message) => expect(run).toThrow(message));
