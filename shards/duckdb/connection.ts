import { existsSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import duckdb from '@duckdb/node-bindings';
import { Field, type RecordBatch, Schema, Table } from 'apache-arrow';
import { batchOf } from '../arrow/record-batch.ts';
import { scratchSubfolder } from '../core/scratch.ts';
import type { Database, DatabaseContext } from './database.ts';
import { fillVector, sqlTypeOf } from './from-arrow.ts';
import { freeResults, noteValues } from './garbage.ts';
import { bindParameters, type Parameters } from './parameters.ts';
import { identifier } from './sql.ts';
import { type Collector, collectorFor } from './to-arrow.ts';

/** Below this DuckDB cannot hold the buffers of one scan or sort, however small the data. */
const LEAST_MEMORY_BYTES = 256 * 2 ** 20;

export interface Chunk {
  readonly vectors: readonly duckdb.Vector[];
  readonly count: number;
  /** The vectors point into it, and it is freed once nothing refers to it. */
  readonly owner: duckdb.DataChunk;
}

function opened(owner: duckdb.DataChunk): Chunk {
  const length = duckdb.data_chunk_get_column_count(owner);
  const vectors = Array.from({ length }, (_, column) => duckdb.data_chunk_get_vector(owner, column));
  const count = duckdb.data_chunk_get_size(owner);
  noteValues(count * length);
  return { vectors, count, owner };
}

interface Instance {
  readonly database: Promise<duckdb.Database>;
  /** Where DuckDB spills. It cannot be changed, and DuckDB does not make it a second time. */
  readonly folder: string;
}

const instances: Partial<Record<'usual' | 'sealed', Instance>> = {};

const SEALED = { threads: '1', enable_external_access: 'false' };

function open({ threads, memoryBytes }: DatabaseContext['self'], overrides = {}): Instance {
  const folder = scratchSubfolder();
  const config = duckdb.create_config();
  const settings = {
    threads: `${threads}`,
    memory_limit: `${Math.round(Math.max(memoryBytes, LEAST_MEMORY_BYTES) / 1024)}KiB`,
    temp_directory: folder,
    autoinstall_known_extensions: 'false',
    autoload_known_extensions: 'false',
    // It would keep every Parquet file in memory a second time, beside its partitions.
    enable_external_file_cache: 'false',
    ...overrides,
  };
  for (const [name, value] of Object.entries(settings)) duckdb.set_config(config, name, value);
  return { database: duckdb.open(':memory:', config), folder };
}

export async function withConnection<Result>(
  { self, signal }: DatabaseContext,
  work: (connection: DuckDbConnection) => Promise<Result>,
  kind: keyof typeof instances = 'usual',
): Promise<Result> {
  let instance = instances[kind];
  if (!instance || !existsSync(instance.folder)) instance = open(self, kind === 'sealed' ? SEALED : {});
  instances[kind] = instance;
  const handle = await duckdb.connect(await instance.database);
  const interrupt = (): void => duckdb.interrupt(handle);
  signal?.addEventListener('abort', interrupt);
  try {
    await duckdb.query(handle, "SET TimeZone = 'UTC'");
    return await work(new DuckDbConnection(handle, signal));
  } finally {
    signal?.removeEventListener('abort', interrupt);
    duckdb.disconnect_sync(handle);
    freeResults();
  }
}

export class DuckDbConnection implements Database {
  readonly #handle: duckdb.Connection;
  readonly #signal: AbortSignal | undefined;

  constructor(handle: duckdb.Connection, signal: AbortSignal | undefined) {
    this.#handle = handle;
    this.#signal = signal;
  }

  async query(sql: string, parameters?: Parameters): Promise<Table> {
    const batches: RecordBatch[] = [];
    for await (const batch of this.stream(sql, Infinity, parameters)) batches.push(batch);
    return new Table(batches[0].schema, batches);
  }

  async *stream(sql: string, rows: number, parameters?: Parameters): AsyncGenerator<RecordBatch> {
    const result = await this.#execute(sql, parameters);
    const columns = Array.from({ length: duckdb.column_count(result) }, (_, index) => ({
      name: duckdb.column_name(result, index),
      type: duckdb.column_logical_type(result, index),
    }));
    const start = (): Collector[] => columns.map(({ name, type }) => collectorFor(type, name));
    let collectors = start();
    const schema = new Schema(columns.map(({ name }, index) => new Field(name, collectors[index].type, true)));
    let length = 0;
    let yielded = false;
    const finish = (): RecordBatch => {
      const children = collectors.map((collector) => collector.finish());
      return batchOf(schema, children, length);
    };
    for await (const chunk of this.#fetch(result)) {
      for (const [index, collector] of collectors.entries()) collector.add(chunk.vectors[index], [[0, chunk.count]]);
      length += chunk.count;
      if (length < rows) continue;
      yield finish();
      [collectors, length, yielded] = [start(), 0, true];
    }
    if (length > 0 || !yielded) yield finish();
  }

  /** The result as DuckDB's own vectors. */
  async chunks(sql: string): Promise<Chunk[]> {
    const chunks: Chunk[] = [];
    for await (const chunk of this.#fetch(await this.#execute(sql))) chunks.push(chunk);
    return chunks;
  }

  async rows<Row>(sql: string): Promise<Row[]> {
    return (await this.query(sql)).toArray().map((row) => row.toJSON());
  }

  async run(sql: string): Promise<void> {
    await this.#execute(sql);
  }

  async check(sql: string): Promise<void> {
    duckdb.destroy_prepare_sync(await duckdb.prepare(this.#handle, sql));
  }

  async schemaOf(sql: string): Promise<Schema> {
    return (await this.query(`SELECT * FROM (${sql}) LIMIT 0`)).schema;
  }

  async load(name: string, table: Table, columnNames?: readonly string[]): Promise<void> {
    const columns = table.schema.fields.map(
      (field, index) => `${identifier(columnNames?.[index] ?? field.name)} ${sqlTypeOf(field.type, field.name)}`,
    );
    await this.run(`CREATE OR REPLACE TEMP TABLE ${identifier(name)} (${columns.join(', ')})`);
    await this.append(name, table);
  }

  async append(name: string, table: Table): Promise<void> {
    const appender = duckdb.appender_create_ext(this.#handle, 'temp', 'main', name);
    try {
      const chunk = duckdb.create_data_chunk(
        table.schema.fields.map((_, index) => duckdb.appender_column_type(appender, index)),
      );
      const capacity = duckdb.vector_size();
      for (const batch of table.batches) {
        for (let from = 0; from < batch.numRows; from += capacity) {
          const count = Math.min(capacity, batch.numRows - from);
          for (const [index, column] of batch.data.children.entries()) {
            fillVector(duckdb.data_chunk_get_vector(chunk, index), column, from, count);
          }
          duckdb.data_chunk_set_size(chunk, count);
          duckdb.append_data_chunk(appender, chunk);
          duckdb.data_chunk_reset(chunk);
          // Appending is synchronous, and a long run of it would starve the executor's heartbeats.
          await nextTurn();
          this.#signal?.throwIfAborted();
        }
      }
    } finally {
      duckdb.appender_close_sync(appender);
    }
  }

  // A streamed result would hold less, but the C API ends a stream that fails midway as if it were complete.
  async #execute(sql: string, parameters?: Parameters): Promise<duckdb.Result> {
    this.#signal?.throwIfAborted();
    if (parameters === undefined) return duckdb.query(this.#handle, sql);
    const statement = await duckdb.prepare(this.#handle, sql);
    try {
      bindParameters(statement, parameters);
      return await duckdb.execute_prepared(statement);
    } finally {
      duckdb.destroy_prepare_sync(statement);
    }
  }

  async *#fetch(result: duckdb.Result): AsyncGenerator<Chunk> {
    const chunks = duckdb.result_chunk_count(result);
    for (let index = 0; index < chunks; index++) {
      yield opened(duckdb.result_get_chunk(result, index));
      if (index % 8 < 7) continue;
      await nextTurn();
      this.#signal?.throwIfAborted();
    }
  }
}
