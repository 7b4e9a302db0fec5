// biome-ignore-all lint/complexity/noThisInStatic: a subclass must get instances of itself.
import { checkOptions } from '../options/check.ts';
import type { Driver, ExecutorInfo } from './contract.ts';
import { ClusterDriver, type Starter } from './driver.ts';
import * as launchers from './launchers/all.ts';
import type { KubernetesClusterOptions } from './launchers/kubernetes-manifests.ts';
import type { Launcher } from './launchers/launcher.ts';
import type { ListenClusterOptions } from './launchers/listen.ts';
import type { LocalClusterOptions } from './launchers/local.ts';
import type { SlurmClusterOptions } from './launchers/slurm.ts';
import type { SparkClusterOptions } from './launchers/spark.ts';
import { settingsFrom } from './settings.ts';

const drivers = new WeakMap<BaseCluster, Driver>();

/** Executor processes that hold data and train. They exit with the driver, which an idle cluster never keeps alive. */
export class BaseCluster {
  readonly #driver: ClusterDriver;

  protected constructor(driver: ClusterDriver) {
    this.#driver = driver;
    drivers.set(this, driver);
  }

  /** @internal */
  static async launch<Self extends typeof BaseCluster, Options>(
    this: Self,
    launcher: Launcher<Options>,
    options: Options,
  ): Promise<Self['prototype']> {
    const chosen = await launcher.choose(checkOptions(`Cluster.${launcher.name}`, launcher.schema, options) as Options);
    const { replacementSeconds } = launcher;
    const start: Starter['start'] = (request) => launcher.start(request, chosen);
    return new this(await ClusterDriver.start(settingsFrom(chosen), { replacementSeconds, start }));
  }

  /** Starts executors on this machine, and restarts any that are lost. */
  static async local<Self extends typeof BaseCluster>(
    this: Self,
    options: LocalClusterOptions = {},
  ): Promise<Self['prototype']> {
    return this.launch(launchers.local, options);
  }

  /** Waits for executors that are started by other means, with `shardfit executor --driver URL`. */
  static async listen<Self extends typeof BaseCluster>(
    this: Self,
    options: ListenClusterOptions = {},
  ): Promise<Self['prototype']> {
    return this.launch(launchers.listen, options);
  }

  /** Runs executors as the tasks of a Spark application, through `spark-submit`, and ships their code. */
  static async spark<Self extends typeof BaseCluster>(
    this: Self,
    options: SparkClusterOptions,
  ): Promise<Self['prototype']> {
    return this.launch(launchers.spark, options);
  }

  /** Runs executors as Slurm tasks, through `srun`, inside an allocation or not. */
  static async slurm<Self extends typeof BaseCluster>(
    this: Self,
    options: SlurmClusterOptions,
  ): Promise<Self['prototype']> {
    return this.launch(launchers.slurm, options);
  }

  /** Runs executors as the Pods of a Kubernetes Job, through `kubectl`. The Pods must be able to reach the driver. */
  static async kubernetes<Self extends typeof BaseCluster>(
    this: Self,
    options: KubernetesClusterOptions,
  ): Promise<Self['prototype']> {
    return this.launch(launchers.kubernetes, options);
  }

  /** The live executors. */
  get executors(): ExecutorInfo[] {
    return this.#driver.members
      .filter(({ id }) => this.#driver.isAlive(id))
      .map(({ id, host, pid }) => ({ id, host, pid }));
  }

  /** Where executors connect. */
  get url(): string {
    return this.#driver.url;
  }

  /** Stops the executors and discards the data that they hold. Work in progress rejects. */
  stop(): Promise<void> {
    return this.#driver.stop();
  }
}

let defaultCluster: Promise<BaseCluster> | undefined;

/**
 * The driver behind a cluster, or behind the default local cluster, which starts on first use.
 * @internal
 */
export async function driverOf(cluster?: BaseCluster): Promise<Driver> {
  if (cluster === undefined) {
    defaultCluster ??= BaseCluster.local().catch((error: unknown) => {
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
