/**
 * The driver's side of reading text. Types are guessed from the first rows and checked against every row while it is
 * read, so a file is parsed once unless a late value proves the guess wrong.
 */
import { isDeepStrictEqual } from 'node:util';
import { concurrently } from '../../../src/storage/index.ts';
import { counted } from '../../../src/wording/numbers.ts';
import { unknownColumn } from '../../core/columns.ts';
import type { PartitionInfo } from '../../core/contract.ts';
import type { Lineage } from '../../core/lineage.ts';
import { defaultPartitions } from '../../core/partitioning.ts';
import { extentBytes, type SourceFile } from '../files/source.ts';
import { unpacked } from '../files/unpack.ts';
import type { CheckedTextOptions } from '../options.ts';
import { noteOrigin } from '../origin.ts';
import type { Read, ReadCall } from '../read.ts';
import type { Chunker, FileBody } from './chunks.ts';
import type { ParseSpec } from './column.ts';
import { mergeEvidence } from './evidence.ts';
import { type ColumnRules, inferTypes, initialSpecs, type TextRules } from './infer.ts';
import type { TextReport, TextRequest } from './parse.ts';
import { describePosition, errorFromProblem } from './position.ts';

const SAMPLE_BYTES = 2 ** 17;
const MAX_WARNINGS = 5;

interface TextSource<Layout> {
  readonly bodies: readonly FileBody<Layout>[];
  readonly chunker: Chunker<Layout>;
  readonly columns: readonly ColumnRules[];
  readonly separator?: string;
  /** Whether `parse` verifies guessed chunk boundaries, which saves the driver a pass over the files. */
  readonly verifiesBoundaries?: boolean;
  /** The names that the user gave to the fields. */
  readonly names?: readonly string[];
  parse(call: ReadCall, request: TextRequest<Layout>): Promise<TextReport>;
}

/** The range of records in each file that is not empty. `find` is given the layout of the first such file. */
export async function findBodies<Layout>(
  read: Read<CheckedTextOptions>,
  find: (file: SourceFile, first?: Layout) => Promise<FileBody<Layout> | undefined>,
): Promise<FileBody<Layout>[]> {
  const files = await unpacked(read.files, read.options.encoding);
  const found: (FileBody<Layout> | undefined)[] = [];
  while (found.length < files.length && !found.at(-1)) found.push(await find(files[found.length]));
  // The rest are read concurrently, since an object store has high latency and a table may have many files.
  const rest = await concurrently(files.slice(found.length), (file) => find(file, found.at(-1)?.layout));
  const all = [...found, ...rest];
  const bodies = all.filter((body) => body !== undefined);
  const empty = files.filter((_, index) => !all[index]).map(({ name }) => name);
  const message = empty.length === 1 ? `${empty[0]} is empty.` : `${empty[0]} and ${empty.length - 1} more are empty.`;
  if (bodies.length === 0) throw new Error(`${read.subject}: ${message}`);
  if (empty.length > 0) read.warn(message);
  return bodies;
}

export async function readText<Layout>(read: Read<CheckedTextOptions>, source: TextSource<Layout>): Promise<Lineage> {
  const { options } = read;
  const { bodies, chunker, separator, names } = source;
  const { like, decimal, dateOrder, legacyMarkers, skipMalformed = false } = options;
  const rules: TextRules = {
    columns: typed(read, source.columns),
    decimal,
    dateOrder,
    separator,
    trainedSeparator: like?.separator,
    legacyMarkers,
  };
  const first = bodies.find(({ start, end }) => end > start) ?? bodies[0];
  const head = await chunker.chunk(first, first.start, first.start + SAMPLE_BYTES);
  const [sample] = await read.inspect([[head]], (call, chunks) =>
    source.parse(call, { chunks, specs: initialSpecs(rules), skipMalformed }),
  );
  if (sample.problem) throw await errorFromProblem(read.subject, sample.problem);
  const bytes = extentBytes(bodies);
  const rows = Math.ceil((Math.max(1, sample.rows) * bytes) / Math.max(1, extentBytes([head])));
  const count = options.partitions ?? defaultPartitions(rows, bytes);
  let partitions = await (source.verifiesBoundaries
    ? chunker.guessPartitions(bodies, count)
    : chunker.partitions(bodies, count));

  let { evidence } = sample;
  let nextSpecs = inferTypes(rules, evidence).specs;
  for (;;) {
    const specs = nextSpecs;
    const reports: TextReport[] = [];
    let firstFailed = Infinity;
    const lineage = await read.build(partitions, async (call, all, job) => {
      // Only the first problem counts, since a wrong boundary may cause later ones. Later partitions need not be read.
      const chunks = job.partition > firstFailed ? [] : all;
      const report = await source.parse(call, { chunks, specs, skipMalformed, job });
      if (report.problem) firstFailed = Math.min(firstFailed, job.partition);
      reports[job.partition] = report;
      return report.info as PartitionInfo;
    });
    const problem = reports[firstFailed]?.problem;
    if (problem) {
      await lineage.release();
      if (!problem.isBadBoundary) throw await errorFromProblem(read.subject, problem);
      partitions = await chunker.partitions(bodies, count);
      continue;
    }
    // An earlier pass may have rejected a value only because it used the wrong decimal mark or date order, so its
    // `firstInvalid` is discarded.
    evidence = evidence.map((earlier, column) =>
      mergeEvidence([{ ...earlier, firstInvalid: undefined }, ...reports.map((report) => report.evidence[column])]),
    );
    const inferred = inferTypes(rules, evidence, specs);
    nextSpecs = inferred.specs;
    const isConfirmed = specs.every((spec, column) => isCompatible(spec, nextSpecs[column]));
    if (!isConfirmed || inferred.errors.length > 0) await lineage.release();
    if (!isConfirmed) continue;
    if (inferred.errors.length > 0) throw await errorFromProblem(read.subject, inferred.errors[0]);
    for (const { position, message } of inferred.warnings.slice(0, MAX_WARNINGS)) {
      read.warn(`${await describePosition(position)}: ${message}`);
    }
    const omitted = inferred.warnings.length - MAX_WARNINGS;
    if (omitted > 0) read.warn(`there are ${omitted} more such warnings.`);
    await warnOfSkipped(read, reports);
    const { dtype = {} } = options;
    const isTyped = (name: string): boolean => typeof dtype === 'string' || Object.hasOwn(dtype, name);
    const columns = new Map(
      specs.map(({ name }, index) => [name, { ...inferred.columns[index], isTyped: isTyped(name) }]),
    );
    noteOrigin(lineage, { columns, separator, names });
    return read.withFolderColumns(
      lineage,
      reports.map(({ runs }) => runs),
    );
  }
}

function typed(read: Read<CheckedTextOptions>, columns: readonly ColumnRules[]): ColumnRules[] {
  const { dtype = {}, like, nullValues = like?.nullValues } = read.options;
  const names = [...columns.map(({ name }) => name), ...read.folders.names];
  const types = new Map(typeof dtype === 'string' ? names.map((name) => [name, dtype]) : Object.entries(dtype));
  const unknown = [...types.keys()].find((name) => !names.includes(name));
  if (unknown !== undefined) throw unknownColumn(unknown, names, `${read.subject}: dtype`);
  return columns.map((column) => {
    const expected = like?.columns.get(column.name);
    // Only the model's text columns get a forced type. Others may widen, as from whole numbers to fractions.
    const type = column.type ?? types.get(column.name) ?? (expected?.type === 'string' ? expected.type : undefined);
    return { ...column, type, nullValues: nullValues ?? expected?.nullValues, expected };
  });
}

/** Whether a column parsed with `used` needs no second pass. Partitions widen int32 to float64 on their own. */
function isCompatible(used: ParseSpec, wanted: ParseSpec): boolean {
  const widened = used.type === 'int32' && wanted.type === 'float64' ? { ...used, type: wanted.type } : used;
  return isDeepStrictEqual(widened, wanted);
}

async function warnOfSkipped(read: Read, reports: readonly TextReport[]): Promise<void> {
  const first = reports.find(({ malformed }) => malformed.first)?.malformed.first;
  if (first === undefined) return;
  const skippedRows = reports.reduce((sum, { malformed }) => sum + malformed.count, 0);
  const count = counted(skippedRows, 'malformed row');
  read.warn(`skipped ${count}. The first is in ${await describePosition(first.position)}: ${first.message}`, {
    skippedRows,
  });
}
