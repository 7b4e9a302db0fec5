import { readdirSync } from 'node:fs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { addressOf, libc } from '../../../src/backends/native/system/libc.ts';
import { alignedArray } from '../../../src/backends/native/system/memory.ts';
import { load, type Processor } from '../../../src/backends/native/system/processor.ts';
import { CONTEXT, shareOf, Threads } from '../../../src/backends/native/system/threads.ts';
import { at, Routine, type Scalar } from '../../../src/backends/native/vector/language.ts';
import { processors, realProcessors } from './processors.ts';

const teams = processors.flatMap((processor) =>
  (realProcessors.includes(processor) ? [1, 2, 3, 7] : [1]).map((count) => ({ processor, count })),
);

function start(processor: Processor, count: number): Threads {
  const threads = new Threads(processor, count);
  onTestFinished(() => threads.close());
  return threads;
}

function job({ processor }: Threads, write: (code: Routine) => void): number {
  const code = new Routine(processor.instructionSet);
  write(code);
  const loaded = load(processor, [code]);
  onTestFinished(() => loaded.free());
  return loaded.addressOf(code);
}

const element = (code: Routine, array: ArrayBufferView, index: Scalar) =>
  at(code.assign(addressOf(array)), 0, code.scalar('mul', index, 4));
const threadIndex = (code: Routine): Scalar => code.loadScalar(at(code.argument, CONTEXT.index));

describe.each(teams)('$count of $processor.instructionSet.name', ({ processor, count }) => {
  test.each([0, 1, 2, 5, 64, 1001])('shares cover %i things once, together and alone', (things) => {
    const threads = start(processor, count);
    const visits = alignedArray(Int32Array, things + 1);
    const visit = job(threads, (code) => {
      const [next, end] = shareOf(code, code.assign(things));
      code.repeat(code.scalar('sub', end, next), () => {
        code.atomicAdd(element(code, visits, next), 1);
        code.advance(next, 1);
      });
    });
    threads.run(visit);
    expect([...visits]).toEqual([...Array(things).fill(1), 0]);
    threads.runAlone(visit);
    expect([...visits]).toEqual([...Array(things).fill(2), 0]);
  });

  test('no thread passes a barrier before all have reached it', () => {
    const ROUNDS = 200;
    const threads = start(processor, count);
    const tallies = alignedArray(Int32Array, 2);
    const meet = job(threads, (code) => {
      const [arrivals, surprises] = [0, 1].map((place) => element(code, tallies, code.assign(place)));
      const expected = code.assign(0);
      code.repeat(ROUNDS, () => {
        code.atomicAdd(arrivals, 1);
        code.advance(expected, count);
        threads.emitBarrier(code);
        code.unless(code.loadScalar(arrivals, 'int32'), 'equal', expected, () => code.atomicAdd(surprises, 1));
        threads.emitBarrier(code);
      });
    });
    threads.run(meet);
    expect([...tallies]).toEqual([ROUNDS * count, 0]);
  });

  test('every thread flushes subnormals, and JavaScript gets them back', () => {
    const threads = start(processor, count);
    const halves = alignedArray(Float32Array, count).fill(1);
    const halve = job(threads, (code) => {
      code.store(element(code, halves, threadIndex(code)), code.apply('mul', 2 ** -126, 0.5), 1);
    });
    threads.run(halve);
    threads.runAlone(halve);
    expect([...halves]).toEqual(Array(count).fill(0));
    expect(Float64Array.of(2 ** -1022).map((smallest) => smallest / 2)[0] * 2 ** 1000).toBe(2 ** -23);
  });

  test('closing may be repeated, and ends all use', () => {
    const threads = start(processor, count);
    const nothing = job(threads, () => {});
    threads.close();
    threads.close();
    expect(() => threads.run(nothing)).toThrow('after it had been closed');
    expect(() => threads.runAlone(nothing)).toThrow('after it had been closed');
  });
});

const tasks = (): string[] => readdirSync('/proc/self/task');

/** The system lists a thread for a moment after it has been joined. */
async function expectNoThreadsBut(earlier: string[]): Promise<void> {
  await expect.poll(() => tasks().filter((task) => !earlier.includes(task)), { timeout: 60_000 }).toEqual([]);
}

test('closing ends the helpers', async () => {
  const earlier = tasks();
  const threads = start(realProcessors[0], 4);
  expect(tasks().filter((task) => !earlier.includes(task))).toHaveLength(3);
  threads.close();
  await expectNoThreadsBut(earlier);
});

test('when a thread cannot start, those that did are ended', async () => {
  const EAGAIN = 11;
  const earlier = tasks();
  const create = libc.pthreadCreate;
  const spy = vi.spyOn(libc, 'pthreadCreate').mockReturnValue(EAGAIN).mockImplementationOnce(create);
  onTestFinished(() => spy.mockRestore());
  expect(() => new Threads(realProcessors[0], 4)).toThrow('Cannot start 4 threads (EAGAIN)');
  await expectNoThreadsBut(earlier);
});
