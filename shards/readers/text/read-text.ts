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
import type { Cutter, FileBody } from './chunks.ts';
import type { ColumnReading } from './column.ts';
import { decide, openReadings } from './decide.ts';
import { mergeEvidence } from './evidence.ts';
import type { TextReport, TextRequest } from './parse.ts';
import { describePlace, faultError } from './place.ts';
import type { ColumnRules, TextRules } from './rules.ts';

const SAMPLE_BYTES = 2 ** 17;
const MOST_WARNINGS = 5;

interface TextSource<Layout> {
  readonly bodies: readonly FileBody<Layout>[];
  readonly cutter: Cutter<Layout>;
  readonly columns: readonly ColumnRules[];
  readonly separator?: string;
  /** Whether `parse` checks guessed cuts, which spares the driver a pass over the files. */
  readonly checksCuts?: boolean;
  /** The names that the user gave to the fields. */
  readonly names?: readonly string[];
  parse(call: ReadCall, request: TextRequest<Layout>): Promise<TextReport>;
}

/** The records of each file that is not empty. `find` is given the layout of the first. */
export async function findBodies<Layout>(
  read: Read<CheckedTextOptions>,
  find: (file: SourceFile, first?: Layout) => Promise<FileBody<Layout> | undefined>,
): Promise<FileBody<Layout>[]> {
  const files = await unpacked(read.files, read.options.encoding);
  const found: (FileBody<Layout> | undefined)[] = [];
  while (found.length < files.length && !found.at(-1)) found.push(await find(files[found.length]));
  // The rest go together, since an object store is slow to answer and a partitioned table has many files.
  const rest = await concurrently(files.slice(found.length), (file) => find(file, found.at(-1)?.layout));
  const all = [...found, ...rest];
  const bodies = all.filter((body) => body !== undefined);
  const empty = files.filter((_, index) => !all[index]).map(({ name }) => name);
  const problem = empty.length === 1 ? `${empty[0]} is empty.` : `${empty[0]} and ${empty.length - 1} more are empty.`;
  if (bodies.length === 0) throw new Error(`${read.subject}: ${problem}`);
  if (empty.length > 0) read.warn(problem);
  return bodies;
}

export async function readText<Layout>(read: Read<CheckedTextOptions>, source: TextSource<Layout>): Promise<Lineage> {
  const { options } = read;
  const { bodies, cutter, separator, names } = source;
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
  const head = await cutter.block(first, first.start, first.start + SAMPLE_BYTES);
  const [sample] = await read.survey([[head]], (call, blocks) =>
    source.parse(call, { blocks, readings: openReadings(rules), skipMalformed }),
  );
  if (sample.fault) throw await faultError(read.subject, sample.fault);
  const bytes = extentBytes(bodies);
  const rows = Math.ceil((Math.max(1, sample.rows) * bytes) / Math.max(1, extentBytes([head])));
  const count = options.partitions ?? defaultPartitions(rows, bytes);
  let partitions = await (source.checksCuts ? cutter.guessPartitions(bodies, count) : cutter.partitions(bodies, count));

  let { evidence } = sample;
  let planned = decide(rules, evidence).readings;
  for (;;) {
    const readings = planned;
    const reports: TextReport[] = [];
    let firstFaulty = Infinity;
    const lineage = await read.build(partitions, async (call, all, job) => {
      // Only the first fault counts, since later ones may come of a wrong cut. Nothing past it need be read.
      const blocks = job.partition > firstFaulty ? [] : all;
      const report = await source.parse(call, { blocks, readings, skipMalformed, job });
      if (report.fault) firstFaulty = Math.min(firstFaulty, job.partition);
      reports[job.partition] = report;
      return report.info as PartitionInfo;
    });
    const fault = reports[firstFaulty]?.fault;
    if (fault) {
      await lineage.release();
      if (!fault.isMiscut) throw await faultError(read.subject, fault);
      partitions = await cutter.partitions(bodies, count);
      continue;
    }
    // A misfit holds only for the reading that found it.
    evidence = evidence.map((earlier, column) =>
      mergeEvidence([{ ...earlier, misfit: undefined }, ...reports.map((report) => report.evidence[column])]),
    );
    const decision = decide(rules, evidence, readings);
    planned = decision.readings;
    const isRight = readings.every((reading, column) => serves(reading, planned[column]));
    if (!isRight || decision.errors.length > 0) await lineage.release();
    if (!isRight) continue;
    if (decision.errors.length > 0) throw await faultError(read.subject, decision.errors[0]);
    for (const { place, problem } of decision.warnings.slice(0, MOST_WARNINGS)) {
      read.warn(`${await describePlace(place)}: ${problem}`);
    }
    const unsaid = decision.warnings.length - MOST_WARNINGS;
    if (unsaid > 0) read.warn(`there are ${unsaid} more such warnings.`);
    await warnOfSkipped(read, reports);
    const { dtype = {} } = options;
    const isTyped = (name: string): boolean => typeof dtype === 'string' || Object.hasOwn(dtype, name);
    const columns = new Map(
      readings.map(({ name }, index) => [name, { ...decision.columns[index], isTyped: isTyped(name) }]),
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
    // Only text is fixed. Other types widen, so that a fraction in a column of whole numbers is no error.
    const type = column.type ?? types.get(column.name) ?? (expected?.type === 'string' ? expected.type : undefined);
    return { ...column, type, nullValues: nullValues ?? expected?.nullValues, expected };
  });
}

/** Partitions widen from whole numbers to fractions by themselves. */
function serves(used: ColumnReading, wanted: ColumnReading): boolean {
  const widened = used.type === 'int32' && wanted.type === 'float64' ? { ...used, type: wanted.type } : used;
  return isDeepStrictEqual(widened, wanted);
}

async function warnOfSkipped(read: Read, reports: readonly TextReport[]): Promise<void> {
  const first = reports.find(({ malformed }) => malformed.first)?.malformed.first;
  if (first === undefined) return;
  const skippedRows = reports.reduce((sum, { malformed }) => sum + malformed.count, 0);
  const count = counted(skippedRows, 'malformed row');
  read.warn(`skipped ${count}. The first is in ${await describePlace(first.place)}: ${first.problem}`, { skippedRows });
}
