import type { CommonOptions, NetworkOptions } from './options.ts';

export interface EngineOptions extends CommonOptions, NetworkOptions {
  readonly executors: number;
  /** The cores to request for each executor, and its compute threads. Default: 1. */
  readonly threads?: number;
  /** The data that each executor holds before it spills to disk: bytes, or a size such as '4GB'. */
  readonly memory?: number | string;
  /** Requested on top of `memory`, for the model and everything else. Default: as much again, and at least 1 GB. */
  readonly memoryOverhead?: number | string;
  /** The interface or subnet on which executors reach each other. Default: the one on which each reaches the driver. */
  readonly executorAdvertise?: string;
}

export interface SparkClusterOptions extends EngineOptions {
  /** As for spark-submit: 'spark://host:7077', 'yarn' or 'k8s://https://host:6443'. */
  readonly master: string;
  /** Spark settings, which override shardfit's own. */
  readonly conf?: Readonly<Record<string, string | number | boolean>>;
  /** More arguments for spark-submit. */
  readonly args?: readonly string[];
  /** Default: the one in SPARK_HOME, or else on the PATH. */
  readonly sparkSubmit?: string;
  /** Node on the workers. Default: the driver's path if it exists there, or else `node` on their PATH. */
  readonly node?: string;
  /** More npm packages to ship, for functions that import them. */
  readonly packages?: readonly string[];
  /** The absolute path of shardfit on the workers. With it, nothing is shipped. */
  readonly packageDir?: string;
}

export interface SlurmClusterOptions extends EngineOptions {
  /** More arguments for srun, such as '--partition=short'. */
  readonly args?: readonly string[];
  /** Default: the one on the PATH. */
  readonly srun?: string;
  /** Node on the compute nodes. Default: the driver's path. */
  readonly node?: string;
  /** The absolute path of shardfit on the compute nodes. Default: the driver's path. */
  readonly packageDir?: string;
}

export interface KubernetesClusterOptions extends EngineOptions {
  /** An image built from shardfit's Dockerfile, at the driver's version. */
  readonly image: string;
  /** Default: kubectl's current one. */
  readonly namespace?: string;
  /** Default: kubectl's current one. */
  readonly context?: string;
  /** Merged into the Pod's spec: fields such as `volumes` or `nodeSelector`. */
  readonly pod?: Readonly<Record<string, unknown>>;
  /** Merged into the executor's container: fields such as `volumeMounts`, `env` or `resources`. */
  readonly container?: Readonly<Record<string, unknown>>;
  /** Default: the one on the PATH. */
  readonly kubectl?: string;
}
