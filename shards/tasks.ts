/** The task module `shards`: what executors run for XShards and its operations. */
export { dropParcel, putParcel } from './core/shipping.ts';
export * from './core/tasks.ts';
export { stackPartitions, zipPartitions } from './operations/layout.ts';
export { countStrata, splitPartition } from './operations/split.ts';
export { transformPartition } from './operations/transform.ts';
export { generatePartition } from './sources/generate.ts';
export { receivePartition } from './sources/memory.ts';
