import { z } from 'zod';
import { XShards } from '../../xshards.ts';
import type { Paths } from '../files/list.ts';
import { namesOption, type TextReadOptions, textReadOptions } from '../options.ts';
import { Read } from '../read.ts';
import { defineReader } from '../registry.ts';
import { Chunker } from '../text/chunks.ts';
import { findBodies, readText } from '../text/read-text.ts';
import type { CsvLayout } from './layout.ts';
import { csvBoundaries } from './tokeniser.ts';

export interface ReadCsvOptions extends TextReadOptions {
  /** Whether the first row names the columns. Default: told from the rows. Without one they are "0", "1", … */
  readonly header?: boolean;
  /** Names for all the fields of a row, in place of the header's. */
  readonly names?: readonly string[];
  /** Default: whichever of comma, semicolon, tab and bar divides the rows evenly. */
  readonly sep?: string;
  /** Default: `"`. With `''`, quotes are plain text. */
  readonly quote?: string;
  /** What stands before a quote inside quotes. Default: the quote itself. */
  readonly escape?: string;
  /** Lines that begin with this character are left out. */
  readonly comment?: string;
  /** Lines above the table. Default: titles and notes above a header are found. */
  readonly skipRows?: number;
  /** Rows between the header and the data, such as one of units. */
  readonly skipBelowHeader?: number;
  /** Lines below the table, such as one of totals, not counting empty ones. */
  readonly skipFooter?: number;
}

const character = z
  .string()
  .regex(/^[\t -~]?$/, 'it must be one ASCII character')
  .optional();

export const csvOptions = textReadOptions
  .extend({
    header: z.boolean().optional(),
    names: namesOption.optional(),
    sep: character.refine((sep) => sep !== '', 'it must be one ASCII character'),
    quote: character,
    escape: character,
    comment: character,
    skipRows: z.int().min(0).optional(),
    skipBelowHeader: z.int().min(0).max(50).optional(),
    skipFooter: z.int().min(0).max(1000).optional(),
  })
  .refine(({ sep, quote = '"', escape: escaper, comment }) => {
    const marks = [sep, quote, escaper === quote ? '' : escaper, comment].filter(Boolean);
    return new Set(marks).size === marks.length;
  }, '`sep`, `quote`, `escape` and `comment` must be different characters');

const definition = defineReader({ name: 'readCsv', endings: /\.(csv|tsv)$/i, schema: csvOptions, read: readCsv });

/** Reads CSV or TSV files, gzipped or not, into shards of one schema. */
export async function readCsv(paths: Paths, options?: ReadCsvOptions): Promise<XShards> {
  const read = await Read.open(definition, paths, options);
  const { findTable } = await import('./layout.ts');
  const bodies = await findBodies<CsvLayout>(read, (file, first) =>
    findTable('readCsv', file, read.options, first?.names),
  );
  const names = read.columnsAmong(bodies.map(({ file, layout }) => ({ file, names: layout.names })));
  const lineage = await readText(read, {
    bodies,
    chunker: new Chunker<CsvLayout>('readCsv', csvBoundaries),
    columns: names.map((name) => ({ name })),
    separator: bodies[0].layout.sep,
    verifiesBoundaries: true,
    names: read.options.names,
    parse: (call, request) => call('parseCsv', request),
  });
  return XShards.wrap(lineage);
}
