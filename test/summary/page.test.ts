import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { confusionCard } from '../../src/summary/page/confusion.ts';
import { pageUpdateOf } from '../../src/summary/page/parts.ts';
import { tickLabels, ticksBetween } from '../../src/summary/page/ticks.ts';
import { end, epoch, recorded, start, steps } from './fit-events.ts';
import { textOf } from './report-text.ts';
import { scratch } from './scratch.ts';

const partsAfter = async (events, settings?) => pageUpdateOf((await recorded(events, settings)).view()).parts;
const barOf = ({ heading }) => Number(/<progress value="(.*?)"/.exec(heading)[1]);

function stopClock() {
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => void vi.useRealTimers());
}

test.each([
  [{ lastIteration: 1005 }, 'Epoch 1 of 101', 'time left 10.0 s'],
  [{ lastIteration: 1005, mayEndSooner: true }, 'Epoch 1 of at most 101', 'time left, at most 10.0 s'],
  [{ lastIteration: 1005, secondsAllowed: 4 }, 'Epoch 1 of at most 101', 'time left 4.0 s'],
  [{ lastIteration: 1005, secondsAllowed: 40 }, 'Epoch 1 of at most 101', 'time left 10.0 s'],
  [{ secondsAllowed: 40 }, 'Epoch 1 ·', 'time left 40.0 s'],
])('time left follows the nearest limit: %o', async (outlook, place, left) => {
  stopClock();
  const { heading, tiles } = await partsAfter([start(outlook), steps(0, 5)]);
  expect(textOf(heading)).toContain(place);
  expect(textOf(tiles)).toContain(left);
});

test('the bar goes on after a resume, and follows a time limit', async () => {
  stopClock();
  const resumed = { firstIteration: 0, iteration: 60, epoch: 6 };
  expect(barOf(await partsAfter([start({ ...resumed, lastIteration: 100 })]))).toBe(0.6);
  expect(barOf(await partsAfter([start({ ...resumed, secondsAllowed: 0.3 }), steps(60, 70)]))).toBeCloseTo(0.7);
});

test('a failure is told with its place and its cause', async () => {
  const failure = { ...end(15), failed: true, reason: 'The disk is full.' };
  const { heading } = await partsAfter([start({ lastIteration: 50 }), ...epoch(1), steps(10, 15), failure]);
  expect(textOf(heading)).toMatch(/failed Failed at epoch 2 of 5 .* The disk is full/);
});

test('a resumed run keeps the events and checkpoints before it, but for those that it goes back on', async () => {
  const folder = scratch();
  const saved = (iteration, best) => ({ kind: 'checkpoint', iteration, best });
  const note = { kind: 'note', message: 'Early trouble.' };
  await partsAfter([start(), ...epoch(1), note, saved(10, true), ...epoch(2), saved(20, false)], { folder });
  const { details } = await partsAfter([start({ iteration: 10, epoch: 1 }), steps(10, 15), end(15)], { folder });
  expect(textOf(details)).toMatch(/step 10 \S+ m?s Early trouble.*latest written step 10 \S+ m?s best Hyper/);
});

test('of many classes, the one that is always taken for another comes first, under its whole name', () => {
  const classes = Array.from({ length: 40 }, (_, index) => `a department of the northern region, number ${index}`);
  const counts = classes.map((_, actual) =>
    classes.map((_, predicted) => (actual === predicted ? 48 : Number(predicted === actual + 1) * 2)),
  );
  counts[3] = classes.map((_, predicted) => (predicted === 39 ? 50 : 0));
  expect(textOf(confusionCard({ counts, classes }).text)).toContain(
    `72 of 126 errors, among 40 classes true predicted rows of class ${classes[3]} ${classes[39]} 50 100.0%`,
  );
});

test('the ticks of any range have short labels that differ and read back as their values', () => {
  const readBack = (label: string) => Number(label.replace('K', 'e3').replace('M', 'e6').replace('B', 'e9'));
  const [mantissa, exponent, narrowness] = [
    { min: -999, max: 999 },
    { min: -80, max: 80 },
    { min: 0, max: 6 },
  ].map(fc.integer);
  const property = fc.property(mantissa, exponent, narrowness, (digits, power, narrow) => {
    const [low, span] = [digits * 10 ** power, 700 * 10 ** (power - narrow)];
    const ticks = ticksBetween(low, low + span);
    const labels = tickLabels(ticks);
    expect(new Set(labels).size).toBeGreaterThan(1);
    for (const [index, label] of labels.entries()) {
      expect(Math.abs(readBack(label) - ticks[index])).toBeLessThan(span / 1000);
      expect(label.length).toBeLessThanOrEqual(9 + narrow);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
