import * as tf from '@tensorflow/tfjs';
import {
  Accuracy,
  Adam,
  And,
  EarlyStopping,
  Estimator,
  EveryEpoch,
  MaxEpoch,
  MaxIteration,
  MaxScore,
  MinLoss,
  Or,
  Plateau,
  SeveralIteration,
  SGD,
  StepDecay,
  XShards,
} from 'shardfit';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import {
  batchesOf,
  classifier,
  LOSS,
  largestGap,
  makeRows,
  QUIET,
  trainWithTfjs,
  useClusters,
  weightsOf,
  withSizes,
} from './support.ts';

const clusterOf = useClusters();
const rows = makeRows(128);
const SIZES = [100, 28];
let data;
beforeAll(async () => {
  data = await withSizes(await clusterOf(2), rows, SIZES);
});

const fresh = (settings = {}) =>
  Estimator.fromModel({
    model: classifier(),
    loss: LOSS,
    optimizer: new Adam({ learningRate: 0.05 }),
    metrics: [new Accuracy()],
    seed: 1,
    ...settings,
  });
const weightsIn = (estimator) => weightsOf(estimator.getModel());

async function stepsFiredBy(when, options = {}) {
  const steps = [];
  await fresh().fit(data, {
    ...QUIET,
    epochs: 3,
    actions: [{ when, run: ({ iteration }) => steps.push(iteration) }],
    ...options,
  });
  return steps;
}

describe('epochs and history', () => {
  test('three fits of one epoch equal one fit of three', async () => {
    const [whole, inParts] = [fresh(), fresh()];
    const { epochs } = await whole.fit(data, { ...QUIET, epochs: 3, validationData: data });
    await inParts.fit(data, { ...QUIET, endTrigger: new MaxIteration(2) });
    for (const epoch of epochs) {
      const history = await inParts.fit(data, { verbose: false, validationData: data });
      expect(history.epochs).toEqual([{ ...epoch, seconds: expect.any(Number), time: expect.any(Object) }]);
    }
    expect(weightsIn(inParts)).toEqual(weightsIn(whole));
    const { rows: _, ...scores } = await whole.evaluate(data);
    expect(epochs[2]).toMatchObject({ epoch: 3, iteration: 12, complete: true, rows: 128, validation: scores });
    expect(epochs[2].metrics.accuracy).toBeGreaterThan(epochs[0].metrics.accuracy);
    expect(
      Object.entries(epochs[2].time)
        .filter(([, seconds]) => seconds > 0)
        .map(([phase]) => phase),
    ).toEqual(['data', 'compute', 'exchange', 'update']);
  });

  test('an end trigger that is already met says so', async () => {
    const estimator = fresh();
    await estimator.fit(data, { ...QUIET, epochs: 2 });
    const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
    const history = await estimator.fit(data, { ...QUIET, endTrigger: new MaxEpoch(2) });
    expect(history).toEqual({ epochs: [], iteration: 8, endedBy: 'MaxEpoch(2), which was already met' });
    expect(warn).toHaveBeenCalledWith(expect.stringContaining('took no step'));
    warn.mockRestore();
  });

  test('progress is one line an epoch when stderr is no terminal', async () => {
    const write = vi.spyOn(process.stderr, 'write').mockImplementation(() => true);
    await fresh().fit(data, { ...QUIET, verbose: undefined, epochs: 2, validationSplit: 0.25 });
    const lines = write.mock.calls
      .map(([text]) => text)
      .join('')
      .split('\n');
    write.mockRestore();
    expect(lines.filter((line) => /^epoch \d.*loss.*accuracy/i.test(line))).toHaveLength(2);
    expect(lines).toContainEqual(expect.stringMatching(/One of 2 executors holds .*repartition\(2\)/));
  });

  test('each fit reads anew which layers are trainable, the weights and the clipping', async () => {
    const estimator = fresh({ optimizer: new SGD({ learningRate: 1 }) });
    const [hidden, head] = estimator.getModel().layers;
    const moves = async () => {
      const before = [hidden, head].map(weightsOf);
      await estimator.fit(data, QUIET);
      return [hidden, head].map((layer, index) => largestGap(weightsOf(layer), before[index]));
    };
    hidden.trainable = false;
    expect((await moves()).map(Math.sign)).toEqual([0, 1]);
    hidden.trainable = true;
    head.setWeights(head.getWeights().map((weight) => weight.neg()));
    estimator.setClipping({ clipValue: [-1e-3, 1e-3] });
    expect(await moves()).toEqual([expect.closeTo(4e-3, 5), expect.closeTo(4e-3, 5)]);
    estimator.setClipping();
    expect(Math.min(...(await moves()))).toBeGreaterThan(0.05);
  });

  test('a compiled model brings its loss, optimizer and metrics', async () => {
    const [model, expected] = [classifier(), classifier()];
    for (const each of [model, expected])
      each.compile({ loss: LOSS, optimizer: tf.train.rmsprop(0.01), metrics: ['accuracy'] });
    const { epochs } = await Estimator.fromModel({ model, seed: 1 }).fit(data, { ...QUIET, epochs: 2 });
    await trainWithTfjs(expected, batchesOf(rows, SIZES, { batchSize: 32 }), 8);
    expect(largestGap(weightsOf(model), weightsOf(expected))).toBeLessThan(1e-5);
    expect(Object.keys(epochs[0].metrics)).toEqual(['accuracy']);
  });

  test('validationSplit holds out the rows that randomSplit gives', async () => {
    const [train, held] = await data.randomSplit([0.75, 0.25], { seed: 1 });
    const expected = await fresh().fit(train, { ...QUIET, validationData: held });
    const { epochs } = await fresh().fit(data, { ...QUIET, validationSplit: 0.25, validationBatchSize: 5 });
    expect(epochs[0]).toMatchObject({ rows: await train.count(), loss: expected.epochs[0].loss });
    expect(epochs[0].validation.loss).toBeCloseTo(expected.epochs[0].validation.loss, 6);
  });

  test('repeated rounds leave no tensors on the driver', async () => {
    const estimator = fresh({ model: classifier({ between: [tf.layers.batchNormalization()] }) });
    const counts = [];
    for (let round = 0; round < 4; round++) {
      await estimator.fit(data, QUIET);
      await estimator.evaluate(data);
      await estimator.predict(data);
      counts.push(tf.memory().numTensors);
    }
    expect(new Set(counts).size).toBe(1);
  });
});

describe('triggers', () => {
  test.each([
    [new SeveralIteration(3), [3, 6, 9, 12]],
    [new EveryEpoch(), [4, 8, 12]],
    [new And(new SeveralIteration(2), new MaxEpoch(2)), [8, 10, 12]],
    [new Or(new SeveralIteration(5), new EveryEpoch()), [4, 5, 8, 10, 12]],
  ])('%s fires on the exact steps', async (when, steps) => {
    expect(await stepsFiredBy(when)).toEqual(steps);
  });

  test('validation has a trigger of its own', async () => {
    let validated;
    const actions = [
      {
        when: new MaxEpoch(3),
        run: ({ validations }) => {
          validated = validations.map(({ iteration }) => iteration);
        },
      },
    ];
    await fresh().fit(data, {
      ...QUIET,
      epochs: 3,
      validationData: data,
      validationTrigger: new SeveralIteration(5),
      actions,
    });
    expect(validated).toEqual([5, 10]);
  });

  test('MinLoss goes by the global loss, although one executor alone would meet it at once', async () => {
    const skewed = rows.map((row) => (row.id < 100 ? row : { ...row, a: 50, b: 0, c: 0, y: 0 }));
    const model = classifier();
    model.compile({ loss: LOSS, optimizer: tf.train.sgd(0.3) });
    const losses = await trainWithTfjs(model, batchesOf(skewed, SIZES, { batchSize: 4 }), 200);
    const expected = losses.findIndex((loss) => loss < 0.08) + 1;
    expect(expected).toBeGreaterThan(12);
    const shards = await withSizes(await clusterOf(2), skewed, SIZES);
    const history = await fresh({ optimizer: new SGD({ learningRate: 0.3 }) }).fit(shards, {
      ...QUIET,
      batchSize: 4,
      endTrigger: new MinLoss(0.08),
    });
    expect(history.iteration).toBe(expected);
  });

  test('MaxScore and EarlyStopping end a fit on validation scores', async () => {
    const { epochs } = await fresh().fit(data, { ...QUIET, validationData: data, endTrigger: new MaxScore(0.95) });
    expect(epochs.map(({ validation }) => validation.accuracy > 0.95)).toEqual([
      ...Array(epochs.length - 1).fill(false),
      true,
    ]);
    const wrong = await XShards.from(
      rows.map((row) => ({ ...row, y: (row.y + 1) % 3 })),
      { cluster: await clusterOf(2) },
    );
    const stalling = fresh();
    const options = { ...QUIET, validationData: wrong, endTrigger: new EarlyStopping({ patience: 2, metric: 'loss' }) };
    expect((await stalling.fit(data, options)).epochs).toHaveLength(3);
    // The next fit has its whole patience to beat the same best.
    expect((await stalling.fit(data, options)).epochs).toHaveLength(2);
  });

  test('a schedule sets the rate of each step', async () => {
    const estimator = fresh({
      optimizer: new SGD({ learningRate: 0.4, schedule: new StepDecay({ every: 3, factor: 0.5 }) }),
    });
    await estimator.fit(data, { ...QUIET, epochs: 2 });
    const model = classifier();
    const batches = batchesOf(rows, SIZES, { batchSize: 32 });
    for (let step = 0; step < 8; step++) {
      model.compile({ loss: LOSS, optimizer: tf.train.sgd(0.4 * 0.5 ** Math.floor(step / 3)) });
      await trainWithTfjs(model, [batches.next().value], 1);
    }
    expect(largestGap(weightsIn(estimator), weightsOf(model))).toBeLessThan(1e-6);
    const plateau = fresh({ optimizer: new SGD({ schedule: new Plateau({ metric: 'accuracy' }) }) });
    await expect(plateau.fit(data, QUIET)).rejects.toThrow('nothing is validated');
  });

  test('a limit on wall time ends a fit that has no other end', async () => {
    const history = await fresh().fit(data, { ...QUIET, maxSeconds: 2 });
    expect(history.endedBy).toMatch(/^maxSeconds: 2/);
  });

  test('an abort rejects, and keeps what was learnt', async () => {
    const controller = new AbortController();
    const [aborted, straight] = [fresh(), fresh()];
    const actions = [{ when: new MaxIteration(6), run: () => controller.abort(new Error('enough')) }];
    await expect(aborted.fit(data, { ...QUIET, epochs: 9, actions, signal: controller.signal })).rejects.toThrow(
      'enough',
    );
    await straight.fit(data, { ...QUIET, endTrigger: new MaxIteration(6) });
    expect(weightsIn(aborted)).toEqual(weightsIn(straight));
  });
});

describe('actions and callbacks', () => {
  test('an action sees the current weights, may evaluate, and may stop the fit', async () => {
    const [estimator, straight] = [fresh(), fresh()];
    let seen;
    const run = async ({ model, stop }) => {
      seen = { weights: weightsOf(model), scores: await estimator.evaluate(data) };
      stop('seen enough');
    };
    const history = await estimator.fit(data, {
      ...QUIET,
      epochs: 9,
      actions: [{ when: new SeveralIteration(5), run }],
    });
    await straight.fit(data, { ...QUIET, endTrigger: new MaxIteration(5) });
    expect(history).toMatchObject({ iteration: 5, endedBy: 'seen enough' });
    expect(seen).toEqual({ weights: weightsIn(straight), scores: await straight.evaluate(data) });
  });

  test('training goes on from weights that an action changed', async () => {
    const halve = (model) => model.setWeights(model.getWeights().map((weight) => weight.div(2)));
    const [acted, byHand] = [fresh(), fresh()];
    await acted.fit(data, {
      ...QUIET,
      epochs: 2,
      actions: [{ when: new SeveralIteration(5), run: ({ model }) => halve(model) }],
    });
    await byHand.fit(data, { ...QUIET, endTrigger: new MaxIteration(5) });
    halve(byHand.getModel());
    await byHand.fit(data, QUIET);
    expect(weightsIn(acted)).toEqual(weightsIn(byHand));
  });

  test("an action's error fails the fit, and the next fit goes on from that step", async () => {
    const [failed, straight] = [fresh(), fresh()];
    const actions = [{ when: new EveryEpoch(), run: () => Promise.reject(new Error('disk full')) }];
    await expect(failed.fit(data, { ...QUIET, epochs: 2, actions })).rejects.toThrow('disk full');
    await failed.fit(data, QUIET);
    await straight.fit(data, { ...QUIET, epochs: 2 });
    expect(weightsIn(failed)).toEqual(weightsIn(straight));
  });

  test('callbacks come in the order and with the names that tfjs uses', async () => {
    const recorder = (calls) => {
      const hooks = ['onTrainBegin', 'onEpochBegin', 'onBatchBegin', 'onBatchEnd', 'onEpochEnd', 'onTrainEnd'];
      return Object.fromEntries(
        hooks.map((hook) => [hook, (index) => void calls.push(typeof index === 'number' ? `${hook} ${index}` : hook)]),
      );
    };
    const [ours, theirs, logs] = [[], [], []];
    const callbacks = [recorder(ours), { onEpochEnd: (_, each) => void logs.push(each) }];
    const { epochs } = await fresh().fit(data, { ...QUIET, epochs: 2, validationData: data, callbacks });
    const model = classifier();
    model.compile({ loss: LOSS, optimizer: 'sgd' });
    await model.fit(tf.zeros([128, 3]), tf.zeros([128, 1]), { epochs: 2, verbose: 0, callbacks: recorder(theirs) });
    expect(ours).toEqual(theirs);
    expect(logs[1]).toMatchObject({
      loss: epochs[1].loss,
      val_loss: epochs[1].validation.loss,
      val_acc: epochs[1].validation.accuracy,
    });
  });

  test("tfjs's own early stopping ends a fit", async () => {
    const callbacks = tf.callbacks.earlyStopping({ monitor: 'val_loss', minDelta: 100, patience: 2 });
    const history = await fresh().fit(data, { ...QUIET, epochs: 9, validationData: data, callbacks });
    expect([history.epochs.length, history.endedBy]).toEqual([3, 'a callback']);
  });
});
