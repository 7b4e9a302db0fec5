import { checkOptions } from '../options/check.ts';
import type { Driver, ExecutorInfo } from './contract.ts';
import { ClusterDriver } from './driver.ts';
import type {
  EngineOptions,
  KubernetesClusterOptions,
  SlurmClusterOptions,
  SparkClusterOptions,
} from './engine-options.ts';
import { kubernetesLauncher } from './launchers/kubernetes.ts';
import type { Launcher } from './launchers/launcher.ts';
import { listenLauncher } from './launchers/listen.ts';
import { localLauncher } from './launchers/local.ts';
import { slurmLauncher } from './launchers/slurm.ts';
import { sparkLauncher, sparkMemory } from './launchers/spark.ts';
import { processLimits } from './limits.ts';
import type { ListenClusterOptions, LocalClusterOptions } from './options.ts';
import { TOKEN_VARIABLE } from './protocol.ts';
import { localExecutors, localMemoryShare, memoryForData } from './resources.ts';
import { kubernetesSchema, listenSchema, localSchema, slurmSchema, sparkSchema } from './schemas.ts';
import { type Choices, settingsFrom } from './settings.ts';
import { checkToken } from './token.ts';
import { networkAddress } from './wire/address.ts';

const drivers = new WeakMap<Cluster, Driver>();

function start(choices: Choices, launcher: Launcher): Promise<ClusterDriver> {
  return ClusterDriver.start(settingsFrom(choices), launcher);
}

async function startOnEngine(options: EngineOptions, launcher: Launcher): Promise<ClusterDriver> {
  const { threads = 1, host = await networkAddress() } = options;
  return start({ ...options, threads, host }, launcher);
}

/** Executor processes that hold data and train. They end when the driver does, and an idle cluster lets it exit. */
export class Cluster {
  readonly #driver: ClusterDriver;

  protected constructor(driver: ClusterDriver) {
    this.#driver = driver;
    drivers.set(this, driver);
  }

  /** Starts executors on this machine, and restarts any that are lost. */
  static async local<Self extends typeof Cluster>(
    this: Self,
    options: LocalClusterOptions = {},
  ): Promise<Self['prototype']> {
    const checked = checkOptions('Cluster.local', localSchema, options);
    const limits = processLimits();
    const { executors = localExecutors(limits), minExecutors = executors, startTimeoutSeconds = 60 } = checked;
    const { threads = Math.max(1, Math.floor(limits.cores / executors)) } = checked;
    const { memory = memoryForData(localMemoryShare(limits, executors)) } = checked;
    const poolsThreads = checked.executors === undefined && checked.threads === undefined;
    const choices = { ...checked, executors, minExecutors, startTimeoutSeconds, threads, poolsThreads, memory };
    return new this(await start(choices, localLauncher));
  }

  /** Waits for executors that are started by other means, with `shardfit executor --driver URL`. */
  static async listen<Self extends typeof Cluster>(
    this: Self,
    options: ListenClusterOptions = {},
  ): Promise<Self['prototype']> {
    const checked = checkOptions('Cluster.listen', listenSchema, options);
    const { executors = checked.minExecutors ?? 1, maxExecutors = Number.POSITIVE_INFINITY } = checked;
    const token = checkToken(checked.token ?? process.env[TOKEN_VARIABLE]);
    return new this(await start({ ...checked, executors, maxExecutors, token }, listenLauncher));
  }

  /** Runs executors as the tasks of a Spark application, through `spark-submit`, and ships their code. */
  static async spark<Self extends typeof Cluster>(
    this: Self,
    options: SparkClusterOptions,
  ): Promise<Self['prototype']> {
    const checked = checkOptions('Cluster.spark', sparkSchema, options);
    checked.memory = sparkMemory(checked);
    const host = checked.host ?? (/^local(\[|$)/.test(checked.master) ? '127.0.0.1' : undefined);
    return new this(await startOnEngine({ ...checked, host }, sparkLauncher(checked)));
  }

  /** Runs executors as Slurm tasks, through `srun`, inside an allocation or not. */
  static async slurm<Self extends typeof Cluster>(
    this: Self,
    options: SlurmClusterOptions,
  ): Promise<Self['prototype']> {
    const checked = checkOptions('Cluster.slurm', slurmSchema, options);
    checked.threads ??= Number(process.env.SLURM_CPUS_PER_TASK) || 1;
    return new this(await startOnEngine(checked, slurmLauncher(checked)));
  }

  /** Runs executors as the Pods of a Kubernetes Job, through `kubectl`. The Pods must be able to reach the driver. */
  static async kubernetes<Self extends typeof Cluster>(
    this: Self,
    options: KubernetesClusterOptions,
  ): Promise<Self['prototype']> {
    const checked = checkOptions('Cluster.kubernetes', kubernetesSchema, options);
    return new this(await startOnEngine(checked, kubernetesLauncher(checked)));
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
