/** A predictor behind HTTP. */
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import type { Predictor } from './contract.ts';
import { RecordError } from './record-source.ts';
import { type BodyLimits, checkBodyHeaders, HttpError, readJsonBody } from './request-body.ts';

export interface ServerOptions extends BodyLimits {
  readonly host: string;
  readonly port: number;
  /** The limit for receiving a request, for sending a response, and for finishing both at shutdown. */
  readonly timeoutMs: number;
  /** Called for errors that the client did not cause. */
  readonly onError: (error: unknown) => void;
}

export interface ModelServer {
  readonly url: string;
  readonly isLoopback: boolean;
  /** Stops accepting connections, and finishes the requests under way. */
  close(): Promise<void>;
}

const MAX_CONNECTIONS = 1024;
const METHODS = new Map([
  ['/predict', ['POST']],
  ['/schema', ['GET', 'HEAD']],
  ['/health', ['GET', 'HEAD']],
]);

// Guards against DNS rebinding: a site can point its name at 127.0.0.1, but cannot make a browser send these hosts.
const LOOPBACK_NAME = /^(127(\.\d+){3}|localhost|\[::1\])(:\d+)?$/i;

export async function servePredictor(predictor: Predictor, options: ServerOptions): Promise<ModelServer> {
  const { host, port, timeoutMs, onError } = options;
  let isLoopback = true;

  async function answer(
    request: IncomingMessage,
    response: ServerResponse,
    expectsContinue: boolean,
  ): Promise<unknown> {
    const { method = '', url = '', headers } = request;
    const name = headers.host ?? 'localhost';
    if (isLoopback && !LOOPBACK_NAME.test(name) && name.replace(/:\d+$/, '') !== host) {
      throw new HttpError(403, 'This server listens on loopback. Address it as localhost or 127.0.0.1.');
    }
    const [path] = url.split('?');
    const allowed = METHODS.get(path);
    if (!allowed) throw new HttpError(404, 'The routes are POST /predict, GET /schema and GET /health.');
    if (!allowed.includes(method)) {
      response.setHeader('allow', allowed.join(', '));
      throw new HttpError(405, `${path} takes ${allowed[0]}.`);
    }
    if (path !== '/predict') return path === '/schema' ? predictor.inputSchema : { status: 'ok' };
    checkBodyHeaders(request, options);
    if (expectsContinue) response.writeContinue();
    return predictor.predict((await readJsonBody(request, options)) as object);
  }

  async function handle(request: IncomingMessage, response: ServerResponse, expectsContinue = false): Promise<void> {
    const send = (status: number, body: unknown): void => {
      const text = `${JSON.stringify(body, (_, value) => (typeof value === 'bigint' ? String(value) : value))}\n`;
      response.writeHead(status, {
        'content-type': 'application/json; charset=utf-8',
        'content-length': Buffer.byteLength(text),
        'x-content-type-options': 'nosniff',
        ...(!server.listening && { connection: 'close' }),
      });
      // The socket's own timeout would restart with each byte that a slow client reads.
      const deadline = setTimeout(() => response.destroy(), timeoutMs).unref();
      response.once('close', () => clearTimeout(deadline)).end(text);
    };
    try {
      send(200, await answer(request, response, expectsContinue));
    } catch (error) {
      if (request.socket.destroyed) return;
      // Drain the rest of a rejected body. Closing now would reset the connection, and the client would lose the
      // response.
      request.resume();
      const status = error instanceof HttpError ? error.status : error instanceof RecordError ? 400 : 500;
      if (status === 500) onError(error);
      send(status, {
        error: status === 500 ? "The model failed. The server's log has the cause." : (error as Error).message,
      });
    }
  }

  const server = createServer(
    { requestTimeout: timeoutMs, headersTimeout: timeoutMs, connectionsCheckingInterval: Math.ceil(timeoutMs / 10) },
    handle,
  );
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => sockets.add(socket.once('close', () => sockets.delete(socket))));
  server.maxConnections = MAX_CONNECTIONS;
  server.on('checkContinue', (request, response) => handle(request, response, true));
  await once(server.listen(port, host), 'listening').catch((cause: Error) => {
    throw new Error(`Cannot listen on ${host}, port ${port} (${cause.message}). Choose another --host or --port.`, {
      cause,
    });
  });
  server.on('error', onError);
  const bound = server.address() as AddressInfo;
  const authority = `${bound.family === 'IPv6' ? `[${bound.address}]` : bound.address}:${bound.port}`;
  isLoopback = LOOPBACK_NAME.test(authority);

  return {
    url: `http://${authority}`,
    isLoopback,
    async close() {
      // A closed server no longer applies its timeouts.
      const deadline = setTimeout(() => server.closeAllConnections(), timeoutMs);
      server.close();
      // Node closes idle connections, but not those that a pool has opened and never used.
      for (const socket of sockets) if (socket.bytesRead === 0) socket.destroy();
      await once(server, 'close');
      clearTimeout(deadline);
    },
  };
}
