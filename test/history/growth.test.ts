/** What is asked at every step or epoch must not read a fit's whole history each time. */
import { expect, test } from 'vitest';
import { decodeHeader, encodeHeader, packed } from '../../src/checkpoint/header.ts';
import { stalledTrigger } from '../../src/estimator/auto/stopping.ts';
import { appended, fold } from '../../src/history/list.ts';
import { EarlyStopping, NewBest, Plateau, SequentialSchedule, SGD, Warmup } from '../../src/index.ts';

const rateOf = (schedule) => {
  const optimizer = new SGD({ learningRate: 1, schedule });
  return (progress) => optimizer.rateAt(progress);
};
const firing = (trigger) => (progress) => trigger.fires(progress);
const plateau = new Plateau({ patience: 2, factor: 0.9, cooldown: 1 });
const phases = [new Warmup({ length: 30 }), { schedule: plateau, length: 400 }, plateau];

/** Asks after each validation. Returns how often a score was read, and checks each answer against a fresh reading. */
function readsOver(epochs: number, ask): number {
  let [reads, isCounting] = [0, true];
  let validations = [];
  for (let epoch = 1; epoch <= epochs; epoch++) {
    const scores = { loss: epoch % 50 === 0 ? Number.NaN : Math.sin(epoch) - Math.log(epoch) };
    const entry = {
      iteration: 10 * epoch,
      epoch,
      get scores() {
        reads += Number(isCounting);
        return scores;
      },
    };
    validations = appended(validations, entry);
    const progress = { iteration: 10 * epoch, epoch, validations, higherIsBetter: { loss: false }, epochLosses: [] };
    const answer = ask(progress);
    isCounting = false;
    if (epoch % 37 === 0) expect(answer).toEqual(ask({ ...progress, validations: [...validations] }));
    isCounting = true;
  }
  return reads;
}

test.each([
  ['EarlyStopping', firing(new EarlyStopping({ patience: 3 }))],
  ['NewBest', firing(new NewBest())],
  ["the default model's end", firing(stalledTrigger({ score: 'loss', folds: 1 }))],
  ['Plateau', rateOf(plateau)],
  ['Plateau in a sequence', rateOf(new SequentialSchedule(phases))],
  ['a checkpoint', ({ validations }) => Buffer.concat(encodeHeader([packed(validations)])).toString('hex')],
])('%s reads ten times the validations about ten times as often', (_, ask) => {
  expect(readsOver(1000, ask)).toBeLessThan(12 * readsOver(100, ask));
});

test('a list that is continued in two ways is folded in each', () => {
  const sum = (list) => fold(list, 'sum', 0, (total, entry: number) => total + entry);
  const stem = appended([1], 2);
  expect(sum(stem)).toBe(3);
  const first = appended(stem, 10);
  expect([sum(first), sum(stem), sum(appended(stem, 20)), sum(first)]).toEqual([13, 3, 23, 13]);
});

test.each([0, 15, 16, 17, 100])('a header gives back packed lists of %i entries', (length) => {
  const list = Array.from({ length }, (_, at) => ({ at, odd: [Number.NaN, -Infinity, '#0-5', 'a\nb', 'größe'] }));
  const header = (pack) => ({ first: pack(list), text: '#0-5', within: { second: pack(list.toReversed()) } });
  expect(decodeHeader(Buffer.concat(encodeHeader(header(packed))))).toEqual(header((same) => same));
});
