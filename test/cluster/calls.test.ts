import { createHash, randomBytes, randomUUID } from 'node:crypto';
import fc from 'fast-check';
import { afterAll, describe, expect, test } from 'vitest';
import { BaseCluster, driverOf } from '../../src/cluster/base-cluster.ts';
import { ExecutorError } from '../../src/cluster/errors.ts';
import { processLimits } from '../../src/cluster/limits.ts';
import { handles } from './harness.ts';

const { cluster, driver, tasks, ids } = await handles(await BaseCluster.local({ executors: 3, memory: '1.5GB' }));
const [a, b, c] = ids();
afterAll(() => cluster.stop());

const sha1 = (parts) => createHash('sha1').update(Buffer.concat(parts)).digest('hex');

describe('a local cluster', () => {
  test('has one process for each executor, on loopback, with its share of the host', async () => {
    expect(cluster.url).toMatch(/^ws:\/\/127\.0\.0\.1:\d+$/);
    expect(new Set([process.pid, ...cluster.executors.map(({ pid }) => pid)]).size).toBe(4);
    expect(await tasks.call(a, 'describe', null)).toMatchObject({
      ...cluster.executors[0],
      threads: Math.max(1, Math.floor(processLimits().cores / 3)),
      memoryBytes: 1.5 * 2 ** 30,
      token: undefined,
    });
  });

  test.each([
    [{ executors: 0 }, /executors/],
    [{ executor: 2 }, /executors/],
    [{ memory: 'plenty' }, /such as '4GB', not "plenty"/],
    [{ executors: 2, minExecutors: 3 }, /minExecutors \(3\)/],
  ])('refuses %o', (options, message) => expect(BaseCluster.local(options as never)).rejects.toThrow(message));

  test('that was not awaited is named as the mistake', () =>
    expect(driverOf(Promise.resolve(cluster) as never)).rejects.toThrow(/await it/));
});

describe('a call', () => {
  test('keeps maps, big integers and typed arrays, each array in a buffer of its own', async () => {
    const input = { map: new Map([[1n, 'x']]), bytes: Uint8Array.of(1, 2, 3), floats: Float64Array.of(0.5, -0) };
    const output = await tasks.call(a, 'echo', input);
    expect(output).toEqual(input);
    expect([output.bytes.buffer.byteLength, output.floats.buffer.byteLength]).toEqual([3, 16]);
  });

  test('carries a payload of many chunks, and counts it', async () => {
    const bytes = randomBytes(20_000_000);
    const before = driver.traffic;
    expect(bytes.equals(await tasks.call(a, 'echo', bytes))).toBe(true);
    expect((driver.traffic.sent - before.sent) / bytes.length).toBeCloseTo(1, 3);
    expect((driver.traffic.received - before.received) / bytes.length).toBeCloseTo(1, 3);
  });

  test('that throws rejects with the executor, the partition and the original stack', async () => {
    const error = await tasks.call(b, 'explode', { partition: 7 }).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(ExecutorError);
    expect(error).toMatchObject({ executor: cluster.executors[1], partition: 7, cause: { name: 'TypeError' } });
    expect(error.message).toMatch(new RegExp(`no such colour.*executor ${b} .*partition 7`, 's'));
    expect(error.stack).toMatch(/explode .*tasks\.mjs:\d+/);
  });

  test.each([
    ['text', /^text/],
    [null, /^null/],
    [{ status: 3 }, /status: 3/],
  ])('that throws %o says so', (value, message) => expect(tasks.call(a, 'throwValue', value)).rejects.toThrow(message));

  test('rejects for what cannot be cloned or found, and the executor goes on', async () => {
    await expect(tasks.call(a, 'echo', () => {})).rejects.toThrow(/could not be cloned/);
    await expect(tasks.call(a, 'unclonable', null)).rejects.toThrow(/could not be cloned/);
    await expect(tasks.call(a, 'missing', null)).rejects.toThrow(/no task "missing"/);
    await expect(driver.tasks('constructor').call(a, 'x', null as never)).rejects.toThrow(/no task module/);
    expect(await tasks.call(a, 'echo', 1)).toBe(1);
  });

  test('on several executors rejects with the first cause, once the others have ended', async () => {
    const reports: unknown[] = [];
    const onProgress = (report) => reports.push(report);
    const all = tasks.callAll(ids(), 'untilAborted', (rank) => ({ fail: rank === 1 }), { onProgress });
    await expect(all).rejects.toThrow('the first cause');
    expect(reports.filter((report) => report === 'aborted')).toHaveLength(2);
  });

  test('rejects with what its progress listener threw', async () => {
    const onProgress = () => {
      throw new Error('from the listener');
    };
    await expect(tasks.call(a, 'untilAborted', {}, { onProgress })).rejects.toThrow('from the listener');
  });

  test('from a peer bypasses the driver, and its error names the executor that threw', async () => {
    expect(await tasks.call(a, 'relay', { to: c, task: 'describe' })).toMatchObject({ id: c });
    expect(await tasks.call(a, 'relay', { to: a, task: 'echo', input: 5 })).toBe(5);
    const failing = tasks.call(a, 'relay', { to: c, task: 'explode', input: { partition: 2 } });
    await expect(failing).rejects.toMatchObject({ executor: { id: c }, partition: 2 });
  });
});

describe('a channel', () => {
  test('delivers any parts into any targets, in order, whoever comes first', async () => {
    const size = fc.oneof(fc.nat(200), fc.nat(300_000), fc.constantFrom(0, 65_536, 5_000_000));
    const message = fc.record({ parts: fc.array(size, { maxLength: 3 }), cut: fc.option(fc.nat(100), { freq: 3 }) });
    const order = fc.constantFrom('sender first', 'receiver first', 'together');
    const property = fc.asyncProperty(fc.array(message, { maxLength: 4 }), order, async (specs, first) => {
      const channel = randomUUID();
      const messages = specs.map(({ parts }) => parts.map((length) => randomBytes(length)));
      const lengths = specs.map(({ parts }) => parts.reduce((sum, length) => sum + length, 0));
      const shapes = specs.map(({ cut }, at) =>
        cut === null ? null : [Math.floor((lengths[at] * cut) / 100), 0, lengths[at]],
      );
      const send = () => tasks.call(a, 'send', { channel, to: b, messages });
      let sent = first === 'receiver first' ? undefined : send();
      if (first === 'sender first') await sent;
      const onProgress = () => {
        sent ??= send();
      };
      expect(await tasks.call(b, 'receive', { channel, from: a, shapes }, { onProgress })).toEqual(messages.map(sha1));
      expect(await sent).toBe(lengths.reduce((sum, length) => sum + length, 0));
    });
    await fc.assert(property, { seed: 1, numRuns: 40 });
  });

  test('lets everyone send more than the sockets hold at once', async () => {
    const input = { channel: randomUUID(), ids: ids(), rounds: 4, length: 3_000_000 };
    expect(await tasks.callAll(ids(), 'allToAll', () => input)).toEqual([24, 24, 24]);
  });

  test('refuses a message that is larger than its targets', async () => {
    const channel = randomUUID();
    await tasks.call(a, 'send', { channel, to: b, messages: [[new Uint8Array(9)]] });
    await expect(tasks.call(b, 'receive', { channel, from: a, shapes: [[8]] })).rejects.toThrow(/9 bytes .* 8 bytes/);
  });

  test('stops waiting when its task is aborted', async () => {
    const controller = new AbortController();
    const options = { signal: controller.signal, onProgress: () => controller.abort(new Error('enough')) };
    const waiting = tasks.call(b, 'receive', { channel: randomUUID(), from: a, shapes: [null, [4]] }, options);
    await expect(waiting).rejects.toThrow('enough');
  });
});
