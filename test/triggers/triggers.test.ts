import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  And,
  EarlyStopping,
  EveryEpoch,
  earliest,
  MaxEpoch,
  MaxIteration,
  MaxScore,
  MaxTime,
  MinLoss,
  MinScore,
  NewBest,
  Or,
  SeveralIteration,
  When,
} from '../../triggers/index.ts';

const ACCURACY = [0.5, 0.7, 0.7, NaN, 0.71, 0.6];
const LOSS = [0.9, 0.6, 0.5, 0.55, 0.6, 0.7];

/** A run of six epochs of four steps, validated after each epoch, at half a second a step. */
function progressAt(iteration) {
  const epoch = Math.floor(iteration / 4);
  return {
    iteration,
    epoch,
    epochEnded: iteration > 0 && iteration % 4 === 0,
    loss: iteration === 0 ? undefined : iteration % 7 === 0 ? 0.1 : 1,
    validations: ACCURACY.slice(0, epoch).map((accuracy, index) => ({
      iteration: 4 * (index + 1),
      epoch: index + 1,
      scores: { accuracy, loss: LOSS[index] },
    })),
    higherIsBetter: { accuracy: true, loss: false },
    elapsedSeconds: iteration / 2,
  };
}

const range = (first, last) => Array.from({ length: last - first + 1 }, (_, index) => first + index);
const firings = (trigger, steps = range(0, 24)) => steps.filter((step) => trigger.fires(progressAt(step)));

const CASES = [
  [new EveryEpoch(), [4, 8, 12, 16, 20, 24]],
  [new SeveralIteration(3), [3, 6, 9, 12, 15, 18, 21, 24]],
  [new MaxEpoch(5), range(20, 24)],
  [new MaxEpoch(0), range(0, 24)],
  [new MaxIteration(22), [22, 23, 24]],
  [new MaxTime(10.2), range(21, 24)],
  [new MinLoss(0.5), [7, 14, 21]],
  [new MinLoss(0.1), []],
  [new MaxScore(0.7), range(20, 23)],
  [new MaxScore(0.65, { metric: 'loss' }), [...range(4, 7), 24]],
  [new MinScore(0.55, { metric: 'loss' }), range(12, 15)],
  [new NewBest(), [4, 8, 20]],
  [new NewBest({ metric: 'loss' }), [4, 8, 12]],
  [new NewBest({ minDelta: 0.05 }), [4, 8]],
  [new EarlyStopping({ patience: 2 }), range(16, 19)],
  [new EarlyStopping({ patience: 3, minDelta: 0.05 }), range(20, 24)],
  [new EarlyStopping({ patience: 3, metric: 'loss' }), [24]],
  [new When(({ iteration }) => iteration % 11 === 0), [11, 22]],
  [new When(({ epoch }) => epoch > 2, { every: 5 }), [15, 20]],
  [new When(({ epoch }) => epoch % 2 === 0, { every: 'epoch' }), [8, 16, 24]],
  [new And(new EveryEpoch(), new SeveralIteration(3)), [12, 24]],
  [new Or(new MinLoss(0.5), new MaxEpoch(6)), [7, 14, 21, 24]],
];

test.each(CASES)('%s fires on the right steps, in whatever order it is asked', (trigger, expected) => {
  expect(firings(trigger)).toEqual(expected);
  expect(firings(trigger, range(0, 24).reverse()).reverse()).toEqual(expected);
});

/** The steps at which executors stop, when each block runs to the trigger's horizon or the end of the epoch. */
function stops(trigger) {
  let horizon = trigger.horizon(progressAt(0));
  return range(1, 24).filter((step) => {
    const progress = progressAt(step);
    const stop =
      progress.epochEnded ||
      step >= horizon.iteration ||
      progress.loss < horizon.lossBelow ||
      progress.elapsedSeconds >= horizon.elapsedSeconds;
    if (stop) horizon = trigger.horizon(progress);
    return stop;
  });
}

test('running to the horizon misses no firing, for any combination', () => {
  const { tree } = fc.letrec((tie) => ({
    tree: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(...CASES.map(([trigger]) => trigger)),
      fc
        .tuple(fc.constantFrom(And, Or), fc.array(tie('tree'), { minLength: 1, maxLength: 3 }))
        .map(([Join, parts]) => new Join(...parts)),
    ),
  }));
  const property = fc.property(tree, (trigger) => {
    expect(firings(trigger, stops(trigger))).toEqual(firings(trigger, range(1, 24)));
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test('executors are not stopped where nothing can fire', () => {
  const epochEnds = [4, 8, 12, 16, 20, 24];
  expect(stops(new Or(new MaxEpoch(6), new EarlyStopping({ patience: 5 }), new NewBest()))).toEqual(epochEnds);
  expect(stops(new And(new MaxIteration(1), new EveryEpoch()))).toEqual(epochEnds);
  expect(stops(new And(new MaxIteration(1), new MinLoss(0.5)))).toEqual([4, 7, 8, 12, 14, 16, 20, 21, 24]);
});

test('the earliest horizon has the tightest bound of each kind', () => {
  expect(earliest([])).toEqual({});
  expect(
    earliest([
      { iteration: 9, lossBelow: 1, lossAbove: 5 },
      { iteration: 3, lossBelow: 2, lossAbove: 7, elapsedSeconds: 4 },
    ]),
  ).toEqual({ iteration: 3, lossBelow: 2, lossAbove: 5, elapsedSeconds: 4 });
});

test('a combination names its parts and the scores that they read', () => {
  const trigger = new Or(new MaxEpoch(3), new And(new NewBest(), new MaxScore(0.9, { metric: 'auc' })));
  expect(String(trigger)).toBe('Or(MaxEpoch(3), And(NewBest(), MaxScore(0.9, auc)))');
  expect(trigger.scores).toEqual([undefined, 'auc']);
});

test.each([
  [() => new MaxEpoch(1.5), /"epochs" must be a whole number, at least 0/],
  [() => new SeveralIteration(0), /at least 1/],
  [() => new MinLoss(NaN), /"threshold" must be a number/],
  [() => new EveryEpoch(5), /takes no argument/],
  [() => new EarlyStopping({ patients: 3 }), /Did you mean "patience"/],
  [() => new Or(), /one or more triggers/],
  [() => new And(new EveryEpoch(), () => true), /new When/],
  [() => firings(new When(async () => false)), /returned a promise/],
  [() => new And(new MaxEpoch(9), new MinScore(0.1)).fires(progressAt(0)), /"accuracy", for which higher is better/],
  [() => new MaxScore(0.1).fires({ ...progressAt(0), higherIsBetter: { mae: false } }), /"mae".*Use MinScore/],
])('a misuse is refused: %s', (run, message) => expect(run).toThrow(message));
