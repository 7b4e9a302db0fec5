/** The promises of src/storage, on S3. */

import { spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { lockFolder } from '../../src/checkpoint/lock.ts';
import { filesIn, filesMatching } from '../../src/storage/find.ts';
import {
  move,
  namesIn,
  open,
  openLog,
  read,
  readIfPresent,
  remove,
  replaceFile,
  replaceFolder,
  stat,
  writeFileSet,
} from '../../src/storage/index.ts';
import { readFileSet } from '../../src/storage/read-file-set.ts';
import { KEYS } from './minio.ts';
import { errorBody, flaky } from './proxy.ts';
import { errorOf, THOROUGH, useBucket } from './support.ts';

const { proxy, sdk, Bucket, root, put, get, keysIn, prefix, contentsOf } = await useBucket();

function localFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'shardfit-store-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

async function bytesOf({ path, ...version }, start = 0, end = version.size) {
  const [file, bytes] = [await open(path, version), Buffer.alloc(end - start)];
  await file.readInto(bytes, start).finally(file.close);
  return bytes;
}

/** A folder as a reader finds it. */
async function found(folder) {
  const files = await filesIn(folder, true);
  return Object.fromEntries(await Promise.all(files.map(async (file) => [file.below, String(await bytesOf(file))])));
}

describe.each([
  ['the disk', async () => localFolder()],
  ['S3', prefix],
])('on %s', (_, fresh) => {
  test('files are written, found, moved and removed under awkward names', async () => {
    const folder = await fresh();
    const names = ['a b+c.csv', 'k=50%25/é😀.csv', 'q?x&y#z', "it's <b>", 'empty'];
    for (const name of names) await replaceFile(`${folder}/in/${name}`, name === 'empty' ? '' : name);
    expect((await namesIn(`${folder}/in`)).sort()).toEqual(names.map((name) => name.split('/')[0]).sort());
    expect(await stat(`${folder}/in/empty`)).toMatchObject({ kind: 'file', size: 0 });
    expect((await stat(`${folder}/in/`)).kind).toBe('folder');
    expect(await stat(`${folder}/i`)).toBeUndefined();

    for (const name of names) await move(`${folder}/in/${name}`, `${folder}/out/${name}`);
    expect(await found(`${folder}/out`)).toEqual({
      ...Object.fromEntries(names.map((name) => [name, name])),
      empty: '',
    });
    expect(await readIfPresent(`${folder}/in/empty`)).toBeUndefined();
    await replaceFile(`${folder}/outer`, 'stays');
    await remove(`${folder}/out`);
    expect(await found(folder)).toEqual({ outer: 'stays' });
  });

  test('globs match the same files', async () => {
    const folder = await fresh();
    const names = ['a1.csv', 'a2.csv', 'b1.tsv', '.a3.csv', 'x/a4.csv', 'x/y/a5.csv', 'xz/a6.csv', '.git/a7.csv'];
    await replaceFolder(
      `${folder}/t`,
      names.map((name) => [name, name]),
    );
    const matching = async (pattern) =>
      (await filesMatching(`${folder}/t/${pattern}`))
        .map(({ path }) => /\d/.exec(path.slice(folder.length))[0])
        .sort()
        .join('');
    const patterns = ['*.csv', 'a?.*', '**/a*.csv', 'x*/*.csv', '{x/y,xz}/*', 'a[2-9].csv', '@(a2|b1).*', 'x/**'];
    expect(await Promise.all(patterns.map(matching))).toEqual(['12', '12', '12456', '46', '56', '2', '12', '45']);
  });

  test('a log goes on where it is told to', async () => {
    const path = `${await fresh()}/log`;
    for (const [keptBytes, record] of [
      [undefined, 'one\ntw'],
      [4, 'two\n'],
      [undefined, 'three\n'],
    ]) {
      const log = await openLog(path, keptBytes);
      for (const letter of record) log.append(letter);
      await log.sync();
    }
    expect(String(await read(path))).toBe('one\ntwo\nthree\n');
  });
});

test("the empty objects that mark other programs' folders are no files", async () => {
  const folder = await prefix({ 'a/': '', b_$folder$: '', 'b/data': 'x', empty: '' });
  expect(await found(folder)).toEqual({ 'b/data': 'x', empty: '' });
});

test('a bucket, or a name that ends with a slash, is not taken for a file', async () => {
  for (const path of [root, `${root}/`, `${root}/models/`]) {
    await expect(replaceFile(path, 'x')).rejects.toThrow(`${path} could not be written: it is a folder`);
    await expect(read(path)).rejects.toThrow(`${path} could not be read: it is a folder`);
  }
});

test('a listing follows its pages, also past an empty one', async () => {
  const pages = [['a', 'b'], [], ['c']];
  proxy.fault = ({ query }) => {
    const page = Number(query.get('continuation-token'));
    const objects = pages[page].map((name) => `<Contents><Key>paged/${name}</Key></Contents>`).join('');
    const more = `<IsTruncated>${page < 2}</IsTruncated><NextContinuationToken>${page + 1}</NextContinuationToken>`;
    return { status: 200, body: `<ListBucketResult>${objects}${more}</ListBucketResult>` };
  };
  expect(await namesIn(`${root}/paged`)).toEqual(['a', 'b', 'c']);
});

describe('a large file', () => {
  const large = randomBytes(17 * 2 ** 20 + 5);
  const pieces = [large.subarray(0, 3), large.subarray(3, 2 ** 24 + 9), large.subarray(2 ** 24 + 9)];
  const unfinishedUploads = async () => (await sdk.listMultipartUploads({ Bucket })).Uploads ?? [];

  test('arrives whole though parts are damaged and the last answer is lost', async () => {
    const path = `${await prefix()}/large`;
    const spoilt = new Set();
    proxy.fault = ({ method, query }) => {
      const step = `${method} ${query.get('partNumber')}`;
      if (!query.has('uploadId') || spoilt.has(step)) return undefined;
      spoilt.add(step);
      return method === 'PUT' ? 'damage upload' : 'lose answer';
    };
    await replaceFile(path, pieces);
    expect(spoilt.size).toBe(4);
    expect((await get(path)).equals(large)).toBe(true);
  });

  test('leaves the old one, and no parts, when its content or the store fails', async () => {
    const path = `${await prefix({ large: 'old' })}/large`;
    const own = new Error('The content failed.');
    let closed = 0;
    async function* content(error?) {
      try {
        yield* pieces;
        if (error) throw error;
      } finally {
        closed++;
      }
    }
    expect(await errorOf(replaceFile(path, content(own)))).toBe(own);
    for (const isRefused of [(query) => query.get('partNumber') === '2', (query) => query.has('uploads')]) {
      proxy.fault = ({ query }) =>
        isRefused(query) ? { status: 403, body: errorBody('AccessDenied', 'No') } : undefined;
      await expect(replaceFile(path, content())).rejects.toThrow(`${path} could not be written (AccessDenied)`);
    }
    expect([String(await get(path)), await unfinishedUploads(), closed]).toEqual(['old', [], 3]);
  });
});

describe('a read', () => {
  const data = randomBytes(100_000);
  const listed = async () => (await filesIn(await prefix({ data }), false))[0];

  test('asks only for the rest after a dropped connection', async () => {
    const file = await listed();
    proxy.seen.length = 0;
    proxy.fault = () => (proxy.seen.length < 3 ? 'cut answer' : undefined);
    expect((await bytesOf(file, 20_000)).equals(data.subarray(20_000))).toBe(true);
    expect(proxy.seen.map(({ headers }) => headers.range)).toEqual(
      [20_000, 60_000, 80_000].map((start) => `bytes=${start}-99999`),
    );
  });

  test.each([
    ['replaced by as many bytes', (path) => put(path, randomBytes(data.length))],
    ['replaced by fewer', (path) => put(path, 'short')],
    ['removed', (path) => sdk.deleteObject({ Bucket, Key: path.slice(root.length + 1) })],
  ])('refuses an object that is %s between two attempts', async (_, change) => {
    const file = await listed();
    proxy.seen.length = 0;
    proxy.fault = async () => (proxy.seen.length === 1 ? 'cut answer' : void (await change(file.path)));
    await expect(bytesOf(file)).rejects.toThrow(`${file.path} has been changed or removed since it was opened`);
  });

  test('refuses the answer of a store that ignores its condition', async () => {
    const file = await listed();
    proxy.fault = () => ({ status: 200, body: 'x'.repeat(data.length) });
    await expect(bytesOf(file)).rejects.toThrow('has been changed or removed');
  });
});

describe('an error', () => {
  const operations = (folder) => [
    () => stat(`${folder}/file`),
    () => read(`${folder}/file`),
    () => namesIn(folder),
    () => replaceFile(`${folder}/file`, 'x'),
    () => replaceFolder(folder, []),
  ];
  const expectEach = async (folder, message, secrets = []) => {
    for (const operation of operations(folder)) {
      const error = await errorOf(operation());
      expect(error.message).toContain(folder);
      expect(error.message).toMatch(message);
      const everything = inspect(error, { depth: null, showHidden: true });
      for (const secret of [...Object.values(KEYS), ...secrets]) expect(everything).not.toContain(secret);
    }
  };

  test('names a missing bucket', () =>
    expectEach('s3://no-such-bucket/x', /there is no bucket "no-such-bucket" at 127/));

  test.each([
    ['AWS_ACCESS_KEY_ID', 'dummy-unknown-key', /does not know the access key/],
    ['AWS_SECRET_ACCESS_KEY', 'dummy-wrong-secret', /secret key does not match/],
    ['AWS_SESSION_TOKEN', 'dummy-wrong-token', /session token is not valid/],
    ['AWS_ACCESS_KEY_ID', undefined, /no valid AWS credentials were found/],
  ])('says at once what is wrong when %s is %s', async (name, value, message) => {
    vi.stubEnv(name, value);
    await expectEach(await prefix(), message, [value].filter(Boolean));
    expect(proxy.seen.length).toBeLessThanOrEqual(6);
  });

  test('leaves out the keys that a store quotes', async () => {
    vi.stubEnv('AWS_SESSION_TOKEN', 'dummy-token');
    proxy.fault = ({ headers }) => ({
      status: 400,
      body: errorBody('Odd', `Cannot parse ${headers['x-amz-security-token']} and ${headers.authorization}`),
    });
    await expectEach(await prefix(), /status 400: Cannot parse \*\*\* and /, ['dummy-token']);
  });

  test.each([
    ['busy', /answered with status 503 at the last of 3 attempts/],
    ['reset', /the request to 127\.0\.0\.1:\d+ failed at the last of 3 attempts/],
  ])('comes after a bounded number of attempts when the store stays %s', async (fault, message) => {
    vi.stubEnv('AWS_MAX_ATTEMPTS', '3');
    proxy.fault = () => fault;
    await expectEach(await prefix(), message);
    expect(proxy.seen.length).toBe(3 * 5);
  });

  test('tells a server that is no store from an empty folder', async () => {
    proxy.fault = () => ({ status: 200, body: '<html><body>Welcome</body></html>' });
    await expect(namesIn(await prefix())).rejects.toThrow('could not be listed');
  });
});

describe('a kill between any two requests', () => {
  const deadPid = spawnSync('true').pid;

  /** Each state of the folder that `write` passes through, as a copy whose owner has died. */
  async function statesOf(folder, write) {
    const states = new Map();
    let turn = Promise.resolve();
    proxy.fault = ({ method }) => {
      if (method === 'GET' || method === 'HEAD') return undefined;
      turn = turn.then(async () => {
        // Another request may remove an object meanwhile. The state after that is seen before the next one.
        const contents = await contentsOf(folder).catch(() => undefined);
        if (contents) states.set(JSON.stringify(contents), contents);
      });
      return turn;
    };
    await write(folder);
    proxy.fault = undefined;
    const asKilled = (contents) =>
      Object.entries(contents).map(([key, bytes]) => [key.replace(`-${process.pid}-`, `-${deadPid}-`), bytes]);
    const chosen = [...states.values()].filter((_, index) => THOROUGH || index % 4 === 2);
    return Promise.all(chosen.map((contents) => prefix(Object.fromEntries(asKilled(contents)))));
  }

  test('leaves a folder old or new, and the next write clears up', async () => {
    const older = { a: 'old a', 'k=1/b': 'old b', c: 'old c' };
    const newer = { a: 'new a', 'k=2/b': 'new b' };
    const folder = await prefix(older);
    const outcomes = new Set();
    for (const state of await statesOf(folder, (path) => replaceFolder(path, Object.entries(newer)))) {
      const files = await found(state);
      expect([older, newer]).toContainEqual(files);
      outcomes.add(files.a);
      // From above, and by a glob.
      const above = await filesMatching(`${state}*/**/b`);
      expect(String(await bytesOf(above.find(({ path }) => path.startsWith(`${state}/`))))).toBe(
        files.a.replace(/a$/, 'b'),
      );
      await replaceFolder(state, [['d', 'next']]);
      expect(await keysIn(state)).toEqual(['d']);
    }
    expect(outcomes.size).toBe(2);
    expect(await keysIn(folder)).toEqual(Object.keys(newer));
  });

  test('leaves a set of files old or new, also for a program that goes by its index', async () => {
    const save = (age) => (folder) =>
      writeFileSet(`${folder}/manifest.json`, {
        header: { age },
        files: { weights: Buffer.from(age), index: Buffer.from(`${age} weights`) },
        index: { name: 'index', refersTo: ['weights'], pointingInto: (sub) => Buffer.from(`${age} ${sub}/weights`) },
      });
    const folder = await prefix({ notes: 'mine' });
    await save('old')(folder);
    const outcomes = new Set();
    for (const state of await statesOf(folder, save('new'))) {
      const { header, files } = await readFileSet(`${state}/manifest.json`, () => {});
      expect(String(files.get('weights'))).toBe(header.age);
      outcomes.add(header.age);
      const [age, weights] = String(await get(`${state}/index`)).split(' ');
      expect(String(await get(`${state}/${weights}`))).toBe(age);
      await save('next')(state);
      expect(await keysIn(state)).toEqual(['index', 'manifest.json', 'notes', 'weights']);
    }
    expect(outcomes.size).toBe(2);
  });
});

test('a folder whose content fails stays as it was', async () => {
  const folder = await prefix({ a: 'old' });
  async function* failing() {
    yield ['a', 'new'];
    throw new Error('The content failed.');
  }
  await expect(replaceFolder(folder, failing())).rejects.toThrow('The content failed.');
  expect(await contentsOf(folder)).toEqual({ a: Buffer.from('old') });
});

describe('a lock', () => {
  test('has one holder at a time, on a flaky network too', async () => {
    const folder = await prefix();
    proxy.fault = flaky(4);
    const outcomes = await Promise.allSettled([0, 1, 2].map(() => lockFolder(folder)));
    const held = outcomes.flatMap(({ value }) => value ?? []);
    expect(held.length).toBeLessThanOrEqual(1);
    const holder = held[0] ?? (await lockFolder(folder));
    await expect(lockFolder(folder)).rejects.toThrow(`Another fit (process ${process.pid} on`);
    await holder.release();
    expect(await keysIn(folder)).toEqual([]);
  });

  test('of another host holds while it beats, and is taken over once it is silent', async () => {
    const name = '.lock-elsewhere-7-1-abcdef12-node9';
    const folder = await prefix({ [name]: '' });
    let beats = 0;
    proxy.fault = async ({ path }) => {
      if (path.endsWith(`pulse${name}`)) await put(`${folder}/.shardfit-pulse${name}`, `${beats++}`);
    };
    await expect(lockFolder(folder, 5000)).rejects.toThrow('Another fit (process 7 on node9)');
    proxy.fault = undefined;
    await (await lockFolder(folder, 200)).release();
    expect(await keysIn(folder)).toEqual([]);
  });

  test('that was taken over does not come back with its next beat', async () => {
    const folder = await prefix();
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
    const lock = await lockFolder(folder);
    const [claim] = await keysIn(folder);
    await remove(`${folder}/${claim}`);
    vi.advanceTimersByTime(3000).useRealTimers();
    await expect.poll(() => keysIn(folder), { timeout: 60_000 }).toEqual([`.shardfit-pulse${claim}`]);
    await expect(lock.confirm()).rejects.toThrow('another fit has taken it over');
    await lock.release();
    expect(await keysIn(folder)).toEqual([]);
  });
});
