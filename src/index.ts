export { type ShardOptions, XShards } from '../shards/xshards.ts';
export type { Progress, Trigger } from '../triggers/trigger.ts';
export { Cluster } from './cluster/cluster.ts';
export type { ExecutorInfo } from './cluster/contract.ts';
export { ExecutorError, ExecutorLostError } from './cluster/errors.ts';
export { SharedValue } from './cluster/functions/shared-value.ts';
export type { ListenClusterOptions, LocalClusterOptions } from './cluster/options.ts';
