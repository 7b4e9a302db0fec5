import { readFileSync } from 'node:fs';
import { processLimits } from '../cluster/limits.ts';
import { REPLACEABLE_VARIABLE, TOKEN_VARIABLE } from '../cluster/protocol.ts';
import { bytesFromSize, memoryForData } from '../cluster/resources.ts';
import { checkToken } from '../cluster/token.ts';
import { parseUrl } from '../cluster/wire/address.ts';
import { Executor } from './executor.ts';

export interface ExecutorOptions {
  /** The driver's `cluster.url`. */
  readonly driver: string;
  /** A file that holds the token. Default: the token is in the variable SHARDFIT_TOKEN. */
  readonly tokenFile?: string;
  /** Where peers find this executor: an address, a host name, an interface or a subnet. */
  readonly advertise?: string;
  /** Default: every core. */
  readonly threads?: number;
  /** The data to hold before spilling: bytes, or a size such as '4GB'. Default: half of its share of the memory. */
  readonly memory?: number | string;
  /** For a driver with a certificate of its own: the PEM file of the authority that signed it. */
  readonly tls?: { readonly caFile?: string };
  /** How long to keep trying while the driver is not there yet. Default: 60. */
  readonly waitSeconds?: number;
}

/**
 * Turns this process into an executor. Resolves once connected, and rejects if it cannot connect. From then on the
 * process exits by itself: with 0 when it is stopped or has handed over, and otherwise with 75.
 */
export async function runExecutor(options: ExecutorOptions): Promise<void> {
  const limits = processLimits();
  const { driver, tokenFile, advertise, threads = limits.cores, waitSeconds = 60 } = options;
  parseUrl(driver);
  if (!Number.isInteger(threads) || threads < 1) {
    throw new RangeError(`threads must be a whole number of at least 1, not ${threads}.`);
  }
  if (!(waitSeconds >= 0)) throw new RangeError(`The time to wait must be 0 seconds or more, not ${waitSeconds}.`);
  const { memory = memoryForData(limits.memoryShare(threads)) } = options;
  const token = checkToken(tokenFile ? readFileSync(tokenFile, 'utf8') : process.env[TOKEN_VARIABLE]);
  // Keeps the token from programs that a user's function starts.
  delete process.env[TOKEN_VARIABLE];
  const ca = options.tls?.caFile && readFileSync(options.tls.caFile, 'utf8');
  const memoryBytes = bytesFromSize(memory);
  const isReplaceable = process.env[REPLACEABLE_VARIABLE] === '1';
  await new Executor({ driver, token, ca, advertise, threads, memoryBytes, waitSeconds, isReplaceable }).join();
}
