import { bytesFromSize } from '../../cluster/resources.ts';
import { loadPredictor } from '../../serve/index.ts';
import { servePredictor } from '../../serve/server.ts';
import { messageOf } from '../failure.ts';
import { type OutputFlags, print, say } from '../output.ts';
import { requireModelIn } from '../run-folder.ts';

interface ServeFlags extends OutputFlags {
  readonly host: string;
  readonly port: number;
  readonly maxBody: string;
  readonly maxRows: number;
  readonly timeout: number;
}

const SIGNALS = ['SIGINT', 'SIGTERM'] as const;
/** A longer body would not fit in one string. */
const LARGEST_BODY = 256 * 2 ** 20;

export async function serve(dir: string, flags: ServeFlags): Promise<void> {
  const { host, port, maxRows, timeout } = flags;
  // Node treats an empty host as all addresses, and an unset variable in a script must not expose the server.
  if (host.trim() === '') throw new RangeError('--host is empty. Give an address, such as 127.0.0.1 or 0.0.0.0.');
  requireWhole('--port', port, 0, 65_535);
  requireWhole('--max-rows', maxRows, 1, 1_000_000);
  requireWhole('--timeout', timeout, 1, 3600);
  const maxBodyBytes = bodyLimitOf(flags.maxBody);
  await requireModelIn(dir);

  const predictor = await loadPredictor(dir);
  const onError = (error: unknown): void => say({}, `shardfit: ${messageOf(error)}`);
  const server = await servePredictor(predictor, {
    host,
    port,
    maxBodyBytes,
    maxRows,
    timeoutMs: timeout * 1000,
    onError,
  });
  const stopped = nextSignal();
  if (flags.json) print(JSON.stringify({ url: server.url }));
  say(flags, `Serving ${dir} at ${server.url} with POST /predict, GET /schema and GET /health.`);
  if (!server.isLoopback)
    say({}, 'Anyone who can reach that address can use the model: there is no password and no TLS.');
  await stopped;
  say(flags, 'Stopping.');
  await server.close();
  await predictor.close();
}

/** Only the first is caught, so a second Ctrl-C ends the process at once. */
function nextSignal(): Promise<void> {
  return new Promise((resolve) => {
    const onSignal = (): void => {
      for (const signal of SIGNALS) process.off(signal, onSignal);
      resolve();
    };
    for (const signal of SIGNALS) process.on(signal, onSignal);
  });
}

function requireWhole(flag: string, value: number, least: number, most: number): void {
  if (Number.isInteger(value) && value >= least && value <= most) return;
  throw new RangeError(`${flag} must be a whole number from ${least} to ${most}, but is ${value}.`);
}

function bodyLimitOf(size: string): number {
  const bytes = bytesFromSize(size, '--max-body');
  if (bytes > LARGEST_BODY) throw new RangeError(`--max-body must be at most 256MB, but is ${size}.`);
  return bytes;
}
