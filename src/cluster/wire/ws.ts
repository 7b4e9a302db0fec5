import { createRequire } from 'node:module';
import type { Socket } from 'node:net';
import type * as Ws from 'ws';
import { WIRE_CHUNK_BYTES } from './limits.ts';

// Importing ws as an ES module would make Node parse each of its files twice, which slows every executor's start.
export const { WebSocket, WebSocketServer } = createRequire(import.meta.url)('ws') as typeof Ws;

export const WS_OPTIONS = { perMessageDeflate: false, maxPayload: WIRE_CHUNK_BYTES } as const;

/** A WebSocket whose other end has proved the token, and the socket under it. */
export interface Connection {
  readonly ws: Ws.WebSocket;
  readonly socket: Socket;
}
