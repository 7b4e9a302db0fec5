import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { finished } from 'node:stream/promises';
import { liveDocument } from './document.ts';
import { pageUpdateOf } from './parts.ts';
import type { RunView } from './view.ts';

export interface PageServer {
  readonly url: string;
  /** Sends open pages a final update, which they keep showing. */
  close(): Promise<void>;
}

const UPDATE_MILLISECONDS = 1000;
const FLUSH_MILLISECONDS = 500;

// Guards against DNS rebinding: a site can point its name at 127.0.0.1, but cannot make a browser send these hosts. Any
// port is accepted, since an SSH tunnel may change it.
const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/i;

/** Serves the live page on loopback. It renders nothing while no page is open. */
export async function servePage(port: number, view: () => RunView | undefined): Promise<PageServer> {
  const watchers = new Set<ServerResponse>();

  function sendUpdate(responses: ServerResponse[]): void {
    const current = responses.length > 0 && view();
    if (!current) return;
    const message = `data: ${JSON.stringify(pageUpdateOf(current))}\n\n`;
    for (const response of responses) response.write(message);
  }

  function answer(request: IncomingMessage, response: ServerResponse): void {
    const head = (status: number, type: string): ServerResponse =>
      response.writeHead(status, {
        'content-type': `${type}; charset=utf-8`,
        'cache-control': 'no-store',
        'x-content-type-options': 'nosniff',
        allow: 'GET',
      });
    const path = request.url?.split('?')[0];
    if (!LOOPBACK_HOST.test(request.headers.host ?? '')) {
      head(403, 'text/plain').end('Open this page as localhost or 127.0.0.1, through an SSH tunnel if need be.\n');
    } else if (request.method !== 'GET') {
      head(405, 'text/plain').end('This page is read-only.\n');
    } else if (path === '/') {
      head(200, 'text/html').end(liveDocument());
    } else if (path === '/frames') {
      head(200, 'text/event-stream').flushHeaders();
      watchers.add(response.once('close', () => watchers.delete(response)));
      sendUpdate([response]);
    } else {
      head(404, 'text/plain').end('The page is at /.\n');
    }
  }

  const server = createServer(answer).listen(port, '127.0.0.1');
  await once(server, 'listening').catch((cause: Error) => {
    throw new Error(`The page cannot be served on port ${port} (${cause.message}). Choose another port, or none.`, {
      cause,
    });
  });
  // A slow page skips updates, so that they do not pile up in memory.
  const timer = setInterval(
    () => sendUpdate([...watchers].filter((page) => !page.writableNeedDrain)),
    UPDATE_MILLISECONDS,
  );

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/`,
    async close(): Promise<void> {
      clearInterval(timer);
      const pages = [...watchers];
      sendUpdate(pages);
      const signal = AbortSignal.timeout(FLUSH_MILLISECONDS);
      await Promise.allSettled(pages.map((page) => finished(page.end(), { signal })));
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
}
