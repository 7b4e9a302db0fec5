// Three ways for two executors to swap a vector. Each task returns the microseconds that one swap takes.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { WebSocket, WebSocketServer } from 'ws';

async function time(rounds, swap) {
  for (let round = 0; round < rounds / 4; round++) await swap();
  const start = performance.now();
  for (let round = 0; round < rounds; round++) await swap();
  return ((performance.now() - start) * 1000) / rounds;
}

async function swapPorts(context, { name, peer }, server) {
  await once(server, 'listening');
  const channel = context.channel(name);
  await channel.send(peer, [Uint16Array.of(server.address().port)]);
  const port = new Uint16Array(1);
  await channel.receiveInto(peer, [port]);
  return port[0];
}

/** Lets a swap wait for a message that may have arrived already. */
function arrivals() {
  let early = 0;
  let wake;
  return {
    signal() {
      if (wake) wake();
      else early++;
      wake = undefined;
    },
    next() {
      if (early > 0) return early--;
      return new Promise((resolve) => {
        wake = resolve;
      });
    },
  };
}

export function channel({ name, peer, bytes, rounds }, context) {
  const open = context.channel(name);
  const [own, theirs] = [new Uint8Array(bytes).fill(1), new Uint8Array(bytes)];
  return time(rounds, async () => {
    const received = open.receiveInto(peer, [theirs]);
    await open.send(peer, [own]);
    await received;
  });
}

/** The floor: no framing, no matching, and reads straight into the target. */
export async function tcp(input, context) {
  const { bytes, rounds } = input;
  const [own, theirs] = [new Uint8Array(bytes).fill(1), new Uint8Array(bytes)];
  const server = createServer({ noDelay: true }).listen(0, '127.0.0.1');
  const accepted = once(server, 'connection');
  const messages = arrivals();
  let filled = 0;
  const onread = {
    buffer: () => theirs.subarray(filled),
    callback(length) {
      filled = (filled + length) % bytes;
      if (filled === 0) messages.signal();
    },
  };
  connect({ host: '127.0.0.1', port: await swapPorts(context, input, server), onread });
  const [outgoing] = await accepted;
  const microseconds = await time(rounds, async () => {
    await new Promise((resolve) => outgoing.write(own, resolve));
    await messages.next();
  });
  outgoing.end();
  server.close();
  return microseconds;
}

/** The ws library alone, at its best: no compression and no mask. */
export async function ws(input, context) {
  const { bytes, rounds } = input;
  const [own, theirs] = [new Uint8Array(bytes).fill(1), new Uint8Array(bytes)];
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0, perMessageDeflate: false });
  const accepted = once(server, 'connection');
  const messages = arrivals();
  new WebSocket(`ws://127.0.0.1:${await swapPorts(context, input, server)}`).on('message', (message) => {
    theirs.set(message);
    messages.signal();
  });
  const [outgoing] = await accepted;
  const microseconds = await time(rounds, async () => {
    await new Promise((resolve) => outgoing.send(own, resolve));
    await messages.next();
  });
  outgoing.close();
  server.close();
  return microseconds;
}
