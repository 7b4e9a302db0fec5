import { connect, isIP, type OnReadOpts, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect as connectTls, type TLSSocket } from 'node:tls';
import type { Greeting } from '../protocol.ts';
import { parseUrl } from './address.ts';
import { HandshakeRefusal, newNonce, sign, verify, versionMismatch, WRONG_TOKEN_CODE } from './handshake.ts';
import { HANDSHAKE_MS, KEEPALIVE_MS } from './limits.ts';
import { dialerTls } from './tls.ts';
import { type Connection, WebSocket, WS_OPTIONS } from './ws.ts';

export interface Credentials {
  readonly token: string;
  /** The certificate authority that signed the listener's certificate, if it has one, as PEM text. */
  readonly ca?: string;
}

/** Takes over all reading once the handshake is done. */
export interface Reader {
  /** The buffer for the socket's next read. */
  nextBuffer(): Uint8Array;
  /** If this throws, the connection is closed. */
  push(bytes: Uint8Array): void;
}

export interface DialOptions extends Credentials {
  readonly url: string;
  /** The listener's Unix socket, to use in place of the URL's address. */
  readonly unixSocket?: string;
  /** `localAddress` is this end's address on the connection. */
  greeting(localAddress: string): Greeting | Promise<Greeting>;
  readonly reader?: Reader;
  /** How long to retry while nothing listens at the URL. */
  readonly retryMs?: number;
  /** There is no timeout by default, since the listener's thread may be busy. */
  readonly handshakeMs?: number;
}

const MAX_DROPPED_HANDSHAKES = 5;

class DroppedHandshake extends Error {}

function openSocket({ url, unixSocket, token, ca }: DialOptions, onread: OnReadOpts | undefined): Socket {
  if (unixSocket) return connect({ path: unixSocket, onread });
  const { host, port, secure } = parseUrl(url);
  const target = { host, port, onread };
  const socket = secure
    ? connectTls({ ...target, ...dialerTls(token, ca), servername: isIP(host) ? undefined : host })
    : connect(target);
  // The kernel completes a connection even for a busy process, so connecting can have a timeout. The check waits one
  // turn of the event loop, in case this process was the busy one.
  const giveUp = (): unknown => socket.connecting && socket.destroy(new Error(`no answer in ${HANDSHAKE_MS / 1000} s`));
  setTimeout(() => setImmediate(giveUp), HANDSHAKE_MS).unref();
  return socket.once('connect', () => socket.setNoDelay(true).setKeepAlive(true, KEEPALIVE_MS));
}

function explain(error: NodeJS.ErrnoException, socket: Socket, url: string, connected: boolean): Error {
  if ((socket as TLSSocket).authorizationError) {
    return new HandshakeRefusal(
      `The certificate of ${url} is not trusted (${error.message}). Give the executor its CA.`,
    );
  }
  if (error.code === 'EPROTO' || error.code?.startsWith('ERR_SSL')) {
    return new HandshakeRefusal(`The TLS handshake with ${url} failed: it has a different token, or does not use TLS.`);
  }
  if (!connected) return new Error(`Cannot reach ${url}: ${error.message || error.code}`);
  return new DroppedHandshake(`${url} did not complete the handshake (${error.message}). Compare it with cluster.url.`);
}

function dialOnce(options: DialOptions): Promise<Connection> {
  const { url, token, reader, handshakeMs } = options;
  let connected = false;
  let proven = false;
  const socket: Socket = openSocket(
    options,
    reader && {
      buffer: () => reader.nextBuffer(),
      callback(length: number, buffer: Uint8Array): boolean {
        try {
          if (proven) reader.push(buffer.subarray(0, length));
          else socket.push(Buffer.from(buffer.subarray(0, length)));
        } catch {
          socket.destroy();
        }
        return true;
      },
    },
  );
  socket.once('connect', () => {
    connected = true;
  });
  const ws = new WebSocket(url, {
    ...WS_OPTIONS,
    createConnection: () => socket,
    // Masks protect proxies from scripts in browsers. A mask of zeros is valid, and ws then skips a pass over the data.
    generateMask: (mask) => mask.fill(0),
  });

  let deadline: NodeJS.Timeout | undefined;
  return new Promise<Connection>((resolve, reject) => {
    const fail = (error: unknown): void => {
      reject(error);
      socket.destroy();
    };
    if (handshakeMs) deadline = setTimeout(() => fail(new Error(`${url} did not answer in time.`)), handshakeMs);
    ws.on('error', (error) => fail(explain(error, socket, url, connected)));
    ws.once('close', (code) => {
      if (code === WRONG_TOKEN_CODE)
        reject(new HandshakeRefusal(`${url} refused the token. Use the one that the driver has.`));
      else reject(new DroppedHandshake(`${url} closed the connection during the handshake.`));
    });
    ws.once('message', (challenge: Buffer) => {
      const nonce = newNonce();
      ws.send(Buffer.concat([nonce, sign(token, 'dialer', challenge, nonce)]));
      ws.once('message', async (signed: Buffer) => {
        const version = verify(token, 'listener', challenge, nonce, signed);
        if (version === undefined) return fail(new HandshakeRefusal(`${url} could not prove that it holds the token.`));
        const mismatch = versionMismatch(url, version);
        if (mismatch) return fail(new HandshakeRefusal(mismatch));
        proven = true;
        try {
          ws.send(Buffer.from(JSON.stringify(await options.greeting(socket.localAddress ?? ''))));
          resolve({ ws, socket });
        } catch (error) {
          fail(new HandshakeRefusal((error as Error).message, { cause: error }));
        }
      });
    });
  }).finally(() => clearTimeout(deadline));
}

/** Opens a WebSocket and authenticates both ends by the token. The listener then sends nothing until the greeting. */
export async function dial(options: DialOptions): Promise<Connection> {
  const giveUpAt = performance.now() + (options.retryMs ?? 0);
  for (let dropped = 0; ; ) {
    try {
      return await dialOnce(options);
    } catch (error) {
      // A listener drops a handshake when it has too many, or when this process was too busy to answer in time.
      const again =
        error instanceof DroppedHandshake ? ++dropped < MAX_DROPPED_HANDSHAKES : performance.now() < giveUpAt;
      if (error instanceof HandshakeRefusal || !again) throw error;
      await sleep(50 + Math.random() * 200);
    }
  }
}
