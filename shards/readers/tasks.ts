/** The task module `readers`: what executors run to read files. */
import type { TaskContext, TaskModule } from '../../src/cluster/contract.ts';

export { discardCopies, fetchExtents, receiveBytes, seeFiles } from './files/access.ts';

/** A task whose module is loaded on the first call, so that an executor loads only the formats that it reads. */
function lazy<Module, Name extends keyof Module & string>(load: () => Promise<Module>, name: Name): Module[Name] {
  const task = async (input: never, context: TaskContext) => ((await load()) as TaskModule)[name](input, context);
  return task as Module[Name];
}

export const readArrow = lazy(() => import('./arrow/decode.ts'), 'buildFromArrow');
export const parseCsv = lazy(() => import('./csv/rows.ts'), 'parseCsvChunks');
export const readImages = lazy(() => import('./images/decode.ts'), 'buildFromImages');
export const inspectJson = lazy(() => import('./json/split.ts'), 'inspectJsonChunks');
export const parseJson = lazy(() => import('./json/split.ts'), 'parseJsonChunks');
export const inspectParquet = lazy(() => import('./parquet/scan.ts'), 'inspectParquetFile');
export const readParquet = lazy(() => import('./parquet/scan.ts'), 'buildFromParquet');
export const inspectTfRecord = lazy(() => import('./tfrecord/examples.ts'), 'inspectExamples');
export const readTfRecord = lazy(() => import('./tfrecord/examples.ts'), 'buildFromExamples');
