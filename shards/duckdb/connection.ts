import { existsSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import duckdb from '@duckdb/node-bindings';
import { Field, Schema, Table } from 'apache-arrow';
import { collectGarbage } from '../../src/cluster/garbage.ts';
import { batchOf } from '../arrow/record-batch.ts';
import { scratchSubfolder } from '../core/scratch.ts';
import type { DatabaseContext } from './database.ts';
import { fillVector, sqlTypeOf } from './from-arrow.ts';
import { bindParameters, type Parameters } from './parameters.ts';
import { identifier } from './sql.ts';
import { collectorFor } from './to-arrow.ts';

/** Below this DuckDB cannot hold the buffers of one scan or sort, however small the data. */
const MIN_MEMORY_BYTES = 256 * 2 ** 20;

/**
 * DuckDB's results are freed only when V8 collects their handles, and V8 does not know their size. Without a forced
 * collection after this many bytes, hundreds of megabytes pile up.
 */
const MAX_UNCOLLECTED_BYTES = 48 * 2 ** 20;
/** The size of a string's entry, which is more than that of any number. */
const VALUE_BYTES = 16;
let uncollectedBytes = 0;

interface Chunk {
  readonly vectors: readonly duckdb.Vector[];
  readonly count: number;
  /** The vectors point into this chunk, which is freed once nothing refers to it. */
  readonly owner: duckdb.DataChunk;
}

function opened(owner: duckdb.DataChunk): Chunk {
  const length = duckdb.data_chunk_get_column_count(owner);
  const vectors = Array.from({ length }, (_, column) => duckdb.data_chunk_get_vector(owner, column));
  const count = duckdb.data_chunk_get_size(owner);
  uncollectedBytes += count * length * VALUE_BYTES;
  return { vectors, count, owner };
}

interface Instance {
  readonly database: Promise<duckdb.Database>;
  /** Where DuckDB spills. An open database cannot change this folder, and does not recreate it if it is deleted. */
  readonly folder: string;
}

const instances: Partial<Record<'default' | 'sealed', Instance>> = {};

const SEALED = { threads: '1', enable_external_access: 'false' };

function open({ threads, memoryBytes }: DatabaseContext['self'], overrides = {}): Instance {
  const folder = scratchSubfolder();
  const config = duckdb.create_config();
  const settings = {
    threads: `${threads}`,
    memory_limit: `${Math.round(Math.max(memoryBytes, MIN_MEMORY_BYTES) / 1024)}KiB`,
    temp_directory: folder,
    autoinstall_known_extensions: 'false',
    autoload_known_extensions: 'false',
    // The cache would keep every Parquet file in memory a second time, beside its partitions.
    enable_external_file_cache: 'false',
    ...overrides,
  };
  for (const [name, value] of Object.entries(settings)) duckdb.set_config(config, name, value);
  return { database: duckdb.open(':memory:', config), folder };
}

export async function withConnection<Result>(
  { self, signal }: DatabaseContext,
  work: (database: Database) => Promise<Result>,
  kind: keyof typeof instances = 'default',
): Promise<Result> {
  let instance = instances[kind];
  if (!instance || !existsSync(instance.folder)) instance = open(self, kind === 'sealed' ? SEALED : {});
  instances[kind] = instance;
  const handle = await duckdb.connect(await instance.database);
  const interrupt = (): void => duckdb.interrupt(handle);
  signal?.addEventListener('abort', interrupt);
  try {
    await duckdb.query(handle, "SET TimeZone = 'UTC'");
    return await work(new Database(handle, signal));
  } finally {
    signal?.removeEventListener('abort', interrupt);
    duckdb.disconnect_sync(handle);
    if (uncollectedBytes >= MAX_UNCOLLECTED_BYTES) {
      uncollectedBytes = 0;
      collectGarbage();
    }
  }
}

/** One connection, for one statement at a time. Its temporary tables are dropped when it closes. */
export class Database {
  readonly #handle: duckdb.Connection;
  readonly #signal: AbortSignal | undefined;

  constructor(handle: duckdb.Connection, signal: AbortSignal | undefined) {
    this.#handle = handle;
    this.#signal = signal;
  }

  /** The whole result, as one record batch. */
  async query(sql: string, parameters?: Parameters): Promise<Table> {
    const result = await this.#execute(sql, parameters);
    const names = Array.from({ length: duckdb.column_count(result) }, (_, index) => duckdb.column_name(result, index));
    const collectors = names.map((name, index) => collectorFor(duckdb.column_logical_type(result, index), name));
    let length = 0;
    for await (const chunk of this.#fetch(result)) {
      for (const [index, collector] of collectors.entries()) collector.add(chunk.vectors[index], [[0, chunk.count]]);
      length += chunk.count;
    }
    const schema = new Schema(names.map((name, index) => new Field(name, collectors[index].type, true)));
    const children = collectors.map((collector) => collector.finish());
    return new Table(schema, [batchOf(schema, children, length)]);
  }

  /** The result as DuckDB's own vectors. */
  async chunks(sql: string): Promise<Chunk[]> {
    const chunks: Chunk[] = [];
    for await (const chunk of this.#fetch(await this.#execute(sql))) chunks.push(chunk);
    return chunks;
  }

  /** A small result as plain objects. */
  async rows<Row>(sql: string): Promise<Row[]> {
    return (await this.query(sql)).toArray().map((row) => row.toJSON());
  }

  async run(sql: string): Promise<void> {
    await this.#execute(sql);
  }

  /** Throws if the statement's names or types are wrong, without running it. */
  async check(sql: string): Promise<void> {
    duckdb.destroy_prepare_sync(await duckdb.prepare(this.#handle, sql));
  }

  /**
   * Creates the temporary table `name`, whose `rowid` is the row's index. DuckDB ignores the case of column names and
   * rejects an empty one, so pass `columnNames` when the table's names come from a user.
   */
  async load(name: string, table: Table, columnNames?: readonly string[]): Promise<void> {
    const columns = table.schema.fields.map(
      (field, index) => `${identifier(columnNames?.[index] ?? field.name)} ${sqlTypeOf(field.type, field.name)}`,
    );
    await this.run(`CREATE OR REPLACE TEMP TABLE ${identifier(name)} (${columns.join(', ')})`);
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

  // A streamed result would use less memory, but the C API ends a stream that fails midway as if it were complete.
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
