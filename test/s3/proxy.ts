/** Stands between shardfit and the server, on loopback. It notes each request, and spoils those that a test picks. */
import { once } from 'node:events';
import { Agent, createServer, request } from 'node:http';
import { buffer } from 'node:stream/consumers';

export interface Seen {
  method: string;
  /** `/bucket/key`, decoded. */
  path: string;
  query: URLSearchParams;
  headers: Record<string, string>;
  /** Of the answer's body. */
  bytes: number;
}

/** 'reset' and 'busy' keep the request from the server, as does a response that the test gives itself. */
export type Fault =
  'reset' | 'busy' | 'cut answer' | 'lose answer' | 'damage upload' | { status: number; body: string };

export const errorBody = (code: string, message: string) =>
  `<?xml version="1.0"?><Error><Code>${code}</Code><Message>${message}</Message></Error>`;

export async function startProxy(serverPort: number) {
  const agent = new Agent({ keepAlive: true });
  const proxy = {
    port: 0,
    seen: [] as Seen[],
    /** It is awaited, and may change the request's headers. */
    fault: undefined as ((seen: Seen) => Fault | undefined | Promise<Fault | undefined>) | undefined,
    async stop() {
      server.closeAllConnections();
      agent.destroy();
      await once(server.close(), 'close');
    },
  };

  async function pass(incoming, outgoing) {
    const { method, url, headers } = incoming;
    const [path, query] = url.split('?');
    const seen = { method, path: decodeURIComponent(path), query: new URLSearchParams(query), headers, bytes: 0 };
    const upload = await buffer(incoming);
    proxy.seen.push(seen);
    const chosen = await proxy.fault?.(seen);
    const fault =
      chosen === 'busy' ? { status: 503, body: errorBody('SlowDown', 'Reduce your request rate.') } : chosen;
    if (fault === 'reset') return incoming.socket.resetAndDestroy();
    if (typeof fault === 'object') return outgoing.writeHead(fault.status).end(fault.body);
    if (fault === 'damage upload' && method === 'PUT' && upload.length > 0) upload[upload.length >> 1] ^= 1;

    const onward = request({ host: '127.0.0.1', port: serverPort, method, path: url, headers, agent }).end(upload);
    const [answer] = await once(onward, 'response');
    const body = await buffer(answer);
    if (fault === 'lose answer') return incoming.socket.destroy();
    outgoing.writeHead(answer.statusCode, answer.headers);
    seen.bytes = fault === 'cut answer' ? body.length >> 1 : body.length;
    if (seen.bytes === body.length) outgoing.end(body);
    else outgoing.write(body.subarray(0, seen.bytes), () => incoming.socket.end());
  }

  const server = createServer((incoming, outgoing) => pass(incoming, outgoing).catch(() => outgoing.destroy()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  proxy.port = server.address().port;
  return proxy;
}

const FAULTS = ['reset', 'busy', 'cut answer', 'lose answer', 'damage upload'] as const;

/** Spoils every `period`th request, in each way by turns, but no request more than thrice running. */
export function flaky(period: number) {
  const counts = Object.fromEntries(FAULTS.map((fault) => [fault, 0]));
  const running = new Map<string, number>();
  let count = 0;
  const fault = ({ method, path, query }: Seen) => {
    const key = `${method} ${path}?${query}`;
    const streak = running.get(key) ?? 0;
    const chosen = ++count % period === 0 && streak < 3 ? FAULTS[(count / period) % FAULTS.length] : undefined;
    running.set(key, chosen ? streak + 1 : 0);
    if (chosen) counts[chosen]++;
    return chosen;
  };
  return Object.assign(fault, { counts });
}
