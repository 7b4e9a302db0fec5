import { describe, expect, onTestFinished, test } from 'vitest';
import { Team } from '../../src/training/aggregation/team.ts';
import { SHARES_MEMORY, sharedFilesOf } from './hosts.ts';

test('each remote rank has one proxy in every neighbourhood, and the members share that work', () => {
  const neighbourhoods = [[0, 2], [1, 3, 4], [5]];
  const teams = [0, 1, 2, 3, 4, 5].map((rank) => new Team(rank, neighbourhoods));
  expect(teams.map(({ represented }) => represented.toSorted())).toEqual([
    [1, 4],
    [0],
    [3, 5],
    [2],
    [5],
    [0, 1, 2, 3, 4],
  ]);
  for (const { rank, proxies } of teams) {
    expect(proxies.toSorted()).toEqual(
      teams.filter((team) => team.represented.includes(rank)).map((team) => team.rank),
    );
  }
});

describe.runIf(SHARES_MEMORY)('a shared file', () => {
  async function openTwice() {
    const { SharedFile } = await import('../../src/training/aggregation/shared/file.ts');
    const first = SharedFile.create(2);
    const second = SharedFile.open(first.address);
    onTestFinished(() => [first, second].forEach((file) => void file.close()));
    return { SharedFile, first, second };
  }

  test('shows the same memory to all, as its regions grow', async () => {
    const { first, second } = await openTwice();
    const early = new Float32Array(second.region(1, 8));
    new Float32Array(first.region(1, 4e6)).fill(7);
    expect([early[0], new Float32Array(second.region(1, 4e6))[999_999]]).toEqual([7, 7]);
    expect(new Float32Array(second.region(0, 4))[0]).toBe(0);
    expect(() => first.region(0, 2 ** 32 + 4)).toThrow('one may have 4 GiB');
  });

  test("is not confused with another machine's of the same pid and descriptor", async () => {
    const { SharedFile, first } = await openTwice();
    const held = sharedFilesOf(process.pid);
    for (const difference of [{ token: '0'.repeat(32) }, { name: 'shardfit-other' }, { descriptor: 99_999 }]) {
      expect(SharedFile.open({ ...first.address, ...difference })).toBeUndefined();
    }
    expect(sharedFilesOf(process.pid)).toEqual(held);
  });

  test('leaves nothing behind, and its views stay safe to read', async () => {
    const { first, second } = await openTwice();
    const [kept, dropped] = [0, 1].map((region) => new Float32Array(first.region(region, 8), 0, 2).fill(3));
    first.close([kept]);
    second.close();
    expect([...kept, ...dropped]).toEqual([3, 3, 0, 0]);
    expect(sharedFilesOf(process.pid)).toEqual([]);
  });

  test('holds a barrier, whose wait ends with the last arrival, an abort or its closing', async () => {
    const { Barrier } = await import('../../src/training/aggregation/shared/barrier.ts');
    const { first, second } = await openTwice();
    const [early, late] = [first, second].map((file) => new Barrier(file.region(0, 8), 2));
    const controller = new AbortController();
    const waiting = early.wait(controller.signal);
    expect(waiting).toBeInstanceOf(Promise);
    expect(late.wait(controller.signal)).toBeUndefined();
    await waiting;
    setImmediate(() => controller.abort(new Error('a peer is gone')));
    await expect(early.wait(controller.signal)).rejects.toThrow('a peer is gone');

    const abandoned = new Barrier(first.region(1, 8), 2);
    setImmediate(() => abandoned.close());
    await expect(abandoned.wait(new AbortController().signal)).rejects.toThrow('released');
  });
});
