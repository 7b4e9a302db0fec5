import { rm, writeFile } from 'node:fs/promises';
import type { Data } from 'apache-arrow';
import type { TaskContext } from '../../../src/cluster/contract.ts';
import { MAX_NESTING } from '../../arrow/from-values.ts';
import { tableOf } from '../../arrow/table.ts';
import { scratchFailure, scratchPath } from '../../core/scratch.ts';
import { type Database, withDatabase } from '../../duckdb/database.ts';
import { literal, pathLiteral } from '../../duckdb/sql.ts';
import { readStrings } from '../../duckdb/strings.ts';
import { readLocal } from '../files/access.ts';
import { extentBytes } from '../files/source.ts';
import { loadColumn } from '../text/batch.ts';
import type { FileBody } from '../text/chunks.ts';
import { type TextReport, type TextRequest, TextTable } from '../text/parse.ts';
import { CR, encodingProblem, type FileProblem, LF, quoted } from '../text/position.ts';
import { isTooDeep, type JsonLayout, recordsIn } from './records.ts';
import { mergeStructures, parseStructure, type Structure } from './structure.ts';

interface JsonSummary {
  readonly structure: Structure;
  readonly hasLongNumbers: boolean;
  readonly problem?: FileProblem;
  /** The first malformed line, which `skipMalformed` may skip. */
  readonly malformed?: FileProblem;
}

interface JsonRequest extends TextRequest<JsonLayout> {
  /** The argument of `from_json` for each column of lists or objects. */
  readonly nested: ReadonlyMap<string, string>;
  /** The key of each column. */
  readonly keys: ReadonlyMap<string, string>;
}

type Span = readonly [start: number, end: number];

/** DuckDB reads whole files only, so the bytes are written to one. */
async function withFile<Result>(bytes: Buffer, use: (path: string) => Promise<Result>): Promise<Result> {
  const path = scratchPath();
  try {
    await writeFile(path, bytes).catch((error: unknown) => Promise.reject(scratchFailure(path, error)));
    return await use(path);
  } finally {
    await rm(path, { force: true });
  }
}

/** Runs `query` on the well-formed records, as a table with the column `json`. `problem` is the first bad record. */
async function overRecords<Result>(
  database: Database,
  bytes: Buffer,
  { file, start: offset, layout }: FileBody<JsonLayout>,
  query: (records: string) => Promise<Result>,
): Promise<{ result: Result; good: readonly Span[]; malformed: number; problem?: FileProblem }> {
  const all = [...recordsIn(bytes, layout)].map(([start, end]): Span => [start, end < 0 ? bytes.length : end]);
  let good = all.filter(([start]) => bytes[start] === 0x7b);
  const overGood = <Answer>(lenient: boolean, ask: (records: string) => Promise<Answer>): Promise<Answer> =>
    withFile(asLines(bytes, good), (path) =>
      ask(`read_json_objects(${pathLiteral(path)}, format = 'newline_delimited', hive_partitioning = false,
        maximum_object_size = ${bytes.length + 16}, ignore_errors = ${lenient})`),
    );
  const result = await overGood(false, query).catch(async () => {
    const checks = await overGood(true, (records) =>
      database.rows<{ valid: boolean }>(`SELECT json IS NOT NULL AS valid FROM ${records}`),
    );
    good = good.filter((_, record) => checks[record].valid);
    return overGood(false, query);
  });
  const bad = all.find((span, record) => span !== good[record]);
  const problem = bad && {
    position: { file, offset: offset + bad[0] },
    message: explain(bytes.toString('utf8', ...bad)),
  };
  return { result, good, malformed: all.length - good.length, problem };
}

function asLines(bytes: Buffer, spans: readonly Span[]): Buffer {
  const lines = Buffer.allocUnsafeSlow(bytes.length + spans.length);
  let size = 0;
  for (const [start, end] of spans) {
    for (let at = start; at < end; at++) lines[size++] = bytes[at] === LF || bytes[at] === CR ? 0x09 : bytes[at];
    lines[size++] = LF;
  }
  return lines.subarray(0, size);
}

function explain(record: string): string {
  try {
    JSON.parse(record);
    return `${quoted(record)} is not ${record.startsWith('{') ? 'valid Unicode' : 'an object. Each row must be a JSON object'}.`;
  } catch (error) {
    return `${quoted(record)} is not valid JSON: ${(error as Error).message}.`;
  }
}

/** Any record may add a key, so all records are inspected before any is read. */
export function inspectJsonChunks(chunks: readonly FileBody<JsonLayout>[], context: TaskContext): Promise<JsonSummary> {
  return withDatabase(context, async (database) => {
    let summary: JsonSummary = { structure: new Map(), hasLongNumbers: false };
    for (const chunk of chunks) {
      const bytes = await readLocal(chunk);
      const { file } = chunk;
      const notUtf8 = encodingProblem(bytes, { file, offset: chunk.start });
      if (notUtf8) return { ...summary, problem: notUtf8 };
      // DuckDB walks a record recursively, so a deep one must not reach it.
      for (const [start, end] of recordsIn(bytes, chunk.layout)) {
        if (!isTooDeep(bytes.subarray(start, end < 0 ? undefined : end))) continue;
        const message = `the record is nested more than ${MAX_NESTING} deep, which is the limit.`;
        return { ...summary, problem: { position: { file, offset: chunk.start + start }, message } };
      }
      const { result, problem } = await overRecords(database, bytes, chunk, (records) =>
        database.rows<{ structure: string | null }>(`SELECT json_group_structure(json) AS structure FROM ${records}`),
      );
      // Only lines can be skipped. Elsewhere a stray bracket or quote hides where the next record begins.
      if (problem && !chunk.layout.lines) return { ...summary, problem };
      const found = parseStructure(result[0].structure ?? '{}');
      summary = {
        malformed: summary.malformed ?? problem,
        structure: found instanceof Map ? mergeStructures(summary.structure, found) : summary.structure,
        hasLongNumbers: summary.hasLongNumbers || /[:,[]\s*-?\d{16,}\s*[,\]}]/.test(bytes.toString('latin1')),
      };
    }
    return summary;
  });
}

/** `inspectJsonChunks` has already rejected malformed records that cannot be skipped. */
export function parseJsonChunks(request: JsonRequest, context: TaskContext): Promise<TextReport> {
  const keys = request.specs.map(({ name }) => request.keys.get(name) ?? name);
  // When only the folders' columns are wanted, any key serves to count the rows.
  const pointers = (keys.length > 0 ? keys : ['']).map((key) => `/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`);
  return withDatabase(context, async (database) => {
    const table = new TextTable(request);
    for (const chunk of request.chunks) {
      const bytes = await readLocal(chunk);
      const { result, good, malformed, problem } = await overRecords(database, bytes, chunk, (records) =>
        database.chunks(
          `SELECT ${pointers.map((_, index) => `fields[${index + 1}]`)}
           FROM (SELECT json_extract_string(json, [${pointers.map(literal)}]) AS fields FROM ${records})`,
        ),
      );
      if (problem) table.reject(problem, malformed);
      if (table.isStopped) break;
      let done = 0;
      for (const { vectors, count } of result) {
        table.add({
          count,
          size: (extentBytes([chunk]) * count) / good.length,
          fieldsOf: (column) => loadColumn(readStrings(vectors[column], count)),
          positionOf: (row) => ({ file: chunk.file, offset: chunk.start + good[done + row][0] }),
        });
        done += count;
      }
    }
    return table.finish(context, async (name, text): Promise<Data> => {
      const transform = request.nested.get(name);
      if (transform === undefined) return text;
      await database.load('nested', tableOf([['text', text]]));
      const values = `from_json(text, ${literal(transform)})`;
      return (await database.query(`SELECT ${values} FROM nested`)).batches[0].data.children[0];
    });
  });
}
