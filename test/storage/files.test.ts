import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { tableOf } from '../../shards/arrow/table.ts';
import { scratchFolder } from '../../shards/core/scratch.ts';
import { spillTables } from '../../shards/core/spill.ts';
import { Spool } from '../../shards/feed/spool.ts';
import { discardCopies, receiveBytes } from '../../shards/readers/files/access.ts';
import { sourceFile } from '../../shards/readers/files/source.ts';
import { unpacked } from '../../shards/readers/files/unpack.ts';
import { openLog, replaceFile, replaceFolder } from '../../src/storage/index.ts';
import { scratch } from '../summary/scratch.ts';
import { cutAtEachStep, limitFileSize, listing, systemError, watching } from './faults.ts';

// Here folders are replaced as on NFS or Windows.
vi.mock('../../src/storage/local/swap.ts', () => ({ swapPaths: async () => false }));

const pathHere = (path) => fileURLToPath(new URL(path, import.meta.url));
const textOf = (...path) => fs.readFileSync(join(...path), 'utf8');
const onPosix = test.skipIf(process.platform === 'win32');

describe('temporary files', () => {
  test('stay while their writer lives, and go at the next write after its kill', async () => {
    const dir = scratch();
    const child = spawn(process.execPath, [pathHere('stalled-writer.mjs'), dir], {
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    onTestFinished(() => void child.kill('SIGKILL'));
    await once(child.stdout, 'data');
    const temporary = fs.readdirSync(dir);
    expect(temporary).toHaveLength(2);
    for (const name of temporary) fs.utimesSync(join(dir, name), 0, 0);
    await replaceFile(join(dir, 'other'), '');
    expect(fs.readdirSync(dir)).toEqual([...temporary, 'other']);

    child.kill('SIGKILL');
    await once(child, 'exit');
    await replaceFile(join(dir, 'other'), '');
    expect(listing(dir)).toEqual(['other']);
  });

  test.each([
    ['another host', '.shardfit-elsewhere-1-1-0123abcd.tmp'],
    ['the first release', '.out.csv.0f8fad5b-d9cb-469f-a165-70867728950e.tmp'],
    ["the first release's checkpoints", '.checkpoint.partial'],
  ])("of %s go once they have long been untouched, unlike a user's", async (_, name) => {
    const dir = scratch();
    for (const each of [name, '.draft.tmp']) fs.writeFileSync(join(dir, each), '');
    await replaceFile(join(dir, 'out'), '');
    expect(listing(dir)).toContain(name);
    for (const each of [name, '.draft.tmp']) fs.utimesSync(join(dir, each), 0, 0);
    await replaceFile(join(dir, 'out'), '');
    expect(listing(dir)).toEqual(['.draft.tmp', 'out']);
  });

  test('of writes that overlap in one process do not meet', async () => {
    const path = join(scratch(), 'new', 'out');
    const contents = ['a', 'b', 'c', 'd'].map((letter) => letter.repeat(2 ** 20));
    await Promise.all(contents.map((content) => replaceFile(path, content)));
    expect(contents.includes(textOf(path))).toBe(true);
    expect(listing(join(path, '..'))).toEqual(['out']);
  });
});

describe('an error names the path and the cause', () => {
  const writers = [
    (path) => replaceFile(path, 'text'),
    (path) => replaceFolder(path, [['part', 'text']]),
    async (path) => (await openLog(path)).append('text'),
  ];

  test.each([
    ['EROFS', 'the file system is read-only'],
    ['ENOSPC', 'the disk is full'],
    ['EDQUOT', 'the disk quota is used up'],
    ['EACCES', 'there is no permission to write there'],
  ])('of %s, also when folders are yet to be made', async (code, reason) => {
    const dir = scratch();
    const refuse = ({ call }) => {
      throw systemError(code, call);
    };
    for (const path of [join(dir, 'out'), join(dir, 'a/b/out')]) {
      for (const write of writers) {
        await expect(watching(dir, refuse, () => write(path))).rejects.toMatchObject({
          code,
          message: `${path} could not be written: ${reason} (${code}).`,
        });
      }
    }
    expect(listing(dir)).toEqual([]);
  });

  onPosix('of a file where a folder is needed', async () => {
    const path = join(scratch(), 'file', 'below', 'out');
    await replaceFile(join(path, '../..'), '');
    for (const write of writers) await expect(write(path)).rejects.toThrow(`${path} could not be written: part of`);
  });

  onPosix('of temporary data', async () => {
    const zipped = join(scratch(), 'rows.csv.gz');
    fs.writeFileSync(zipped, gzipSync('more than five bytes'));
    const writes = [
      async () => spillTables([tableOf([])]),
      async () => new Spool(scratchFolder(), new Int32Array(8), 2, undefined, 64),
      async () => unpacked([await sourceFile(zipped, zipped)]),
      () =>
        receiveBytes({ copy: 'copy', position: 0, bytes: new Uint8Array(9) }).finally(() => discardCopies(['copy'])),
    ];
    onTestFinished(limitFileSize(5));
    for (const write of writes)
      await expect(write()).rejects.toThrow(new RegExp(`${scratchFolder()}.*size limit.*TMPDIR`));
    expect(listing(scratchFolder())).toEqual([]);
  });

  onPosix('of a result that the command cannot print whole', () => {
    const command = 'ulimit -f 1; "$0" "$1" schema > out.json';
    const { status, stderr } = spawnSync(
      'sh',
      ['-c', command, process.execPath, pathHere('../../dist/src/cli/main.js')],
      {
        cwd: scratch(),
        encoding: 'utf8',
      },
    );
    expect([status, stderr]).toEqual([1, expect.stringMatching(/standard output could not be written.*size limit/)]);
  });
});

onPosix('a link stays a link, and what is replaced keeps its permissions', async () => {
  const dir = scratch();
  fs.writeFileSync(join(dir, 'file'), 'old', { mode: 0o640 });
  fs.mkdirSync(join(dir, 'folder'), { mode: 0o700 });
  for (const name of ['file', 'folder']) fs.symlinkSync(name, join(dir, `to-${name}`));
  await replaceFile(join(dir, 'to-file'), 'new');
  await replaceFolder(join(dir, 'to-folder'), [['part', 'new']]);
  expect([textOf(dir, 'file'), textOf(dir, 'folder/part')]).toEqual(['new', 'new']);
  expect(['file', 'folder'].map((name) => fs.statSync(join(dir, name)).mode & 0o777)).toEqual([0o640, 0o700]);
});

onPosix('a pipe is written to, not replaced', async () => {
  const path = join(scratch(), 'pipe');
  spawnSync('mkfifo', [path]);
  const [text] = await Promise.all([fs.promises.readFile(path, 'utf8'), replaceFile(path, 'report')]);
  expect([text, fs.statSync(path).isFIFO()]).toEqual(['report', true]);
});

onPosix('where folders cannot trade names, a cut leaves the old one in place or beside it', async () => {
  const writer = (text) => (dir) =>
    replaceFolder(join(dir, 'out'), [
      ['a', text],
      ['b', text],
    ]);
  const start = scratch();
  await writer('the old')(start);
  const places = new Set();
  const expectWhole = (dir) => {
    const place = fs.existsSync(join(dir, 'out')) ? 'out' : 'out.shardfit-old';
    places.add(place);
    expect(textOf(dir, place, 'a') + textOf(dir, place, 'b')).toMatch(/^(the (old|new))\1$/);
  };
  await cutAtEachStep({
    start,
    folder: scratch,
    write: writer('the new'),
    failed({ dir, error, cause }) {
      expect(error.message).toContain(cause);
      expectWhole(dir);
    },
    async killed(dir) {
      expectWhole(dir);
      await writer('the new')(dir);
      expect(listing(dir)).toEqual(['out', 'out/a', 'out/b']);
    },
  });
  expect(places.size).toBe(2);
});
