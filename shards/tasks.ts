/** The task module `shards`: what executors run for XShards and its operations. */
import type { TaskContext, TaskModule } from '../src/cluster/contract.ts';

export { dropParcel, putParcel } from './core/shipping.ts';
export * from './core/tasks.ts';

/**
 * Returns stubs that import a module on the first call of one of its tasks, so a replacement executor starts sooner.
 */
function tasksOf<Module>(load: () => Promise<Module>): Module {
  const stub = (name: string) => async (input: never, context: TaskContext) =>
    ((await load()) as TaskModule)[name](input, context);
  return new Proxy({}, { get: (_, name: string) => stub(name) }) as Module;
}

export const { numberPartition, projectPartition } = tasksOf(() => import('./operations/columns.ts'));
export const { describePartition } = tasksOf(() => import('./operations/describe.ts'));
export const { assignFolds, pickFolds } = tasksOf(() => import('./operations/folds.ts'));
export const { stackPartitions, zipPartitions } = tasksOf(() => import('./operations/layout.ts'));
export const { nullTextsPartition, searchPartition } = tasksOf(() => import('./operations/markers.ts'));
export const { countMissing, dropMissing, fillMissing, findGaps } = tasksOf(() => import('./operations/nulls.ts'));
export const { replaceColumn, drawPositions } = tasksOf(() => import('./operations/permute.ts'));
export const { keepFirstRows } = tasksOf(() => import('./operations/relational/duplicates.ts'));
export const { cutAgain } = tasksOf(() => import('./operations/relational/exchange.ts'));
export const { aggregatePartition } = tasksOf(() => import('./operations/relational/group.ts'));
export const { joinPartition } = tasksOf(() => import('./operations/relational/merge.ts'));
export const { chooseBounds, cutPartition, sampleKeys } = tasksOf(() => import('./operations/relational/shuffle.ts'));
export const { sortPartition } = tasksOf(() => import('./operations/relational/sort.ts'));
export const { resamplePartition } = tasksOf(() => import('./operations/sample.ts'));
export const { countStrata, splitPartition } = tasksOf(() => import('./operations/split.ts'));
export const { queryPartition, reviewQuery } = tasksOf(() => import('./operations/sql/transform-sql.ts'));
export const { keepPeriod, timeInRow } = tasksOf(() => import('./operations/time/split.ts'));
export const { slideWindows } = tasksOf(() => import('./operations/time/windows.ts'));
export const { transformPartition } = tasksOf(() => import('./operations/transform.ts'));
export const { addFolderColumns } = tasksOf(() => import('./readers/folders/folder-columns.ts'));
export const { expandVectors, measureVectors } = tasksOf(() => import('./readers/spark-vectors.ts'));
export const { fixLists, measureLists } = tasksOf(() => import('./readers/tensors.ts'));
export const { generatePartition } = tasksOf(() => import('./sources/generate.ts'));
export const { receivePartition } = tasksOf(() => import('./sources/memory.ts'));
export const { encodePartition } = tasksOf(() => import('./writers/encode.ts'));
export const { encodeFolders, findFolders } = tasksOf(() => import('./writers/folders.ts'));
export const { findNullLists } = tasksOf(() => import('./writers/portable.ts'));
