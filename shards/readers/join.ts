import { Field, Null, Schema, type Table } from 'apache-arrow';
import { conformTable } from '../arrow/cast.ts';
import { concatTables } from '../arrow/concat.ts';
import { emptyTable } from '../arrow/ipc.ts';
import { unifySchemas } from '../arrow/unify.ts';

/** Joins rows from several files into a table of exactly these columns. What a file lacks is null. */
export function joinParts(parts: readonly Table[], names: readonly string[]): Table {
  const wanted = new Schema(names.map((name) => new Field(name, new Null(), true)));
  const schema = unifySchemas([wanted, ...parts.map((part) => part.schema)]);
  return parts.length === 0 ? emptyTable(schema) : concatTables(parts.map((part) => conformTable(part, schema)));
}
