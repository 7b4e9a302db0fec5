/** The entry to DuckDB, which is loaded on first use. */
import type { Database } from './connection.ts';

export type { Database };

/** The part of a task's context that the database needs. The first use in a process fixes threads and memory. */
export interface DatabaseContext {
  readonly self: { readonly threads: number; readonly memoryBytes: number };
  readonly signal?: AbortSignal;
}

export async function withDatabase<Result>(
  context: DatabaseContext,
  work: (database: Database) => Promise<Result>,
): Promise<Result> {
  const { withConnection } = await import('./connection.ts');
  return withConnection(context, work);
}

/**
 * For SQL that users wrote. This database cannot open files or URLs. It has one thread, so that a rebuilt partition
 * sums its floats and outputs its rows in the same order as before.
 */
export async function withSealedDatabase<Result>(
  context: DatabaseContext,
  work: (database: Database) => Promise<Result>,
): Promise<Result> {
  const { withConnection } = await import('./connection.ts');
  return withConnection(context, work, 'sealed');
}
