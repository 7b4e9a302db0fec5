import * as tf from '@tensorflow/tfjs';
import { AUC, Estimator, TabularEncoder } from 'shardfit';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { randomSource, seeded, useFolders, weightsOf } from '../../estimator/support.ts';
import { range } from '../harness.ts';
import { useShards, valuesOf } from './harness.ts';

const from = useShards();
const folder = useFolders();
const random = randomSource(9);
const rows = range(200);
const noise = rows.map(() => random());
const y = rows.map(() => (random() < 0.5 ? 'no' : 'yes'));
const cycle = (...values) => rows.map((row) => values[row % values.length]);
const saying = (kind, pattern) => ({ kind, message: expect.stringMatching(pattern) });

async function warningsOf(work) {
  const warnings = [];
  await work({ onWarning: (warning) => warnings.push(warning) });
  return warnings;
}

const fitWarnings = (columns, options = {}, partitions = 2) =>
  warningsOf(async (listen) =>
    TabularEncoder.fit(await from({ noise, y, ...columns }, partitions), { labelCol: 'y', ...options, ...listen }),
  );

async function estimatorOn(columns, encoding = {}, options = {}) {
  const data = await from({ noise, y, ...columns });
  const encoder = await TabularEncoder.fit(data, { labelCol: 'y', onWarning() {}, ...encoding });
  const inputs = encoder.inputs.map(({ shape, dtype }) => tf.input({ shape, dtype }));
  const units = encoder.classes.length;
  const model = seeded(
    tf.model({ inputs, outputs: tf.layers.dense({ units, activation: 'softmax' }).apply(inputs[0]) }),
  );
  const estimator = Estimator.fromModel({ model, encoder, loss: 'sparseCategoricalCrossentropy', seed: 1, ...options });
  return { data, encoder, estimator };
}

describe('fitting an encoder', () => {
  test('says nothing of a clean table', async () => {
    expect(await fitWarnings({ tier: cycle('gold', 'basic') })).toEqual([]);
  });

  test('lists the ignored columns with their reasons in one warning, but not the excluded ones', async () => {
    const columns = { id: rows, one: cycle(1), none: cycle(null), nested: cycle({ a: 1 }), secret: cycle(1) };
    expect(await fitWarnings(columns, { excludeCols: ['secret'] })).toEqual([
      saying(
        'ignoredColumns',
        /"id" \(an id.*"one" \(a constant\); "none" \(empty\); "nested" \(of a type[^"]*featureCols/,
      ),
    ]);
  });

  test('names the word that keeps a column of numbers text, and numbers that it takes for classes', async () => {
    const price = rows.map((row) => (row === 7 ? 'ask' : String(row % 50)));
    expect(await fitWarnings({ price })).toEqual([saying('numbersAsText', /"price".*"ask".*nullValues/)]);
    const many = { noise: range(600).map(random), y: range(600).map((row) => String(row % 300)) };
    expect(await fitWarnings(many)).toEqual([saying('numbersAsText', /300 classes.*task: 'regression'/)]);
    expect(await fitWarnings(many, { task: 'classification' })).toEqual([]);
  });

  test('names digits that it reads as quantities though they may be codes', async () => {
    const columns = { zip: cycle('10001', '94110', '60601'), rooms: cycle('1', '2'), fee: cycle('950', '1200') };
    expect(await fitWarnings(columns)).toEqual([saying('numbersAsText', /in "zip" are text.*categoricalCols/)]);
    expect(await fitWarnings(columns, { categoricalCols: ['zip'] })).toEqual([]);
  });

  test.each([
    ['YES', 'Yes', 'yes'],
    ['yes', 'yes '],
    ['not sure', 'not\u00a0sure'],
    ['cafe\u0301', 'café'],
  ])('finds that the classes %j and %j are alike', async (...spellings) => {
    const [warning, ...others] = await fitWarnings({ y: cycle('no', ...spellings) });
    expect(warning).toEqual(saying('similarClasses', /only in case or spacing.*spell them alike/));
    expect(warning.message).toContain(`: ${spellings.map((text) => JSON.stringify(text)).join(', ')}.`);
    expect(others).toEqual([]);
  });
});

describe('a column that gives the label away', () => {
  const told = (ifYes, ifNo) => y.map((label, row) => (label === 'yes' ? ifYes : ifNo)(row));
  const price = rows.map(() => Math.exp(5 * random()));

  test.each(
    Object.entries({
      'as a category': {
        leak: told(
          (row) => `closed${row % 3}`,
          () => 'open',
        ),
      },
      'as a number': {
        leak: told(
          (row) => 2 + noise[row],
          (row) => noise[row],
        ),
      },
      'by being missing': {
        leak: told(
          (row) => new Date(1e12 * noise[row]),
          () => null,
        ),
      },
      'in all rows but two': {
        leak: told(
          (row) => row !== y.indexOf('yes'),
          (row) => row === y.indexOf('no'),
        ),
      },
      'as a function of a quantity': { y: price, leak: price.map((value) => -Math.log(value)) },
    }),
  )('is found %s', async (_, columns) => {
    expect(await fitWarnings(columns)).toEqual([saying('labelLeak', /^Column "leak" alone predicts "y".*excludeCols/)]);
  });

  test('is not seen in strong features, or in many categories', async () => {
    const strong = told(() => 0.8 + random(), random);
    expect(await fitWarnings({ strong, name: rows.map((row) => `n${row % 170}`) })).toEqual([]);
    expect(await fitWarnings({ y: price, size: price.map((value) => value * (0.2 + 2 * random())) })).toEqual([]);
  });

  test('is told from noise when one row in a thousand has the class, at any partitioning', async () => {
    const many = range(20_000);
    const fraud = many.map((row) => row % 1000 === 0);
    const columns = { y: fraud, noise: many.map(random), refund: fraud.map((is) => (is ? 1 + random() : 0)) };
    for (const partitions of [1, 7]) {
      expect(await fitWarnings(columns, {}, partitions)).toEqual([saying('labelLeak', /^Column "refund" alone/)]);
    }
  });
});

describe('unseen values', () => {
  const tier = cycle('gold', 'basic');

  test.each([{}, { embed: ['tier'] }])(
    'are told with column, share and nearest value by every use, with %o',
    async (encoding) => {
      const { data, encoder, estimator } = await estimatorOn({ tier }, encoding);
      const later = await from({ noise, y, tier: cycle('GOLD', 'GOLD', 'BASIC', 'gold') });
      for (const use of [
        (listen) => estimator.predict(later, listen),
        (listen) => estimator.evaluate(later, listen),
        (listen) => estimator.fit(later, { ...listen, verbose: false }),
        (listen) => estimator.fit(data, { ...listen, validationData: later, epochs: 2, verbose: false }),
        (listen) => encoder.transform(later, listen),
      ]) {
        expect(await warningsOf(use)).toEqual([
          saying('unseenValues', /"tier" in 75% of the rows, such as "GOLD".*"gold"/),
        ]);
      }
    },
  );

  test('a few new values pass, as do missing and rare ones, but not a few respelled ones', async () => {
    const city = rows.map((row) => `city ${row % 40}`);
    const { estimator } = await estimatorOn({ tier, city }, { maxCategories: 5 });
    const scoring = (values) =>
      warningsOf(async (listen) => estimator.predict(await from({ noise, city, tier: values }), listen));
    expect(await scoring([...tier].fill('silver', 0, 20))).toEqual([]);
    expect(await scoring(cycle(null, 'gold'))).toEqual([]);
    expect(await scoring(cycle('gold').fill('gold ', 0, 6))).toEqual([saying('unseenValues', /3%.*"gold "/)]);
    expect(await scoring(cycle('gold', 'basik'))).toEqual([saying('unseenValues', /50%.*"basik".*"basic"/)]);
  });

  test('without a listener a warning goes to stderr, once', async () => {
    const printed = vi.spyOn(console, 'warn').mockImplementation(() => {});
    onTestFinished(() => printed.mockRestore());
    const { estimator } = await estimatorOn({ tier: cycle('gold', 'basic') });
    for (const _ of [1, 2]) await estimator.predict(await from({ noise, tier: cycle('GOLD') }));
    expect(printed.mock.calls).toEqual([[expect.stringMatching(/^shardfit: .*"tier" in 100%/)]]);
  });
});

describe('a class that is lacking', () => {
  test('in training or validation is named before the first step, and beside a score of NaN', async () => {
    const { data, estimator } = await estimatorOn({}, {}, { metrics: [new AUC()] });
    const onlyNo = await from({ noise, y: cycle('no') });
    const fitting = (train, validationData) =>
      warningsOf((listen) => estimator.fit(train, { ...listen, validationData, epochs: 2, verbose: false }));
    expect(await fitting(data, data)).toEqual([]);
    expect(await fitting(data, onlyNo)).toEqual([
      saying('missingClasses', /No validation row has the class "yes".*AUC/),
    ]);
    expect(await fitting(onlyNo, onlyNo)).toEqual([saying('missingClasses', /No training row has the class "yes"/)]);
    expect(await warningsOf((listen) => estimator.evaluate(onlyNo, listen))).toEqual([
      saying('missingClasses', /"yes".*NaN/),
    ]);
    expect(await warningsOf((listen) => estimator.evaluate(onlyNo, { ...listen, metrics: [] }))).toEqual([]);
  });

  test.each([
    ['binaryCrossentropy', 1, cycle(0), ['1']],
    ['sparseCategoricalCrossentropy', 3, cycle(0, 2), ['1']],
    ['categoricalCrossentropy', 3, cycle([1, 0, 0], [0, 1, 0]), ['2']],
    ['meanSquaredError', 1, cycle(0), []],
  ])('is found without an encoder, under %s', async (loss, units, labels, lacking) => {
    const model = tf.sequential({ layers: [tf.layers.dense({ inputShape: [1], units, activation: 'sigmoid' })] });
    const options = { featureCols: ['noise'], labelCols: ['y'], verbose: false };
    const warnings = await warningsOf(async (listen) =>
      Estimator.fromModel({ model, loss, ...listen }).fit(await from({ noise, y: labels }), options),
    );
    expect(warnings).toEqual(lacking.map((name) => saying('missingClasses', `the class "${name}"`)));
  });
});

describe('the sample weight', () => {
  const columns = { w: y.map((label) => (label === 'yes' ? 3 : 1)), after: noise.toReversed(), tier: cycle('a', 'b') };
  const weighted = { sampleWeightCol: 'w', verbose: false };

  test('is no feature: it trains like a table without it, and is not needed to predict', async () => {
    const { data, encoder, estimator } = await estimatorOn(columns);
    const warnings = await warningsOf((listen) => estimator.fit(data, { ...weighted, ...listen }));
    expect(warnings).toEqual([saying('weightAsFeature', /"w".*gets 0.*excludeCols/)]);
    expect(estimator.encoder.ignoredCols).toEqual([{ column: 'w', reason: 'weight' }]);
    expect(estimator.encoder.featureNames).toEqual(encoder.featureNames.with(1, 'w (unused)'));

    const without = (await estimatorOn(columns, { excludeCols: ['w'] })).estimator;
    const [kernel, bias] = (await estimatorOn(columns)).estimator.getModel().getWeights();
    without.getModel().setWeights([kernel.gather([0, 2, 3, 4, 5]), bias]);
    await without.fit(data, weighted);
    const dir = folder();
    await estimator.save(dir);
    const unweighted = await data.drop('w');
    const expected = (await valuesOf(without.predict(unweighted), 'prediction')).map(([no]) => expect.closeTo(no, 5));
    for (const each of [estimator, await Estimator.load(dir)]) {
      expect((await valuesOf(each.predict(unweighted), 'prediction')).map(([no]) => no)).toEqual(expected);
    }
  });

  test('stays one when featureCols names it', async () => {
    const { data, encoder, estimator } = await estimatorOn(columns, { featureCols: ['noise', 'w'] });
    expect(await warningsOf((listen) => estimator.fit(data, { ...weighted, ...listen }))).toEqual([]);
    expect(estimator.encoder).toBe(encoder);
  });

  test('stays out of a resumed run, and of what a second process scores', async () => {
    const options = { modelDir: folder(), summaryDir: false, onWarning() {} };
    const open = async (given = options) => (await estimatorOn(columns, {}, given)).estimator;
    const { data } = await estimatorOn(columns);
    await (await open()).fit(data, weighted);
    const [resumed, undisturbed] = [await open(), await open({ onWarning() {} })];
    await resumed.fit(data, { ...weighted, resume: true });
    await undisturbed.fit(data, { ...weighted, epochs: 2 });
    expect(weightsOf(resumed.getModel())).toEqual(weightsOf(undisturbed.getModel()));

    const { loss } = await undisturbed.evaluate(data);
    expect((await (await open()).evaluate(data, { checkpoint: 14 })).loss).toBe(loss);
    const losses = [];
    for await (const { scores } of (await open()).evaluateContinuously(data)) losses.push(scores.loss);
    expect(losses.at(-1)).toBe(loss);
  });
});
