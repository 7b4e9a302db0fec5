/** The executor's side of reading text: a format splits its chunks into fields, and these become typed columns. */
import type { Data } from 'apache-arrow';
import type { TaskContext } from '../../../src/cluster/contract.ts';
import { tableOf } from '../../arrow/table.ts';
import type { BuildJob, PartitionInfo } from '../../core/contract.ts';
import { buildPartition } from '../../core/partition.ts';
import { extentBytes } from '../files/source.ts';
import type { FileRun } from '../folders/folder-columns.ts';
import { batch, type Fields } from './batch.ts';
import type { FileBody } from './chunks.ts';
import { type ColumnReader, columnReader, type ParseSpec, type Rows } from './column.ts';
import type { Evidence } from './evidence.ts';
import type { FileProblem } from './position.ts';

export interface TextRequest<Layout> {
  readonly chunks: readonly FileBody<Layout>[];
  readonly specs: readonly ParseSpec[];
  readonly skipMalformed: boolean;
  /** Absent when only the evidence is wanted. */
  readonly job?: BuildJob;
}

export interface TextReport {
  readonly rows: number;
  readonly runs: readonly FileRun[];
  readonly evidence: readonly Evidence[];
  readonly malformed: { readonly count: number; readonly first?: FileProblem };
  /** Set when the read cannot go on. The partition then lacks rows. */
  readonly problem?: FileProblem;
  readonly info?: PartitionInfo;
}

/** Up to `MAX_BATCH_ROWS` rows, split into fields. */
export interface SplitRows extends Rows {
  /** The bytes that they take in the file. */
  readonly size: number;
  /** Loads a column's fields into the batch, if necessary. Returns undefined if this file lacks the column. */
  fieldsOf(column: number, name: string): Fields | undefined;
}

/** For a column that a file lacks: every row points at the batch's last field, which is unused and set to null. */
function allNull(): Fields {
  const first = batch.lengths.length - 1;
  batch.lengths[first] = -1;
  return { first, step: 0 };
}

/** Accumulates the columns of one partition. */
export class TextTable {
  readonly #request: TextRequest<unknown>;
  readonly #readers: readonly ColumnReader[];
  readonly #size: number;
  #sizeDone = 0;
  #rows = 0;
  readonly #runs: { name: string; rows: number }[] = [];
  #malformed: TextReport['malformed'] = { count: 0 };
  #problem: FileProblem | undefined;

  constructor(request: TextRequest<unknown>) {
    this.#request = request;
    this.#readers = request.specs.map(columnReader);
    this.#size = extentBytes(request.chunks);
  }

  get isStopped(): boolean {
    return this.#problem !== undefined;
  }

  add(rows: SplitRows): void {
    this.#sizeDone += rows.size;
    this.#rows += rows.count;
    if (rows.count > 0) {
      const { name } = rows.positionOf(0).file;
      if (this.#runs.at(-1)?.name !== name) this.#runs.push({ name, rows: 0 });
      this.#runs[this.#runs.length - 1].rows += rows.count;
    }
    const progress = Math.min(1, this.#sizeDone / this.#size);
    for (const [column, reader] of this.#readers.entries())
      reader.add(rows.fieldsOf(column, this.#request.specs[column].name) ?? allNull(), rows, progress);
  }

  /** Counts malformed rows, of which `first` is the first. Stops the read unless `skipMalformed` is set. */
  reject(first: FileProblem, count = 1): void {
    this.#malformed = { count: this.#malformed.count + count, first: this.#malformed.first ?? first };
    if (this.#request.skipMalformed) return;
    this.stop({ ...first, message: `${first.message} To skip such rows, pass \`skipMalformed: true\`.` });
  }

  stop(problem: FileProblem): void {
    this.#problem ??= problem;
  }

  async finish(context: TaskContext, refine?: (name: string, column: Data) => Promise<Data>): Promise<TextReport> {
    const { specs, job } = this.#request;
    const evidence = this.#readers.map((reader) => reader.evidence);
    const report = { rows: this.#rows, runs: this.#runs, evidence, malformed: this.#malformed, problem: this.#problem };
    if (job === undefined) return report;
    const columns: [string, Data][] = [];
    for (const [index, { name }] of specs.entries()) {
      const column = this.#readers[index].finish();
      columns.push([name, (await refine?.(name, column)) ?? column]);
    }
    return { ...report, info: await buildPartition(job, context, () => tableOf(columns, this.#rows)) };
  }
}
