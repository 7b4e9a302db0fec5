/** What readers ask of executors. Each format is loaded when it is first read. */
import type { TaskContext } from '../../src/cluster/contract.ts';
import type { BuildJob, PartitionInfo } from '../core/contract.ts';
import { buildPartition } from '../core/partition.ts';
import type { ArrowSlice } from './arrow/decode.ts';
import type { CsvLayout } from './csv/layout.ts';
import type { Extent } from './files/source.ts';
import type { FileRun } from './folders/folder-columns.ts';
import type { ImageRequest } from './images/decode.ts';
import type { JsonLayout } from './json/records.ts';
import type { JsonRequest, JsonSurvey } from './json/split.ts';
import type { ParquetFacts, ParquetRequest, ParquetSlice } from './parquet/scan.ts';
import type { FileBody } from './text/chunks.ts';
import type { TextReport, TextRequest } from './text/parse.ts';
import type { FeatureFacts } from './tfrecord/features.ts';

export { discardCopies, receiveBytes, seeFiles } from './files/access.ts';
export { fetchExtents } from './files/fetch.ts';

interface SliceJob<Slice> {
  readonly job: BuildJob;
  readonly names: readonly string[];
  readonly slices: readonly Slice[];
}

export async function parseCsv(request: TextRequest<CsvLayout>, context: TaskContext): Promise<TextReport> {
  return (await import('./csv/rows.ts')).parseCsvChunks(request, context);
}

export async function surveyJson(blocks: readonly FileBody<JsonLayout>[], context: TaskContext): Promise<JsonSurvey> {
  return (await import('./json/split.ts')).surveyJsonChunks(blocks, context);
}

export async function parseJson(request: JsonRequest, context: TaskContext): Promise<TextReport> {
  return (await import('./json/split.ts')).parseJsonChunks(request, context);
}

export async function describeParquet(request: ParquetRequest, context: TaskContext): Promise<ParquetFacts> {
  return (await import('./parquet/scan.ts')).describeFile(request, context);
}

export async function readParquet(
  { job, names, slices }: SliceJob<ParquetSlice>,
  context: TaskContext,
): Promise<PartitionInfo> {
  const { readSlices } = await import('./parquet/scan.ts');
  return buildPartition(job, context, () => readSlices(slices, names, context));
}

export async function readArrow(
  { job, names, slices }: SliceJob<ArrowSlice>,
  context: TaskContext,
): Promise<PartitionInfo> {
  const { readBatches } = await import('./arrow/decode.ts');
  return buildPartition(job, context, () => readBatches(slices, names));
}

export async function surveyTfRecord(
  blocks: readonly Extent[],
): Promise<{ rows: number; features: Map<string, FeatureFacts> }> {
  return (await import('./tfrecord/examples.ts')).surveyExamples(blocks);
}

export async function readTfRecord(
  input: { job: BuildJob; blocks: readonly Extent[]; features: ReadonlyMap<string, FeatureFacts> },
  context: TaskContext,
): Promise<{ info: PartitionInfo; runs: FileRun[] }> {
  const { table, runs } = await (await import('./tfrecord/examples.ts')).readExamples(input.blocks, input.features);
  return { info: await buildPartition(input.job, context, () => table), runs };
}

export async function readImages(
  request: ImageRequest & { job: BuildJob },
  context: TaskContext,
): Promise<{ info?: PartitionInfo; problems: string[] }> {
  const { table, problems } = await (await import('./images/decode.ts')).decodeImages(request, context);
  if (problems.length > 0 && !request.skipMalformed) return { problems };
  return { info: await buildPartition(request.job, context, () => table), problems };
}
