import { once } from 'node:events';
import { bytesFromSize } from '../../cluster/resources.ts';
import { loadPredictor } from '../../serve/index.ts';
import { servePredictor } from '../../serve/server.ts';
import { messageOf, stoppable } from '../failure.ts';
import { type OutputFlags, print, say } from '../output.ts';
import { requireModelIn } from '../run-folder.ts';

interface ServeFlags extends OutputFlags {
  readonly host: string;
  readonly port: number;
  readonly maxBody: string;
  readonly maxRows: number;
  readonly timeout: number;
}

/** A longer body would not fit in one string. */
const MAX_BODY_BYTES = 256 * 2 ** 20;

export async function serve(dir: string, flags: ServeFlags): Promise<void> {
  const { host, port, maxRows, timeout } = flags;
  // Node treats an empty host as all addresses, and an unset variable in a script must not expose the server.
  if (host.trim() === '') throw new RangeError('--host is empty. Give an address, such as 127.0.0.1 or 0.0.0.0.');
  requireWhole('--port', port, 0, 65_535);
  requireWhole('--max-rows', maxRows, 1, 1_000_000);
  requireWhole('--timeout', timeout, 1, 3600);
  const maxBodyBytes = bytesFromSize(flags.maxBody, '--max-body');
  if (maxBodyBytes > MAX_BODY_BYTES) throw new RangeError(`--max-body must be at most 256MB, but is ${flags.maxBody}.`);
  await requireModelIn(dir);

  const predictor = await loadPredictor(dir);
  const onError = (error: unknown): void => say({}, `shardfit: ${messageOf(error)}`);
  const timeoutMs = timeout * 1000;
  const server = await servePredictor(predictor, { host, port, maxBodyBytes, maxRows, timeoutMs, onError });
  const stopped = stoppable('', (signal) => once(signal, 'abort'));
  if (flags.json) print(JSON.stringify({ url: server.url }));
  say(flags, `Serving ${dir} at ${server.url} with POST /predict, GET /schema and GET /health.`);
  if (!server.isLoopback)
    say({}, 'Anyone who can reach that address can use the model: there is no password and no TLS.');
  await stopped;
  say(flags, 'Stopping.');
  await server.close();
  await predictor.close();
}

function requireWhole(flag: string, value: number, least: number, most: number): void {
  if (Number.isInteger(value) && value >= least && value <= most) return;
  throw new RangeError(`${flag} must be a whole number from ${least} to ${most}, but is ${value}.`);
}
