import { createRequire } from 'node:module';
import { join } from 'node:path';
import type { Table } from 'apache-arrow';
import { isNumeric, isText } from '../arrow/layout.ts';
import { columnsOf } from '../arrow/table.ts';
import { valueReader } from '../arrow/values.ts';
import { namesOf } from '../core/columns.ts';

const PACKAGE = 'danfojs-node';

interface Danfo {
  DataFrame: new (rows: unknown[][], options: { columns: string[]; dtypes: string[] }) => object;
}

/** Resolves danfo from the user's file, so that frames are instances of the class that the user's code imports. */
export function locateDanfo(userFile: string): string {
  for (const base of [userFile, join(process.cwd(), 'main.js'), import.meta.url]) {
    try {
      return createRequire(base).resolve(PACKAGE);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'MODULE_NOT_FOUND') throw error;
    }
  }
  throw new Error(
    `transformDataFrame needs the package ${PACKAGE}, which is not installed. Run: npm install ${PACKAGE}`,
  );
}

export function frameFromTable(table: Table, userFile: string): object {
  const { DataFrame } = createRequire(import.meta.url)(locateDanfo(userFile)) as Danfo;
  const columns = columnsOf(table);
  const readers = columns.map(([name, data]) => {
    const read = valueReader(data);
    const missing = isNumeric(data.type) ? Number.NaN : null;
    return (row: number): unknown => frameValue(read(row), name) ?? missing;
  });
  const rows = Array.from({ length: table.numRows }, (_, row) => readers.map((read) => read(row)));
  // Without dtypes, danfo infers them from the first rows and takes the text "007" for a number.
  const dtypes = columns.map(([, { type }]) => {
    if (isText(type)) return 'string';
    if (isNumeric(type)) return String(type).startsWith('Float') ? 'float32' : 'int32';
    return String(type) === 'Bool' ? 'boolean' : 'undefined';
  });
  return new DataFrame(rows, { columns: namesOf(table.schema), dtypes });
}

function frameValue(value: unknown, column: string): unknown {
  if (typeof value !== 'bigint') return value;
  if (Number.isSafeInteger(Number(value))) return Number(value);
  throw new RangeError(
    `Column "${column}" holds ${value}, which a DataFrame cannot hold exactly. ` +
      `Make it text first: withColumn('${column}', (row) => String(row['${column}'])).`,
  );
}
