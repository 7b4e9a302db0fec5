import { appendFileSync, cpSync, readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import type { FitEvent } from '../../src/summary/events.ts';
import { Series } from '../../src/summary/series.ts';
import { end, epoch, executors, lossAt, recorded, start, steps } from './fit-events.ts';
import { scratch } from './scratch.ts';

const upTo = (last: number) => Array.from({ length: last }, (_, index) => index + 1);
const pairs = (points) => points.map(({ iteration, value }) => [iteration, value]);
const logOf = (folder: string) =>
  readFileSync(join(folder, 'events.jsonl'), 'utf8')
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));

function warnings() {
  const spy = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => spy.mockRestore());
  return spy.mock.calls;
}

test('curves are kept without a folder', async () => {
  const sparsity: FitEvent = { kind: 'scalar', iteration: 20, tag: 'sparsity', value: 0.8 };
  const { curves } = await recorded([start(), ...epoch(1), ...epoch(2), sparsity, end(20)]);
  expect(pairs(curves.read('train', 'Loss'))).toEqual(upTo(20).map((step) => [step, lossAt(step)]));
  expect(curves.read('train', 'throughput').map(({ value }) => value)).toEqual([3200, 3200]);
  expect(pairs(curves.read('train', 'sparsity'))).toEqual([[20, 0.8]]);
  expect(curves.read('validation', 'accuracy').map(({ value }) => value)).toEqual([0.1, 0.2]);
  expect(() => curves.read('validation', 'acuracy')).toThrow('Did you mean "accuracy"? The tags are loss, accuracy.');
});

test('a long run keeps true values in bounded memory and small files', async () => {
  const folder = scratch();
  const blocks = upTo(1000).map((block) => steps(block * 2000 - 2000, block * 2000));
  const { curves } = await recorded([start(), ...blocks], { folder });
  const points = curves.read('train', 'loss');
  expect(points.length).toBeLessThanOrEqual(20_000);
  expect([points[0].iteration, points.at(-1).iteration]).toEqual([1, 2_000_000]);
  expect(points.every(({ iteration, value }) => value === lossAt(iteration))).toBe(true);
  expect(statSync(join(folder, 'train', readdirSync(join(folder, 'train'))[0])).size).toBeLessThan(1e6);
});

test('a series stays within its size, in order and evenly spread', () => {
  const property = fc.property(fc.integer({ min: 1, max: 5000 }), fc.integer({ min: 8, max: 64 }), (count, size) => {
    const series = new Series(size);
    for (const iteration of upTo(count)) series.add({ iteration, value: 0, wallTime: 0 });
    const kept = series.points.map(({ iteration }) => iteration);
    const gaps = kept.slice(1).map((iteration, index) => iteration - kept[index]);
    expect([kept[0], kept.at(-1)]).toEqual([1, count]);
    expect(kept.length).toBeLessThanOrEqual(size);
    expect(gaps.every((gap) => gap > 0 && gap <= Math.max(1, (5 * count) / size))).toBe(true);
  });
  fc.assert(property, { seed: 1 });
});

test('a run killed in mid-write and resumed has each step once, and its clock runs on', async () => {
  const folder = scratch();
  const target = { metric: 'accuracy', atLeast: 0.1 };
  await recorded([start(), ...epoch(1), ...epoch(2), steps(20, 27)], { folder, target });
  const file = join(folder, 'train', readdirSync(join(folder, 'train'))[0]);
  truncateSync(file, statSync(file).size - 5);
  appendFileSync(join(folder, 'events.jsonl'), '{"event":"note","elapsed":50,"message":""}\n{"event":"ep');

  const resumed = [start({ iteration: 10, epoch: 1 }), ...epoch(2), ...epoch(3), end(30)];
  const { curves } = await recorded(resumed, { folder, target });
  expect(pairs(curves.read('train', 'loss'))).toEqual(upTo(30).map((step) => [step, lossAt(step)]));
  expect(curves.read('validation', 'loss').map(({ iteration }) => iteration)).toEqual([10, 20, 30]);
  expect(logOf(folder).filter(({ event }) => event === 'target')).toHaveLength(1);
  expect(logOf(folder).at(-1).elapsed).toBeGreaterThanOrEqual(50);
});

test('the log tells the run and when its target was first met', async () => {
  const folder = scratch();
  const trouble: FitEvent[] = [
    { kind: 'lost', executor: executors[1], reason: 'killed' },
    { kind: 'recovery', from: 0, iteration: 10, seconds: 1 },
  ];
  const events = [start(), ...epoch(1), ...trouble, ...epoch(2), ...epoch(3), end(30)];
  await recorded(events, { folder, target: { metric: 'loss', atMost: 0.9 } });
  const log = logOf(folder);
  expect(log.map(({ event }) => event).join(' ')).toBe(
    'start validation epoch lost recovery validation target epoch validation epoch end',
  );
  expect(log[0]).toMatchObject({ version: 1, rows: 320, hyperparameters: { optimizer: 'Adam' } });
  expect(log[2]).toMatchObject({ epoch: 1, loss: lossAt(10), validation: { accuracy: 0.1 } });
  expect(log[6]).toMatchObject({ target: 'loss ≤ 0.9', iteration: 20, elapsed: log[5].elapsed });
});

test('a new run moves the summaries of an earlier one aside', async () => {
  const folder = scratch();
  writeFileSync(join(folder, 'notes.txt'), 'mine');
  await recorded([start(), ...epoch(1), ...epoch(2), end(20)], { folder });
  await recorded([start(), ...epoch(1), end(10)], { folder });
  expect(logOf(folder).filter(({ event }) => event === 'epoch')).toHaveLength(1);
  expect(logOf(join(folder, 'earlier-1')).at(-1).iteration).toBe(20);
  expect(readdirSync(join(folder, 'train'))).toHaveLength(1);
  expect(readdirSync(folder)).toContain('notes.txt');
});

test('the trace has a track for each executor, without overlaps', async () => {
  const folder = scratch();
  const at = 1.8e15;
  const spans = [
    { executor: 1, iteration: 3, phase: 'compute', start: at + 10, duration: 100.75 },
    { executor: 1, iteration: 3, phase: 'exchange', start: at + 110.25, duration: 20 },
    { executor: 0, iteration: 3, phase: 'compute', start: at, duration: 50 },
  ] as const;
  await recorded([start(), steps(0, 10, { spans }), end(10)], { folder });
  expect(JSON.parse(readFileSync(join(folder, 'trace.json'), 'utf8')).traceEvents).toMatchObject([
    { ph: 'M', pid: 1, args: { name: 'Executor 0 (node-0, pid 100)' } },
    { ph: 'M', pid: 2 },
    { ph: 'X', pid: 1, name: 'compute', ts: 0, dur: 50, args: { step: 3 } },
    { ph: 'X', pid: 2, name: 'compute', ts: 10, dur: 101 },
    { ph: 'X', pid: 2, name: 'exchange', ts: 111, dur: 19 },
  ]);
});

test('a folder that cannot be written costs one warning, not the fit', async () => {
  const warned = warnings();
  const folder = join(scratch(), 'a-file');
  writeFileSync(folder, '');
  const { curves } = await recorded([start(), ...epoch(1), end(10)], { folder });
  expect(warned).toEqual([[expect.stringContaining(`Training goes on without summaries in ${folder}`)]]);
  expect(curves.read('train', 'loss')).toHaveLength(10);
});

test('summaries of version 1 are continued, and newer ones are left as they are', async () => {
  const folder = scratch();
  cpSync(new URL('../fixtures/summaries-v1', import.meta.url), folder, { recursive: true });
  const record = await recorded([start({ iteration: 10, epoch: 1 }), ...epoch(2)], {
    folder,
    target: { metric: 'accuracy', atLeast: 0.1 },
  });
  expect(pairs(record.curves.read('train', 'loss'))).toEqual(upTo(20).map((step) => [step, lossAt(step)]));
  expect(record.view().reached.iteration).toBe(10);

  const warned = warnings();
  writeFileSync(join(folder, 'events.jsonl'), '{"event":"start","version":2}\n');
  await recorded([start({ iteration: 10, epoch: 1 }), ...epoch(2)], { folder });
  expect(warned).toEqual([[expect.stringContaining('has version 2, and this shardfit knows up to 1')]]);
  expect(logOf(folder)).toHaveLength(1);
});
