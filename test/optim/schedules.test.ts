import { expect, test } from 'vitest';
import { SGD } from '../../src/optim/optimizers/all.ts';
import {
  CosineDecay,
  Plateau,
  PolynomialDecay,
  SequentialSchedule,
  StepDecay,
  Warmup,
} from '../../src/optim/schedules/all.ts';
import pytorch from '../fixtures/optim/pytorch.json' with { type: 'json' };
import { largestGap, rateContext } from './problem.ts';
import { SCHEDULES } from './pytorch-cases.ts';

const rate = (schedule, context) => new SGD({ learningRate: 0.1, schedule }).rateAt({ ...rateContext, ...context });
const hundred = (at) => Array.from({ length: 100 }, (_, n) => at(n));
const validated = (figures, name = 'loss') =>
  figures.map((figure, index) => ({ iteration: 10 * (index + 1), epoch: index + 1, scores: { [name]: figure } }));

test.each(Object.keys(SCHEDULES))('%s matches PyTorch, in steps and in epochs', (name) => {
  for (const unit of ['iteration', 'epoch']) {
    const rates = hundred((n) => rate(SCHEDULES[name](unit), { [unit]: n }));
    expect(largestGap(rates, pytorch.rates[name])).toBeLessThan(1e-10);
  }
});

test('a plateau matches PyTorch on the validation loss, the training loss and a rising metric', () => {
  const options = { factor: 0.5, patience: 3, minDelta: 1e-3, cooldown: 2, minRate: 1e-3 };
  const watching = [
    [undefined, (seen) => ({ validations: validated(seen), epochLosses: seen.map(() => 1) })],
    [undefined, (seen) => ({ epochLosses: seen })],
    ['trainingLoss', (seen) => ({ epochLosses: seen, validations: validated([1]) })],
    [
      'auc',
      (seen) => ({
        validations: validated(
          seen.map((figure) => -figure),
          'auc',
        ),
        higherIsBetter: { auc: true },
      }),
    ],
  ];
  expect(new Set(pytorch.rates.plateau).size).toBeGreaterThan(4);
  for (const [metric, history] of watching) {
    const rates = hundred((n) => rate(new Plateau({ ...options, metric }), history(pytorch.figures.slice(0, n))));
    expect(largestGap(rates, pytorch.rates.plateau)).toBeLessThan(1e-10);
  }
});

test('a decay holds its last rate, and never raises a rate to its floor', () => {
  expect(rate(new CosineDecay({ length: 10, minRate: 0.01 }), { iteration: 15 })).toBe(0.01);
  expect(rate(new PolynomialDecay({ length: 10, power: 0.5 }), { iteration: 15 })).toBe(0);
  expect(rate(new Plateau({ patience: 0, minRate: 0.5 }), { epochLosses: [1, 1, 1] })).toBe(0.1);
});

test('each phase starts from the rate reached, counts from its own start, and the last goes on', () => {
  const schedule = new SequentialSchedule([
    new PolynomialDecay({ length: 2, minRate: 0.06 }),
    { schedule: new StepDecay({ every: 3, factor: 0.5 }), length: 4 },
    { schedule: new StepDecay({ every: 2, factor: 0.1 }), length: 1 },
  ]);
  const expected = [0.1, 0.08, 0.06, 0.06, 0.06, 0.03, 0.03, 0.03, 0.003, 0.003, 0.0003];
  expect(
    largestGap(
      expected.map((_, iteration) => rate(schedule, { iteration })),
      expected,
    ),
  ).toBeLessThan(1e-12);
});

test('a plateau after a warm-up does not count the validations of the warm-up', () => {
  const schedule = new SequentialSchedule([new Warmup({ length: 30 }), new Plateau({ patience: 1 })]);
  const after = (epochs) =>
    rate(schedule, {
      iteration: epochs * 10,
      validations: validated(Array(epochs).fill(1)),
      epochLosses: Array(epochs).fill(1),
    });
  expect([3, 4, 5].map(after)).toEqual([0.1, 0.1, 0.1]);
  expect(after(6)).toBeCloseTo(0.01, 12);
});

test('a plateau waits for the first validation of a fit that has any', () => {
  expect(rate(new Plateau({ patience: 0 }), { epochLosses: [1, 1, 1], higherIsBetter: { loss: false } })).toBe(0.1);
});

test('the rate scales with the batch before the schedule applies', () => {
  const optimizer = new SGD({ learningRate: 0.1, referenceBatchSize: 256, schedule: new StepDecay({ every: 5 }) });
  expect(optimizer.rateAt({ ...rateContext, batchSize: 1024, iteration: 5 })).toBeCloseTo(0.04, 12);
});

test('an optimizer names the scores that its schedule reads', () => {
  const schedule = new SequentialSchedule([new Warmup({ length: 3 }), new Plateau({ metric: 'auc' })]);
  expect(new SGD({ schedule }).scores).toEqual(['auc']);
  expect(new SGD({ schedule: new Plateau({ metric: 'trainingLoss' }) }).scores).toEqual([]);
});

test.each([
  [() => new CosineDecay(), /"length" is required/],
  [() => new StepDecay({ every: 1, unit: 'epochs' }), /Did you mean 'epoch'/],
  [() => new SequentialSchedule([new Plateau(), new Plateau()]), /Phase 1 .* never ends/],
  [() => new SequentialSchedule(new Warmup({ length: 1 })), /"phases" must be an array/],
  [() => new SequentialSchedule([SCHEDULES.warmup('epoch'), SCHEDULES.cosine('iteration')]), /same unit/],
])('a bad schedule is refused: %s', (make, message) => expect(make).toThrow(message));
