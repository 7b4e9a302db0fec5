import type { XShards } from '../xshards.ts';
import * as readers from './all.ts';
import { hasEnding, listFiles, type Paths } from './files/list.ts';
import { type ReaderDefinition, readerDefinitionOf } from './registry.ts';

const READERS = Object.values(readers).map(readerDefinitionOf);

/** Callers pass these whatever the format, though files that store their own types do not need them. */
const DROPPED_IF_UNKNOWN = ['like', 'legacyMarkers'];

/** The reader whose file endings cover the most bytes. CSV if no file has a known ending. */
async function readerFor(paths: Paths): Promise<ReaderDefinition> {
  const files = await listFiles('Reading data', paths, { endings: /./, recursive: true });
  const bytesFor = ({ endings }: ReaderDefinition): number =>
    files.reduce((sum, { name, size }) => sum + (hasEnding(name, endings) ? size + 1 : 0), 0);
  const csv = readerDefinitionOf(readers.readCsv);
  return READERS.reduce((best, reader) => (bytesFor(reader) > bytesFor(best) ? reader : best), csv);
}

/** Calls the reader for the files' endings, which validates the options. */
export async function readByEnding(paths: Paths, options: object = {}): Promise<XShards> {
  const { read, schema } = await readerFor(paths);
  const given = Object.entries(options).filter(
    ([name, value]) => value !== undefined && (name in schema.shape || !DROPPED_IF_UNKNOWN.includes(name)),
  );
  return read(paths, Object.fromEntries(given));
}
