export interface CommonOptions {
  /** Work waits while there are fewer executors than this. Default: all of a local cluster, otherwise 1. */
  readonly minExecutors?: number;
  /** Failures to recover from within `failureWindowSeconds`. With 0, a lost executor rejects the call. Default: 10. */
  readonly maxFailures?: number;
  /** Default: 600. */
  readonly failureWindowSeconds?: number;
  /** An executor that is silent for this long counts as lost. Default: 10. */
  readonly heartbeatTimeoutSeconds?: number;
  /** How long to wait for executors, at the start and when too few are left. Default: 60 if local, otherwise 300. */
  readonly startTimeoutSeconds?: number;
}

export interface LocalClusterOptions extends CommonOptions {
  /** Default: one for each core that this process may use, as far as its memory allows. */
  readonly executors?: number;
  /** Compute threads of each executor. Default: an equal share of the cores. */
  readonly threads?: number;
  /** The data that each executor holds before it spills to disk: bytes, or a size such as '4GB'. */
  readonly memory?: number | string;
}

export interface NetworkOptions {
  /** Where the driver listens: an address, a host name, an interface or a subnet. */
  readonly host?: string;
  /** Default: any free port. */
  readonly port?: number;
  /** Where executors find the driver, if that is not `host`. */
  readonly advertise?: string;
  /** On by default beyond loopback, with a key derived from the token. `false` sends everything in the clear. */
  readonly tls?: boolean;
}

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
