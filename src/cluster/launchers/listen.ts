import { z } from 'zod';
import { type CommonOptions, commonOptions, count, type NetworkOptions, network, text } from '../options.ts';
import { checkToken, TOKEN_VARIABLE } from '../protocol.ts';
import type { Launcher } from './launcher.ts';

export interface ListenClusterOptions extends CommonOptions, Omit<NetworkOptions, 'tls'> {
  /** The secret that executors must hold, of 16 characters or more. Default: the variable SHARDFIT_TOKEN. */
  readonly token?: string;
  /** How many executors to wait for. Default: `minExecutors`. */
  readonly executors?: number;
  /** Executors beyond this many wait as spares. Default: no limit. */
  readonly maxExecutors?: number;
  /** As for the other clusters, or the driver's own certificate and key as PEM text. */
  readonly tls?: boolean | { readonly cert: string | Buffer; readonly key: string | Buffer };
  /** Called with `cluster.url` as soon as executors can connect. */
  readonly onListening?: (url: string) => unknown;
}

const pem = z.union([text, z.instanceof(Buffer)]);

/** @internal */
export const listenSchema = z
  .strictObject({
    ...commonOptions,
    ...network,
    maxExecutors: count,
    // Checked by `checkToken`, whose message does not quote the value.
    token: z.custom<string>(),
    tls: z.union([z.boolean(), z.strictObject({ cert: pem, key: pem })]),
    onListening: z.custom<(url: string) => unknown>((value) => typeof value === 'function', 'must be a function'),
  })
  .partial();

/** For executors that someone else starts. @internal */
export const listen: Launcher<ListenClusterOptions> = {
  name: 'listen',
  schema: listenSchema,
  replacementSeconds: 0,
  async choose(options) {
    const { executors = options.minExecutors ?? 1, maxExecutors = Number.POSITIVE_INFINITY } = options;
    return { ...options, executors, maxExecutors, token: checkToken(options.token ?? process.env[TOKEN_VARIABLE]) };
  },
  start: async ({ url }) => ({
    output: () => `Start each one with the token in SHARDFIT_TOKEN and: shardfit executor --driver ${url}`,
    stop: async () => {},
  }),
};
