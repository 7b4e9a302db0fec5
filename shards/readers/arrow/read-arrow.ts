import { ChangedFileError, concurrently } from '../../../src/storage/index.ts';
import { namesOf } from '../../core/columns.ts';
import { defaultPartitions } from '../../core/partitioning.ts';
import { XShards } from '../../xshards.ts';
import type { Paths } from '../files/list.ts';
import { extentBytes } from '../files/source.ts';
import { unpacked } from '../files/unpack.ts';
import { type TableReadOptions, tableReadOptions } from '../options.ts';
import { Read } from '../read.ts';
import { defineReader } from '../registry.ts';
import { assignRowGroups } from '../row-groups.ts';
import { withVectorsAsLists } from '../spark-vectors.ts';
import { withTensors } from '../tensors.ts';
import type { ArrowSlice } from './decode.ts';
import { contentsOf } from './messages.ts';

const definition = defineReader({
  name: 'readArrow',
  endings: /\.(arrow|arrows|feather|ipc)$/i,
  schema: tableReadOptions,
  read: readArrow,
});

/** Reads Arrow IPC files (Feather 2) and streams, by record batch. */
export async function readArrow(paths: Paths, options?: TableReadOptions): Promise<XShards> {
  const read = await Read.open(definition, paths, options);
  read.folders.checkDtypeIsForFolders();
  const files = await unpacked(read.files);
  const contents = await concurrently(files, (file) =>
    contentsOf(file).catch((error: NodeJS.ErrnoException) => {
      // An I/O error says nothing about the file's format.
      if (error.path || error instanceof ChangedFileError) throw error;
      throw new Error(`readArrow: ${file.name} is not a complete Arrow IPC file or stream: ${error.message}.`);
    }),
  );
  const names = read.columnsAmong(files.map((file, index) => ({ file, names: namesOf(contents[index].schema) })));
  // Arrow's JavaScript library would fill a column without a name with nulls.
  if (names.some((name) => !name)) {
    throw new Error('readArrow: a column has an empty name. Name it in the file, or leave it out with `columns`.');
  }
  const groups = contents.flatMap(({ header, batches, dictionaries }) =>
    batches.map(({ rows, needs, ...batch }) => ({ rows, header, batch, needs, dictionaries })),
  );
  const rows = groups.reduce((sum, group) => sum + group.rows, 0);
  const count = read.options.partitions ?? defaultPartitions(rows, extentBytes(groups.map(({ batch }) => batch)));
  const noRows: ArrowSlice = { name: files[0].name, header: contents[0].header, messages: [], from: 0, to: 0 };
  const slices = assignRowGroups(groups, count).map((assigned): ArrowSlice[] =>
    assigned.length === 0
      ? [noRows]
      : assigned.map(({ group: { header, batch, needs, dictionaries }, from, to }) => {
          return { name: batch.file.name, header, messages: [...dictionaries.slice(0, needs), batch], from, to };
        }),
  );
  const lineage = await read.build(
    slices.map((own) => own.flatMap(({ messages }) => messages)),
    (call, reachable, job) => {
      const own = slices[job.partition].map((slice) => ({
        ...slice,
        messages: reachable.splice(0, slice.messages.length),
      }));
      return call('readArrow', { job, names, slices: own });
    },
  );
  const runs = slices.map((own) => own.map(({ name, from, to }) => ({ name, rows: to - from })));
  const whole = await read.withFolderColumns(lineage, runs);
  return XShards.wrap(await withTensors(await withVectorsAsLists(whole, (problem) => read.warn(problem))));
}
