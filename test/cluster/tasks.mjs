// Plain tasks for the tests of the cluster layer. Executors import this file by its URL.
import { createHash, pbkdf2 } from 'node:crypto';
import { once } from 'node:events';
import { Socket } from 'node:net';

export const echo = (input) => input;
export const describe = (_input, { self }) => ({ ...self, argv: process.argv, token: process.env.SHARDFIT_TOKEN });
export const unclonable = () => () => {};
export const die = () => process.kill(process.pid, 'SIGKILL');

export function explode({ partition }) {
  throw Object.assign(new TypeError('no such colour'), { partition });
}

export function throwValue(value) {
  throw value;
}

export function crashLater() {
  setImmediate(function strayCallback() {
    throw new Error('thrown from a timer');
  });
  return new Promise(() => {});
}

export function block(ms, { progress }) {
  progress('blocking');
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
  return 'done';
}

export function spin(_input, { progress }) {
  progress('spinning');
  for (;;);
}

/** Hours of work on Node's thread pool, which nothing can interrupt. The main thread stays free. */
export function grind(_input, { progress }) {
  return new Promise((resolve) => {
    pbkdf2('', '', 2 ** 31 - 1, 4096, 'sha512', resolve);
    progress('grinding');
  });
}

export async function queryForEver(_input, context) {
  const { withDatabase } = await import('../../dist/shards/duckdb/database.js');
  await withDatabase(context, (database) => {
    const running = database.run('SELECT sum(hash(range)) FROM range(1000000000000000)');
    context.progress('querying');
    return running;
  });
}

export async function untilAborted({ fail }, { signal, progress }) {
  if (fail) throw new Error('the first cause');
  progress('waiting');
  if (!signal.aborted) await once(signal, 'abort');
  progress('aborted');
  signal.throwIfAborted();
}

export const relay = ({ to, task, input }, { peers }) => peers(import.meta.url).call(to, task, input);

export async function send({ channel, to, messages }, context) {
  const open = context.channel(channel);
  for (const parts of messages) await open.send(to, parts);
  return open.bytesSent;
}

/** `shapes` has the target sizes for each message, or null for a plain receive. */
export async function receive({ channel, from, shapes }, context) {
  const open = context.channel(channel);
  const pending = shapes.map(async (sizes) => {
    if (!sizes) return open.receive(from);
    const targets = sizes.map((size) => new Uint8Array(size));
    const length = await open.receiveInto(from, targets);
    return Buffer.concat(targets).subarray(0, length);
  });
  context.progress('receiving');
  return (await Promise.all(pending)).map((bytes) => createHash('sha1').update(bytes).digest('hex'));
}

/** Every round, each executor sends a vector to all the others. Returns the sum of all that it saw. */
export async function allToAll({ channel, ids, rounds, length }, context) {
  const open = context.channel(channel);
  const others = ids.filter((id) => id !== context.self.id);
  const own = new Float32Array(length);
  const theirs = others.map(() => new Float32Array(length));
  let sum = 0;
  for (let round = 0; round < rounds; round++) {
    own.fill(round);
    await Promise.all(others.flatMap((id, at) => [open.receiveInto(id, [theirs[at]]), open.send(id, [own])]));
    for (const vector of theirs) sum += vector[0] + vector[length - 1];
    if (round === 0) context.progress('exchanging');
  }
  return sum;
}

/** Resets one of the connections that this executor dialled. The first is the one to the driver. */
export function dropConnection(choice) {
  const sockets = process._getActiveHandles().filter((handle) => handle instanceof Socket && !handle._isStdio);
  const socket = sockets.filter(({ connecting }) => !connecting).at(choice % sockets.length);
  if (socket.remotePort) socket.resetAndDestroy();
  else socket.destroy();
}
