import { execFileSync } from 'node:child_process';
import { randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { BaseCluster } from '../../src/cluster/base-cluster.ts';
import { executorScript, packageFolder } from '../../src/cluster/launchers/installation.ts';
import { settingsFrom } from '../../src/cluster/settings.ts';
import { parseUrl, resolveAddress } from '../../src/cluster/wire/address.ts';
import { dial } from '../../src/cluster/wire/dial.ts';
import { PACKAGE_VERSION } from '../../src/cluster/wire/handshake.ts';
import { HANDSHAKE_MS, MAX_UNPROVEN_CONNECTIONS, WIRE_CHUNK_BYTES } from '../../src/cluster/wire/limits.ts';
import { chunksFromValue, Link } from '../../src/cluster/wire/link.ts';
import { openListener } from '../../src/cluster/wire/listener.ts';
import { listening, PATIENTLY, startExecutor, TASKS, TOKEN } from './harness.ts';

const WRONG_TOKEN = 'some-other-token-than-ours';
const folder = mkdtempSync(join(tmpdir(), 'shardfit-security-'));
afterAll(() => rmSync(folder, { recursive: true }));

const greeting = () => ({ role: 'heartbeat', id: 0 }) as const;
const closed = (socket) => new Promise((resolve) => socket.on('error', () => {}).once('close', resolve));

async function bareListener(onConnection = vi.fn()) {
  const listener = await openListener({ host: '127.0.0.1', port: 0, token: TOKEN, tls: false, onConnection });
  onTestFinished(listener.close);
  return { port: listener.port, url: `ws://127.0.0.1:${listener.port}`, onConnection };
}

describe('a cluster', async () => {
  const { cluster, driver, tasks, ids } = await listening();
  afterAll(() => cluster.stop());

  /** Joins as an executor that the test speaks for, and learns the real executor's address. */
  async function join() {
    const registration = { host: 'test', pid: 1, threads: 1, memoryBytes: 1, url: cluster.url };
    const { ws } = await dial({ url: cluster.url, token: TOKEN, greeting: () => ({ role: 'executor', registration }) });
    const [welcome] = await once(ws, 'message');
    return { ws, peerUrl: /ws:\/\/[\d.]+:\d+/.exec(welcome.toString('latin1'))?.[0] as string };
  }
  const first = await join();
  first.ws.terminate();

  describe.each([
    ['the driver', cluster.url],
    ['an executor', first.peerUrl],
  ])('at %s', (_where, url) => {
    test('refuses a wrong token', () =>
      expect(dial({ url, token: WRONG_TOKEN, greeting })).rejects.toThrow(/refused the token/));

    test('refuses a browser before the upgrade', async () => {
      const [error] = await once(new WebSocket(url, { origin: 'http://localhost' }), 'error');
      expect(error.message).toMatch(/403/);
    });

    test('runs nothing for a connection that skips the proof', async () => {
      const ws = new WebSocket(url);
      await once(ws, 'message');
      ws.send(JSON.stringify({ role: 'calls', from: { id: 0 } }));
      ws.send(chunksFromValue({ type: 'call', call: 0, module: TASKS, task: 'die' })[0]);
      expect(await closed(ws)).toBe(4401);
      expect(await tasks.call(ids()[0], 'echo', 1)).toBe(1);
    });
  });

  test.each([
    ['bytes that are no message', Buffer.from('nonsense')],
    ['a message of no known kind', chunksFromValue(null)[0]],
    ['a frame over the limit', Buffer.alloc(WIRE_CHUNK_BYTES + 1)],
  ])('closes only the connection that sends %s', async (_fault, bytes) => {
    const { ws } = await join();
    const reasons: unknown[] = [];
    onTestFinished(driver.onMembership(({ reason }) => reasons.push(reason)));
    ws.send(bytes);
    await vi.waitFor(() => expect(reasons).toEqual([expect.stringMatching(/malformed/)]), PATIENTLY);
    expect(await tasks.call(ids()[0], 'echo', 1)).toBe(1);
  });

  test('and an executor of another version refuse each other, naming both', async () => {
    const root = packageFolder();
    const manifest = JSON.parse(readFileSync(`${root}/package.json`, 'utf8'));
    for (const part of ['cluster', 'executor'])
      cpSync(`${root}/dist/src/${part}`, `${folder}/dist/src/${part}`, { recursive: true });
    symlinkSync(`${root}/node_modules`, `${folder}/node_modules`);
    writeFileSync(`${folder}/package.json`, JSON.stringify({ ...manifest, version: '99.0.0' }));
    const { code, stderr } = await startExecutor(cluster.url, { script: executorScript(folder) }).ended;
    expect([code, stderr]).toEqual([
      1,
      expect.stringContaining(`runs shardfit ${PACKAGE_VERSION}, but this process runs 99.0.0`),
    ]);
  });
});

describe('the handshake', () => {
  test('fails against a listener that does not hold the token, or that reflects our proof', async () => {
    const impostor = new WebSocketServer({ host: '127.0.0.1', port: 0 });
    onTestFinished(() => impostor.close());
    impostor.on('connection', (ws) =>
      ws.once('message', (answer: Buffer) => ws.send(answer.subarray(32))).send(randomBytes(32)),
    );
    await once(impostor, 'listening');
    const url = `ws://127.0.0.1:${(impostor.address() as AddressInfo).port}`;
    await expect(dial({ url, token: TOKEN, greeting })).rejects.toThrow(/could not prove/);
  });

  test('keeps the token off the wire, and cannot be replayed', async () => {
    const { port, onConnection } = await bareListener();
    const recorded: Buffer[] = [];
    const tap = createServer((socket) => {
      socket.on('data', (bytes) => recorded.push(bytes)).on('error', () => {});
      socket.pipe(connect(port, '127.0.0.1').on('error', () => {})).pipe(socket);
    }).listen(0, '127.0.0.1');
    onTestFinished(() => void tap.close());
    await once(tap, 'listening');
    await dial({ url: `ws://127.0.0.1:${(tap.address() as AddressInfo).port}`, token: TOKEN, greeting });
    await vi.waitUntil(() => onConnection.mock.calls.length === 1, PATIENTLY);
    expect(Buffer.concat(recorded).includes(TOKEN)).toBe(false);
    await closed(connect(port, '127.0.0.1').end(Buffer.concat(recorded)).resume());
    expect(onConnection).toHaveBeenCalledOnce();
  });

  test.runIf(process.platform === 'linux')('guards the Unix socket too, which needs no TLS', async () => {
    const onConnection = vi.fn();
    const listener = await openListener({
      host: '127.0.0.1',
      port: 0,
      token: TOKEN,
      tls: true,
      unixSocket: true,
      onConnection,
    });
    onTestFinished(listener.close);
    const options = { url: `wss://127.0.0.1:${listener.port}`, unixSocket: listener.unixSocket, greeting };
    await expect(dial({ ...options, token: WRONG_TOKEN })).rejects.toThrow(/refused the token/);
    const connections = await Promise.all([1, 2].map(() => dial({ ...options, token: TOKEN })));
    expect(connections.map(({ socket }) => socket.remotePort)).toEqual([undefined, undefined]);
    await vi.waitFor(() => expect(onConnection).toHaveBeenCalledTimes(2), PATIENTLY);
  });

  test('has a time limit', async () => {
    const { url } = await bareListener();
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const ws = new WebSocket(url);
    await once(ws, 'message');
    vi.advanceTimersByTime(HANDSHAKE_MS);
    expect(await closed(ws)).toBe(1006);
  });

  test('does not drop a dialer that has proved the token and is then busy', async () => {
    const { url, onConnection } = await bareListener();
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const lateGreeting = () => {
      vi.advanceTimersByTime(HANDSHAKE_MS).useRealTimers();
      return greeting();
    };
    await dial({ url, token: TOKEN, greeting: lateGreeting });
    await vi.waitUntil(() => onConnection.mock.calls.length === 1, PATIENTLY);
  });

  test('has a size limit', async () => {
    const ws = new WebSocket((await bareListener()).url);
    await once(ws, 'message');
    ws.send(Buffer.alloc(WIRE_CHUNK_BYTES));
    expect(await closed(ws)).toBe(1006);
  });

  test('drops the oldest of too many silent connections, and still admits a token holder', async () => {
    const { port, url, onConnection } = await bareListener();
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const ends: Promise<unknown>[] = [];
    for (let count = 0; count < MAX_UNPROVEN_CONNECTIONS; count++) {
      const socket = connect(port, '127.0.0.1').resume();
      ends.push(closed(socket).then(() => count));
      await once(socket, 'connect');
    }
    await dial({ url, token: TOKEN, greeting });
    expect(await Promise.race(ends)).toBe(0);
    vi.useRealTimers();
    await vi.waitUntil(() => onConnection.mock.calls.length === 1, PATIENTLY);
  });
});

test('a large message waits for a slow reader, and is not piled into the socket', async () => {
  const { url, onConnection } = await bareListener(vi.fn(({ ws }) => ws.pause()));
  const connection = await dial({ url, token: TOKEN, greeting });
  await vi.waitUntil(() => onConnection.mock.calls.length === 1, PATIENTLY);
  new Link(connection, { onMessage() {}, onClose() {} }).send(new Uint8Array(50 * WIRE_CHUNK_BYTES));
  expect(connection.socket.writableLength).toBeLessThan(3 * WIRE_CHUNK_BYTES);
  const [reader] = onConnection.mock.calls[0];
  const received = new Promise((onMessage) => new Link(reader, { onMessage, onClose() {} }));
  reader.ws.resume();
  expect(await received).toHaveLength(50 * WIRE_CHUNK_BYTES);
});

describe('TLS', () => {
  async function exchange({ cluster, tasks, ids }) {
    const input = { channel: randomUUID(), ids: ids(), rounds: 4, length: 1_500_000 };
    expect(cluster.url).toMatch(/^wss:/);
    expect(await tasks.callAll(ids(), 'allToAll', () => input)).toEqual([12, 12]);
    expect(await tasks.call(ids()[0], 'relay', { to: ids()[1], task: 'echo', input: 5 })).toBe(5);
  }

  test('is on beyond loopback unless it is turned off', () => {
    const tlsAt = (host, tls?) => settingsFrom({ executors: 1, host, tls }).tls;
    expect(['127.0.0.1', '::1', 'localhost'].map((host) => tlsAt(host))).toEqual([false, false, false]);
    expect(['0.0.0.0', '::', '192.0.2.1', '127.example'].map((host) => tlsAt(host))).toEqual([true, true, true, true]);
    expect(tlsAt('0.0.0.0', false)).toBe(false);
  });

  test('works from the token alone, and refuses another token', async () => {
    const secure = await listening({ executors: 2, tls: true });
    onTestFinished(() => secure.cluster.stop());
    await exchange(secure);
    const { code, stderr } = await startExecutor(secure.cluster.url, { token: WRONG_TOKEN }).ended;
    expect([code, stderr]).toEqual([1, expect.stringMatching(/different token/)]);
    expect(stderr).not.toContain(WRONG_TOKEN);
  });

  test("works with the driver's own certificate, for executors that trust it", async () => {
    const [cert, key] = [join(folder, 'cert.pem'), join(folder, 'key.pem')];
    const request =
      'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=driver -addext subjectAltName=IP:127.0.0.1';
    execFileSync('openssl', [...request.split(' '), '-out', cert, '-keyout', key], { stdio: 'ignore' });
    const tls = { cert: readFileSync(cert), key: readFileSync(key) };
    const secure = await listening({ executors: 2, tls }, [`--ca=${cert}`]);
    onTestFinished(() => secure.cluster.stop());
    await exchange(secure);
    await expect(dial({ url: secure.cluster.url, token: TOKEN, greeting })).rejects.toThrow(/not trusted/);
  });
});

test('a short token, or a token in a URL, is refused without being quoted', async () => {
  const error = await BaseCluster.listen({ token: 'hunter2' }).catch((thrown) => thrown);
  expect(error.message).toMatch(/at least 16 characters/);
  expect(error.message).not.toContain('hunter2');
  expect(() => parseUrl('ws://127.0.0.1:1/?token=hunter2')).toThrow(/^(?!.*hunter2).*ws:\/\/HOST:PORT/);
});

test('an address can be chosen by its subnet', () => {
  expect(resolveAddress('127.0.0.0/24')).toBe('127.0.0.1');
  expect(() => resolveAddress('203.0.113.0/30')).toThrow(/no address in 203.0.113.0\/30.*127\.0\.0\.1/);
});
