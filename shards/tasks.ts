/** The task module `shards`: what executors run for XShards and its operations. */
export { dropParcel, putParcel } from './core/shipping.ts';
export * from './core/tasks.ts';
export { numberPartition, projectPartition } from './operations/columns.ts';
export { describePartition } from './operations/describe.ts';
export { stackPartitions, zipPartitions } from './operations/layout.ts';
export { countMissing, dropMissing, fillMissing } from './operations/nulls.ts';
export { keepFirstRows } from './operations/relational/duplicates.ts';
export { aggregatePartition } from './operations/relational/group.ts';
export { joinPartition } from './operations/relational/merge.ts';
export { chooseBounds, cutPartition, sampleKeys } from './operations/relational/shuffle.ts';
export { sortPartition } from './operations/relational/sort.ts';
export { resamplePartition } from './operations/sample.ts';
export { countStrata, splitPartition } from './operations/split.ts';
export { transformPartition } from './operations/transform.ts';
export { generatePartition } from './sources/generate.ts';
export { receivePartition } from './sources/memory.ts';
export { encodePartition } from './writers/encode.ts';
