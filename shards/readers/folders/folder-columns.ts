/**
 * Columns that come from folder names. The driver infers their types and filters the files. A reader reads those files
 * as usual, and reports how many rows of each partition came from each file, so that the columns can be added.
 */
import { sep } from 'node:path';
import { inspect } from 'node:util';
import { isRemote } from '../../../src/storage/index.ts';
import { decodeTable, encodeTable } from '../../arrow/ipc.ts';
import { columnsOf, pickColumns, tableOf, withColumns } from '../../arrow/table.ts';
import { takeRows } from '../../arrow/take.ts';
import type { Lineage } from '../../core/lineage.ts';
import { builder } from '../../core/remote.ts';
import type { ListedFile } from '../files/list.ts';
import type { TableReadOptions } from '../options.ts';
import type { Expectations } from '../text/expected.ts';
import type { ColumnType } from '../text/values.ts';
import { type FolderKey, isKeyName, parseFolderKey } from './names.ts';
import { dataOfTexts, PARSERS, typeOf } from './values.ts';
import { testOf } from './where.ts';

export type FolderOptions = Pick<TableReadOptions, 'partitionCols' | 'where' | 'dtype' | 'columns'> & {
  readonly like?: Expectations;
};

/** Consecutive rows of a partition that come from the file of this name. */
export interface FileRun {
  readonly name: string;
  readonly rows: number;
}

const MAX_LISTED = 10;
/** Months, days and hours are padded to two digits. Anything longer is likely to be a code. */
const CODE = /^0\d{2,}$/;

/** The keys of the consecutive `key=value` folders directly above the file, outermost first. */
function keysAbove({ path }: ListedFile): FolderKey[] {
  const folders = path.split(isRemote(path) ? '/' : sep).slice(0, -1);
  return folders.slice(folders.findLastIndex((name) => !isKeyName(name)) + 1).map(parseFolderKey);
}

export class FolderColumns {
  readonly names: readonly string[];
  /** The files that pass `where`. */
  readonly files: readonly ListedFile[];
  readonly warnings: string[] = [];
  readonly #subject: string;
  readonly #options: FolderOptions;
  readonly #texts = new Map<string, Map<string, string | null>>();
  readonly #types = new Map<string, ColumnType | undefined>();

  constructor(subject: string, listed: readonly ListedFile[], options: FolderOptions) {
    const { partitionCols } = options;
    this.#subject = subject;
    this.#options = options;
    for (const file of listed) {
      const above = partitionCols === false ? [] : keysAbove(file);
      const keys = partitionCols ? above : above.slice(above.length - file.depth);
      const texts = new Map(keys);
      if (texts.size < keys.length) {
        const [twice] = keys.find(([name], at) => keys.findLastIndex(([other]) => other === name) > at) as FolderKey;
        throw new Error(`${subject}: two folders above ${file.name} are named after "${twice}". Rename one.`);
      }
      this.#texts.set(file.name, texts);
    }
    this.names = [...new Set([...this.#texts.values()].flatMap((texts) => [...texts.keys()]))];
    // All files count, so that a type does not depend on `where`.
    for (const name of this.names) this.#types.set(name, this.#typeOf(name, listed));
    this.files = this.#chosen(listed);
  }

  /** The columns that this file's folders give. */
  namesFor(file: { readonly name: string }): string[] {
    return [...(this.#texts.get(file.name)?.keys() ?? [])];
  }

  /** Formats that store their own types accept `dtype` only for folder columns. */
  checkDtypeIsForFolders(): void {
    const { dtype = {} } = this.#options;
    const other = Object.keys(typeof dtype === 'string' ? {} : dtype).find((name) => !this.names.includes(name));
    if (other === undefined && (typeof dtype !== 'string' || this.names.length > 0)) return;
    throw new TypeError(
      `${this.#subject}: these files store their own types, so \`dtype\` applies only to columns from folder names, ` +
        `and ${other === undefined ? 'there are none' : `"${other}" is not one of them`}.`,
    );
  }

  /** By default a glob or a list gets no folder columns. This names the ones that are not among `known`. */
  ignoredColumnsWarning(known: ReadonlySet<string>): string | undefined {
    const { partitionCols, columns } = this.#options;
    if (partitionCols !== undefined) return undefined;
    const keys = this.files.flatMap((file) => (file.isFromGlobOrList ? keysAbove(file) : []));
    const ignored = [...new Set(keys.map(([name]) => name))].filter(
      (name) => !known.has(name) && (columns?.includes(name) ?? true),
    );
    if (ignored.length === 0) return undefined;
    return (
      `the folder names give ${ignored.map((name) => `"${name}"`).join(', ')}, which a glob or a list of paths does not read as columns by default. ` +
      'Pass `partitionCols: true` to read them, or `partitionCols: false` to silence this warning.'
    );
  }

  /** Adds the folder columns and selects exactly `names`. Releases `read` if it returns a new node. */
  async addTo(read: Lineage, runs: readonly (readonly FileRun[])[], names: readonly string[]): Promise<Lineage> {
    const wanted = this.names.filter((name) => names.includes(name));
    if (wanted.length === 0) return read;
    const files = [...this.#texts.keys()];
    const rowOf = new Map(files.map((name, row) => [name, row]));
    const textsOf = (name: string): (string | null)[] => files.map((file) => this.#textOf(file, name));
    const byFile = tableOf(wanted.map((name) => [name, dataOfTexts(textsOf(name), this.#types.get(name))]));
    const adding = addFolderColumns.on(read.driver, (partition) => {
      const rows = Uint32Array.from(runs[partition], ({ name }) => rowOf.get(name) as number);
      return { values: encodeTable(takeRows(byFile, rows)), counts: runs[partition].map((run) => run.rows), names };
    });
    return read.derive(adding).finally(() => read.release());
  }

  #textOf(file: string, name: string): string | null {
    return this.#texts.get(file)?.get(name) ?? null;
  }

  #distinct(name: string, files: readonly ListedFile[]): (string | null)[] {
    return [...new Set(files.map((file) => this.#textOf(file.name, name)))];
  }

  #typeOf(name: string, files: readonly ListedFile[]): ColumnType | undefined {
    const { dtype = {}, like, columns } = this.#options;
    const texts = this.#distinct(name, files).filter((text) => text !== null);
    const isRead = columns?.includes(name) ?? true;
    const given = typeof dtype === 'string' ? isRead && dtype : Object.hasOwn(dtype, name) && dtype[name];
    if (given) {
      const invalid = texts.find((text) => PARSERS[given](text) === undefined);
      if (invalid === undefined) return given;
      throw new Error(
        `${this.#subject}: a folder gives "${name}" the value ${inspect(invalid)}, which is not a valid ${given}. Change its \`dtype\`.`,
      );
    }
    if (like?.columns.get(name)?.type === 'string') return 'string';
    if (texts.length === 0) return undefined;
    const type = typeOf(texts);
    const code = texts.find((text) => CODE.test(text));
    if (code !== undefined && type !== 'string' && isRead) {
      this.warnings.push(
        `the folders' values of "${name}" are read as numbers, so ${code} loses its zeros. Set its \`dtype\` to 'string' to keep them, or to '${type}' to silence this warning.`,
      );
    }
    return type;
  }

  #chosen(listed: readonly ListedFile[]): readonly ListedFile[] {
    const { where = {}, partitionCols } = this.#options;
    let files = listed;
    for (const [name, condition] of Object.entries(where)) {
      if (!this.names.includes(name)) {
        const isIgnored = !partitionCols && listed.some((file) => keysAbove(file).some(([key]) => key === name));
        const known = this.names.length > 0 ? `They give ${this.names.map((own) => `"${own}"`).join(', ')}. ` : '';
        throw new RangeError(
          `${this.#subject}: \`where\` filters files by their folder names, which give no column "${name}". ` +
            (isIgnored ? 'Pass `partitionCols: true`.' : `${known}For other columns, filter the rows after the read.`),
        );
      }
      const test = testOf(condition, this.#types.get(name) ?? 'string', `${this.#subject}: in \`where\`, "${name}"`);
      const passing = files.filter((file) => test(this.#textOf(file.name, name)));
      if (passing.length === 0) {
        const texts = this.#distinct(name, files).map(String);
        const more = texts.length > MAX_LISTED ? ` and ${texts.length - MAX_LISTED} more` : '';
        throw new RangeError(
          `${this.#subject}: \`where\` matches no file. In the ${files === listed ? '' : 'remaining '}folders, ` +
            `"${name}" is ${texts.slice(0, MAX_LISTED).join(', ')}${more}.`,
        );
      }
      files = passing;
    }
    return files;
  }
}

/** Row `i` of `values` is repeated for the next `counts[i]` rows. */
export const addFolderColumns = builder<{ values: Uint8Array; counts: readonly number[]; names: readonly string[] }>(
  'addFolderColumns',
  ([table], { values, counts, names }) => {
    const rows = new Uint32Array(table.numRows);
    let start = 0;
    for (const [run, count] of counts.entries()) {
      rows.fill(run, start, start + count);
      start += count;
    }
    const whole = withColumns(table, columnsOf(takeRows(decodeTable(values), rows)));
    return tableOf(pickColumns(whole, names));
  },
);
