import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer as createHttpServer, type IncomingMessage, type Server as WebServer } from 'node:http';
import { type AddressInfo, createServer, type ListenOptions, type Server, type Socket } from 'node:net';
import type { Greeting } from '../protocol.ts';
import { newNonce, sign, splitAnswer, verify, versionMismatch, WRONG_TOKEN_CODE } from './handshake.ts';
import { HANDSHAKE_MS, KEEPALIVE_MS, MAX_HANDSHAKE_BYTES, MAX_UNPROVEN_CONNECTIONS } from './limits.ts';
import { type Certificate, listenerTls } from './tls.ts';
import { type Connection, WebSocketServer, WS_OPTIONS } from './ws.ts';

export interface ListenerOptions {
  readonly host: string;
  readonly port: number;
  readonly token: string;
  readonly tls: boolean | Certificate;
  /** Also listens on a Unix socket, which carries bytes within one host at twice the speed of TCP. */
  readonly unixSocket?: boolean;
  /** Must attach its listeners before it returns. If it throws, the connection is closed. */
  onConnection(connection: Connection, greeting: Greeting): void;
  onRefusal?(reason: string): void;
}

export interface Listener {
  readonly port: number;
  /** The name of the Unix socket. It is abstract, so no file is left behind, and only Linux has such names. */
  readonly unixSocket?: string;
  close(): void;
}

function challenge({ ws, socket }: Connection, options: ListenerOptions, onProven: () => void): void {
  const { token, onRefusal } = options;
  const dialer = `An executor at ${socket.remoteAddress}`;
  const limitBytes = (): void => {
    if (socket.bytesRead > MAX_HANDSHAKE_BYTES) socket.destroy();
  };
  socket.on('data', limitBytes);
  ws.on('error', () => ws.terminate());

  const ownNonce = newNonce();
  ws.send(ownNonce);
  ws.once('message', (answer: Buffer) => {
    const { nonce, signed } = splitAnswer(answer);
    const version = verify(token, 'dialer', ownNonce, nonce, signed);
    if (version === undefined) {
      onRefusal?.(`${dialer} has a different token.`);
      return ws.close(WRONG_TOKEN_CODE);
    }
    ws.send(sign(token, 'listener', ownNonce, nonce));
    const mismatch = versionMismatch(dialer, version);
    if (mismatch) {
      onRefusal?.(mismatch);
      return ws.close();
    }
    // The size and time limits end here: a dialer that has read our proof relies on the connection, however slow it
    // was.
    socket.off('data', limitBytes);
    onProven();
    ws.once('message', (greeting: Buffer) => {
      try {
        options.onConnection({ ws, socket }, JSON.parse(greeting.toString()));
      } catch {
        ws.terminate();
      }
    });
  });
}

/** A key for a connection. A TLS socket and its TCP socket are different objects with the same endpoints. */
function endpointsOf(socket: Socket): string | Socket {
  return socket.remoteAddress ? `${socket.remoteAddress} ${socket.remotePort} ${socket.localAddress}` : socket;
}

/** Accepts WebSockets and passes on those that prove the token. It never keeps the process alive. */
export async function openListener(options: ListenerOptions): Promise<Listener> {
  const sockets = new Set<Socket>();
  const unproven = new Map<string | Socket, { socket: Socket; deadline: NodeJS.Timeout }>();
  const forget = (endpoints: string | Socket): void => {
    clearTimeout(unproven.get(endpoints)?.deadline);
    unproven.delete(endpoints);
  };

  const upgrader = new WebSocketServer({ ...WS_OPTIONS, noServer: true, clientTracking: false });
  const upgrade = (request: IncomingMessage, socket: Socket, head: Buffer): void => {
    socket.on('error', () => socket.destroy());
    // Any web page can open a WebSocket to loopback, but browsers always send an Origin header.
    if ('origin' in request.headers || 'sec-websocket-origin' in request.headers) {
      socket.end('HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\n', () => socket.destroy());
      return;
    }
    const endpoints = endpointsOf(socket);
    upgrader.handleUpgrade(request, socket, head, (ws) => challenge({ ws, socket }, options, () => forget(endpoints)));
  };

  const admit = (socket: Socket): void => {
    // The oldest is dropped, so that idle unauthenticated connections cannot lock executors out.
    if (unproven.size >= MAX_UNPROVEN_CONNECTIONS) {
      const [[oldestEndpoints, oldest]] = unproven;
      forget(oldestEndpoints);
      oldest.socket.destroy();
    }
    const endpoints = endpointsOf(socket);
    forget(endpoints);
    unproven.set(endpoints, { socket, deadline: setTimeout(() => socket.destroy(), HANDSHAKE_MS).unref() });
    sockets.add(socket.unref());
    socket.on('close', () => {
      sockets.delete(socket);
      if (unproven.get(endpoints)?.socket === socket) forget(endpoints);
    });
  };

  const serve = async (web: WebServer, address: ListenOptions): Promise<Server> => {
    web.on('request', (_request, response) => response.writeHead(426, { connection: 'close' }).end());
    web.on('tlsClientError', (error: NodeJS.ErrnoException) => {
      if (error.code?.startsWith('ERR_SSL')) {
        options.onRefusal?.(`A TLS handshake failed (${error.code}): check the executors' token and URL.`);
      }
    });
    web.on('upgrade', upgrade);
    const server = createServer({ noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEPALIVE_MS }, (socket) => {
      admit(socket);
      web.emit('connection', socket);
    });
    await once(server.listen(address), 'listening');
    // A failed accept, as when file descriptors run out, concerns only that dialer, which tries again.
    return server.unref().on('error', (error) => options.onRefusal?.(error.message));
  };

  const { host, port, token, tls } = options;
  const web = tls ? (await import('node:https')).createServer(listenerTls(token, tls)) : createHttpServer();
  const server = await serve(web, { host, port });
  const unixSocket = options.unixSocket && process.platform === 'linux' ? `\0shardfit-${randomUUID()}` : undefined;
  const unixServer = unixSocket ? await serve(createHttpServer(), { path: unixSocket }) : undefined;
  return {
    port: (server.address() as AddressInfo).port,
    unixSocket,
    close(): void {
      server.close();
      unixServer?.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
