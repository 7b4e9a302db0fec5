import { afterEach, expect, test, vi } from 'vitest';
import { ReadProgress } from '../../../shards/readers/progress.ts';

afterEach(() => vi.useRealTimers());

function shown(isTTY, secondsPerQuarter) {
  vi.useFakeTimers();
  const written = [];
  const progress = new ReadProgress('Reading a.csv', 4e6, { isTTY, write: (text) => written.push(text) });
  for (let quarter = 0; quarter < 3; quarter++) {
    vi.advanceTimersByTime(secondsPerQuarter * 1000);
    progress.advance(1e6);
  }
  progress.close();
  return written;
}

test('a short read shows nothing', () => {
  expect([shown(true, 0.1), shown(false, 3)]).toEqual([[], []]);
});

test('a long read rewrites one line on a terminal, and adds a few to a log', () => {
  expect(shown(true, 2).slice(-2)).toEqual(['\rReading a.csv: 75% of 4 MB, 2 s left\x1b[K', '\r\x1b[K']);
  expect(shown(false, 6)).toEqual(['Reading a.csv: 50% of 4 MB, 12 s left\n']);
});
