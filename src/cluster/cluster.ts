import { availableParallelism } from 'node:os';
import { checkOptions } from '../options/check.ts';
import type { Driver, ExecutorInfo } from './contract.ts';
import { ClusterDriver } from './driver.ts';
import type { Launcher } from './launchers/launcher.ts';
import { listenLauncher } from './launchers/listen.ts';
import { localLauncher } from './launchers/local.ts';
import { type ListenClusterOptions, type LocalClusterOptions, listenSchema, localSchema } from './options.ts';
import { TOKEN_VARIABLE } from './protocol.ts';
import { shareOfHost } from './resources.ts';
import { type Choices, settingsFrom } from './settings.ts';
import { checkToken } from './token.ts';

const drivers = new WeakMap<Cluster, Driver>();

/** Executor processes that hold data and train. They end when the driver does, and an idle cluster lets it exit. */
export class Cluster {
  readonly #driver: ClusterDriver;

  private constructor(driver: ClusterDriver) {
    this.#driver = driver;
    drivers.set(this, driver);
  }

  /** Starts executors on this machine, and restarts any that are lost. */
  static async local(options: LocalClusterOptions = {}): Promise<Cluster> {
    const checked = checkOptions('Cluster.local', localSchema, options);
    const { executors = availableParallelism(), minExecutors = executors, startTimeoutSeconds = 60 } = checked;
    const share = shareOfHost(executors);
    const { threads = share.threads, memory = share.memory } = checked;
    return Cluster.#start({ ...checked, executors, minExecutors, startTimeoutSeconds, threads, memory }, localLauncher);
  }

  /** Waits for executors that are started by other means, with `shardfit executor --driver URL`. */
  static async listen(options: ListenClusterOptions = {}): Promise<Cluster> {
    const checked = checkOptions('Cluster.listen', listenSchema, options);
    const { executors = checked.minExecutors ?? 1, maxExecutors = Number.POSITIVE_INFINITY } = checked;
    const token = checkToken(checked.token ?? process.env[TOKEN_VARIABLE]);
    return Cluster.#start({ ...checked, executors, maxExecutors, token }, listenLauncher);
  }

  static async #start(choices: Choices, launcher: Launcher): Promise<Cluster> {
    return new Cluster(await ClusterDriver.start(settingsFrom(choices), launcher));
  }

  /** The live executors. */
  get executors(): ExecutorInfo[] {
    return this.#driver.members.map(({ id, host, pid }) => ({ id, host, pid }));
  }

  /** Where executors connect. */
  get url(): string {
    return this.#driver.url;
  }

  /** Ends the executors, and with them the data that they hold. Work in progress rejects. */
  stop(): Promise<void> {
    return this.#driver.stop();
  }
}

let defaultCluster: Promise<Cluster> | undefined;

/**
 * The driver behind a cluster, or behind the default local cluster, which starts on first use.
 * @internal
 */
export async function driverOf(cluster?: Cluster): Promise<Driver> {
  if (cluster === undefined) {
    defaultCluster ??= Cluster.local().catch((error: unknown) => {
      defaultCluster = undefined;
      throw error;
    });
    return driverOf(await defaultCluster);
  }
  const driver = drivers.get(cluster);
  if (driver) return driver;
  const hint = cluster instanceof Promise ? 'This is a promise: await it first.' : 'Make one with Cluster.local().';
  throw new TypeError(`The "cluster" option must be a Cluster. ${hint}`);
}
