import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { afterAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { BaseCluster } from '../../src/cluster/base-cluster.ts';
import { CutArbiter } from '../../src/cluster/cuts.ts';
import { ExecutorError, ExecutorLostError } from '../../src/cluster/errors.ts';
import { FailureBudget } from '../../src/cluster/failure-budget.ts';
import { handles, isRunning, listening, PATIENTLY, startExecutor, TOKEN } from './harness.ts';

describe('a local cluster', async () => {
  const options = { executors: 2, heartbeatTimeoutSeconds: 2, maxFailures: 100 };
  const { cluster, driver, tasks, ids } = await handles(await BaseCluster.local(options));
  const settled = () => driver.recovering(async () => cluster.executors);
  afterAll(() => cluster.stop());

  test('rejects the calls of a killed executor, and gives its rank to a new one', async () => {
    const [victim, other] = await settled();
    const events: string[] = [];
    onTestFinished(driver.onMembership(({ kind }) => events.push(kind)));
    await expect(tasks.call(victim.id, 'die', null)).rejects.toMatchObject({
      name: 'ExecutorLostError',
      executor: victim,
    });
    await expect(tasks.call(victim.id, 'echo', 1)).rejects.toBeInstanceOf(ExecutorLostError);
    const [replacement, same] = await settled();
    expect([replacement.id > other.id, same, events]).toEqual([true, other, ['lost', 'joined']]);
  });

  test('reports a loss that a peer saw inside a task as a loss', async () => {
    const [survivor, victim] = await settled();
    const receiving = tasks.call(survivor.id, 'receive', { channel: randomUUID(), from: victim.id, shapes: [[8]] });
    const calling = tasks.call(survivor.id, 'relay', { to: victim.id, task: 'die' });
    for (const { reason } of (await Promise.allSettled([receiving, calling])) as PromiseRejectedResult[]) {
      expect(reason).toBeInstanceOf(ExecutorLostError);
      expect(reason.executor).toEqual(victim);
    }
    expect(driver.isAlive(survivor.id)).toBe(true);
  });

  test('gives the stack of an exception that nothing caught', async () => {
    const [victim] = await settled();
    await expect(tasks.call(victim.id, 'crashLater', null)).rejects.toThrow(/thrown from a timer.*strayCallback/s);
  });

  test.each(['SIGKILL', 'SIGSTOP'])('recovers an exchange from %s, and leaves no process behind', async (signal) => {
    const [, victim] = await settled();
    let attempts = 0;
    const sums = await driver.recovering(() => {
      const input = { channel: randomUUID(), ids: ids(), rounds: attempts++ === 0 ? 1e9 : 4, length: 1_000_000 };
      const onProgress = () => isRunning(victim.pid) && process.kill(victim.pid, signal);
      return tasks.callAll(ids(), 'allToAll', () => input, { onProgress });
    });
    expect([sums, attempts]).toEqual([[12, 12], 2]);
    await vi.waitUntil(() => !isRunning(victim.pid), PATIENTLY);
  });

  test('evicts one end of a connection that broke between two peers, and recovers', async () => {
    const [first] = await settled();
    const reasons: unknown[] = [];
    onTestFinished(driver.onMembership(({ reason }) => reason && reasons.push(reason)));
    let dropping: Promise<unknown> | undefined;
    const sums = await driver.recovering(() => {
      const input = { channel: randomUUID(), ids: ids(), rounds: dropping ? 4 : 1e9, length: 1000 };
      const onProgress = () => {
        dropping ??= tasks.call(first.id, 'dropConnection', -1);
      };
      return tasks.callAll(ids(), 'allToAll', () => input, { onProgress });
    });
    expect([sums, reasons]).toEqual([[12, 12], [expect.stringMatching(/cut off from executor/)]]);
  });

  test('does not take a blocked thread for a loss, on an executor or on the driver', async () => {
    const before = await settled();
    const blocking = tasks.call(before[0].id, 'block', 5200, {
      onProgress: () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2600),
    });
    expect(await blocking).toBe('done');
    expect(cluster.executors).toEqual(before);
  });

  test("does not retry an error in the user's code", async () => {
    const attempt = vi.fn(() => tasks.call(ids()[0], 'explode', {}));
    await expect(driver.recovering(attempt)).rejects.toBeInstanceOf(ExecutorError);
    expect(attempt).toHaveBeenCalledOnce();
  });

  test('lets an executor hand over on SIGTERM, and then replaces it', async () => {
    const [leaver] = await settled();
    const seen: unknown[] = [];
    const handOver = async (id) => void seen.push(ids().includes(id), await tasks.call(id, 'echo', 'still here'));
    onTestFinished(driver.onLeaving(handOver));
    onTestFinished(driver.onMembership(({ kind, executor }) => executor.id === leaver.id && seen.push(kind)));
    process.kill(leaver.pid, 'SIGTERM');
    await vi.waitUntil(() => !isRunning(leaver.pid), PATIENTLY);
    expect(seen).toEqual([false, 'still here', 'left']);
    expect(await settled()).toHaveLength(2);
  });

  test('rejects work in progress and later work when it is stopped', async () => {
    const executors = await settled();
    const blocked = expect(tasks.call(executors[0].id, 'block', 1e6)).rejects.toThrow(/has been stopped/);
    await cluster.stop();
    await blocked;
    await expect(settled()).rejects.toThrow(/has been stopped/);
    expect(executors.filter(({ pid }) => isRunning(pid))).toEqual([]);
  });
});

test('a short heartbeat timeout leaves a new executor the time to start its watchdog', async () => {
  const script = fileURLToPath(new URL('slow-watchdog.mjs', import.meta.url));
  const onListening = (url) => void startExecutor(url, { script });
  const { cluster, tasks, ids } = await handles(
    await BaseCluster.listen({ token: TOKEN, heartbeatTimeoutSeconds: 0.2, onListening }),
  );
  onTestFinished(() => cluster.stop());
  expect(await tasks.call(ids()[0], 'block', 1500)).toBe('done');
});

describe('the failure budget', () => {
  test.each([
    [0, /Recovery is off/],
    [2, /more than 2 failures in 600 s/],
  ])('of %i is charged once for each loss, also by nested calls', async (maxFailures, message) => {
    const { cluster, driver, tasks, ids } = await handles(await BaseCluster.local({ executors: 1, maxFailures }));
    onTestFinished(() => cluster.stop());
    const attempt = vi.fn(() => tasks.call(ids()[0], 'die', null));
    await expect(driver.recovering(() => driver.recovering(attempt))).rejects.toThrow(message);
    expect(attempt).toHaveBeenCalledTimes(maxFailures + 1);
  });

  test('forgets old failures, and counts simultaneous losses as one', () => {
    const budget = new FailureBudget(1, 10);
    const lose = (seconds, ...ids) => {
      for (const id of ids) budget.recordLoss(id);
      return ids.map((id) => budget.allows(id, seconds * 1000));
    };
    expect([lose(0, 1, 2), lose(9, 3), lose(11, 4)]).toEqual([[true, true], [false], [true]]);
  });
});

describe('a cut between peers', () => {
  test.each([
    [
      'evicts one of the two',
      [
        [0, 1],
        [1, 0],
      ],
      [1],
    ],
    [
      'evicts the one that reaches nobody',
      [
        [0, 1],
        [0, 2],
        [0, 3],
      ],
      [0],
    ],
    [
      'evicts nobody when one end is dead',
      [
        [0, 9],
        [9, 1],
      ],
      [],
    ],
  ])('%s', (_name, reports, expected) => {
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    const evicted: number[] = [];
    const arbiter = new CutArbiter(
      (id) => id !== 9 && !evicted.includes(id),
      (id) => evicted.push(id),
    );
    for (const [reporter, peer] of reports) arbiter.report(reporter, peer);
    vi.runAllTimers();
    expect(evicted).toEqual(expected);
  });
});

test.runIf(process.platform === 'linux')('a local spare takes a lost rank, and is itself replaced once', async () => {
  const children = () => readFileSync(`/proc/self/task/${process.pid}/children`, 'utf8').split(' ').map(Number);
  const earlier = children();
  const started = () => children().filter((pid) => !earlier.includes(pid));
  const { cluster, driver } = await handles(await BaseCluster.local({ executors: 1, spares: 1 }));
  onTestFinished(() => cluster.stop());
  const spare = () => started().find((pid) => pid !== cluster.executors[0].pid);

  await vi.waitUntil(() => driver.isAlive(1), PATIENTLY);
  const first = spare();
  process.kill(cluster.executors[0].pid, 'SIGKILL');
  await vi.waitUntil(() => driver.isAlive(2), PATIENTLY);
  expect(cluster.executors.map(({ pid }) => pid)).toEqual([first]);

  process.kill(spare(), 'SIGKILL');
  await vi.waitUntil(() => driver.isAlive(3), PATIENTLY);
  expect([cluster.executors.map(({ pid }) => pid), started().length]).toEqual([[first], 2]);
});

test('a listening cluster grows to its maximum, keeps spares, and waits at its minimum', async () => {
  const { cluster, driver, started, ids } = await listening({ maxExecutors: 2 });
  onTestFinished(() => cluster.stop());
  const pids = () => cluster.executors.map(({ pid }) => pid);
  const second = startExecutor(cluster.url);
  await vi.waitUntil(() => ids().length === 2, PATIENTLY);
  const spare = startExecutor(cluster.url);
  await vi.waitUntil(() => driver.isAlive(2), PATIENTLY);
  expect(pids()).toEqual([started[0].child.pid, second.child.pid]);

  started[0].child.kill('SIGTERM');
  expect((await started[0].ended).code).toBe(0);
  expect(pids()).toEqual([spare.child.pid, second.child.pid]);

  for (const { child } of [second, spare]) child.kill('SIGKILL');
  await vi.waitUntil(() => pids().length === 0, PATIENTLY);
  await expect(driver.tasks('any').call(ids()[0], 'any', null as never)).rejects.toBeInstanceOf(ExecutorLostError);
  const waiting = driver.recovering(async () => pids());
  const last = startExecutor(cluster.url);
  expect(await waiting).toEqual([last.child.pid]);
  await cluster.stop();
  expect((await last.ended).code).toBe(0);
});
