import type { Data } from 'apache-arrow';
import type { TaskContext } from '../../../src/cluster/contract.ts';
import { MAX_NESTING } from '../../arrow/from-values.ts';
import { tableOf } from '../../arrow/table.ts';
import { literal, pathLiteral } from '../../duckdb/sql.ts';
import { readLocal } from '../files/access.ts';
import type { Body } from '../text/blocks.ts';
import {
  encodingFault,
  parseText,
  type Session,
  type SplitBlock,
  type Splitter,
  type TextReport,
  type TextRequest,
  withSession,
} from '../text/parse.ts';
import { CR, countLines, type Fault, LF, quoted } from '../text/place.ts';
import { isTooDeep, type JsonLayout, recordsIn } from './records.ts';
import { mergeStructures, parseStructure, type Structure } from './structure.ts';

export interface JsonSurvey {
  readonly structure: Structure;
  readonly hasLongNumbers: boolean;
  readonly fault?: Fault;
  /** The first line that may be skipped. */
  readonly malformed?: Fault;
}

export interface JsonRequest extends TextRequest<JsonLayout> {
  /** The argument of `from_json` for each column of lists or objects. */
  readonly nested: ReadonlyMap<string, string>;
  /** The key of each column. */
  readonly keys: ReadonlyMap<string, string>;
}

type Span = readonly [start: number, end: number];

/** Runs `query` on the block's well-formed records, as a table with one column, `json`. */
async function overRecords<Result>(
  { connection, path, stage }: Session,
  bytes: Buffer,
  layout: JsonLayout,
  query: (records: string) => Promise<Result>,
): Promise<{ result: Result } & Omit<SplitBlock, 'chunks' | 'positions'>> {
  const all = [...recordsIn(bytes, layout)].map(([start, end]): Span => [start, end < 0 ? bytes.length : end]);
  let good = all.filter(([start]) => bytes[start] === 0x7b);
  const table = (lenient: boolean): string =>
    `read_json_objects(${pathLiteral(path)}, format = 'newline_delimited', hive_partitioning = false,
      maximum_object_size = ${bytes.length + 16}, ignore_errors = ${lenient})`;
  await stage(asLines(bytes, good));
  const result = await query(table(false)).catch(async () => {
    const checks = await connection.rows<{ valid: boolean }>(`SELECT json IS NOT NULL AS valid FROM ${table(true)}`);
    good = good.filter((_, record) => checks[record].valid);
    await stage(asLines(bytes, good));
    return query(table(false));
  });
  const linesAbove = (row: number): number => countLines(bytes, good[row][0]);
  const bad = all.find((span, record) => span !== good[record]);
  const firstMalformed = bad && {
    lines: countLines(bytes, bad[0]),
    problem: explain(bytes.toString('utf8', ...bad)),
    // Elsewhere a stray bracket or quote hides where the next record begins.
    skippable: layout.lines,
  };
  return { result, malformed: all.length - good.length, firstMalformed, linesAbove };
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
    return `${quoted(record)} is not ${record.startsWith('{') ? 'valid Unicode' : 'an object, which each row must be'}.`;
  } catch (error) {
    return `${quoted(record)} is not valid JSON: ${(error as Error).message}.`;
  }
}

/** Which keys there are cannot be told from the first records, so all are looked at before any is read. */
export function surveyBlocks(blocks: readonly Body<JsonLayout>[], context: TaskContext): Promise<JsonSurvey> {
  return withSession(context, async (session) => {
    let survey: JsonSurvey = { structure: new Map(), hasLongNumbers: false };
    for (const block of blocks) {
      const bytes = await readLocal(block);
      const fault = encodingFault(bytes, block);
      if (fault) return { ...survey, fault };
      const stopAt = (lines: number, problem: string): JsonSurvey => ({
        ...survey,
        fault: { place: { file: block.file, offset: block.start, lines }, problem },
      });
      // DuckDB walks a record recursively, so a deep one must not reach it.
      for (const [start, end] of recordsIn(bytes, block.layout)) {
        if (!isTooDeep(bytes.subarray(start, end < 0 ? undefined : end))) continue;
        return stopAt(
          countLines(bytes, start),
          `the record is nested more than ${MAX_NESTING} deep, which is the limit.`,
        );
      }
      const { result, firstMalformed } = await overRecords(session, bytes, block.layout, (records) =>
        session.connection.rows<{ structure: string | null }>(
          `SELECT json_group_structure(json) AS structure FROM ${records}`,
        ),
      );
      const found = parseStructure(result[0].structure ?? '{}');

      if (firstMalformed && !firstMalformed.skippable) return stopAt(firstMalformed.lines, firstMalformed.problem);
      survey = {
        malformed: survey.malformed ?? (firstMalformed && stopAt(firstMalformed.lines, firstMalformed.problem).fault),
        structure: found instanceof Map ? mergeStructures(survey.structure, found) : survey.structure,
        hasLongNumbers: survey.hasLongNumbers || /[:,[]\s*-?\d{16,}\s*[,\]}]/.test(bytes.toString('latin1')),
      };
    }
    return survey;
  });
}

async function splitJson(
  session: Session,
  bytes: Buffer,
  layout: JsonLayout,
  keys: readonly string[],
): Promise<SplitBlock> {
  const pointers = keys.map((key) => `/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`);
  const { result, ...found } = await overRecords(session, bytes, layout, (records) =>
    session.connection.chunks(
      `SELECT ${keys.map((_, index) => `fields[${index + 1}]`)}
       FROM (SELECT json_extract_string(json, ${literal(pointers)}) AS fields FROM ${records})`,
    ),
  );
  return { ...found, chunks: result, positions: [...keys.keys()] };
}

export function parseBlocks(request: JsonRequest, context: TaskContext): Promise<TextReport> {
  const keys = request.readings.map(({ name }) => request.keys.get(name) ?? name);
  const split: Splitter<JsonLayout> = (session, bytes, layout) => splitJson(session, bytes, layout, keys);
  return parseText(request, context, split, async ({ connection }, name, text): Promise<Data> => {
    const transform = request.nested.get(name);
    if (transform === undefined) return text;
    await connection.load('nested', tableOf([['text', text]]));
    const values = `from_json(text, ${literal(transform)})`;
    return (await connection.query(`SELECT ${values} FROM nested`)).batches[0].data.children[0];
  });
}
