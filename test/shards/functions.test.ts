import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import { reviveFunction } from '../../src/cluster/functions/revive.ts';
import { shipFunction } from '../../src/cluster/functions/ship.ts';
import { SharedValue, XShards } from '../../src/index.ts';
import { columnOf, ids, range, useCluster } from './harness.ts';
import { transformed } from './programs/transform.ts';

const on = useCluster();
const travelled = (fn, ...args) => reviveFunction(structuredClone(shipFunction(fn, 'test', args)));

describe('what a function takes along', () => {
  test('outer data and helpers, as they were when it was shipped', () => {
    const limits = { low: 1, scale: (value) => value * 10 };
    const isEven = (n) => n === 0 || isOdd(n - 1);
    const isOdd = (n) => n !== 0 && isEven(n - 1);
    const { abs } = Math;
    const performance = 'shadows a global';
    const copy = travelled((n) => [limits.scale(limits.low), isEven(abs(n)), performance]);
    limits.low = 2;
    expect(copy(-4)).toEqual([10, true, 'shadows a global']);
  });

  test('arguments keep Map, BigInt, Date and typed arrays', async () => {
    const args = [new Map([[1n, new Set(['a'])]]), 2n ** 70n, new Date(5), Float32Array.of(0.1), -0];
    expect(travelled((...given) => given, ...args)()).toEqual(args);
    const shards = await XShards.from(ids(1), on);
    const seen = await shards.withColumn(
      'x',
      (_, map, big, floats) => `${map.get(1n).has('a')} ${big} ${floats.BYTES_PER_ELEMENT}`,
      args[0],
      args[1],
      args[3],
    );
    expect(await columnOf(seen, 'x')).toEqual([`true ${2n ** 70n} 4`]);
  });

  test('methods and built-in functions travel too', () => {
    const metric = {
      async twice(n) {
        return 2 * n;
      },
    };
    expect(travelled(Math.sqrt)(9)).toBe(3);
    return expect(travelled(metric.twice)(2)).resolves.toBe(4);
  });

  class Model {
    factor = 2;
    scaler = () => this.factor;
  }
  const model = new Model();
  const settings = { nested: { model } };
  const indirect = () => model.factor;
  const bound = indirect.bind(null);
  let calls = 0;
  test.each([
    [() => model.factor, /outer variable "model", which is an instance of Model.*transformShard\(\(table, limit\)/],
    [() => settings, /"settings", which has a member "nested", which has a member "model", which is an instance/],
    [() => indirect(), /"indirect", which uses the outer variable "model"/],
    [() => new Model(), /"Model", which is a class/],
    [() => bound(), /"bound", which is a native or bound function/],
    [() => calls++, /assignment to the outer variable "calls"/],
    [model.scaler, /uses `this`/],
  ])('what cannot travel is named: %s', (fn, message) => {
    expect(() => shipFunction(fn, 'test')).toThrow(message);
  });

  test('collecting into an outer variable fails rather than lose the results', () => {
    const [list, seen] = [[], new Set()];
    expect(travelled(() => list.push(1))).toThrow(/not extensible/);
    expect(travelled(() => seen.add(1))).toThrow(/read-only/);
  });
});

test('a shared value goes to each executor once', async () => {
  const weights = new SharedValue(new Float64Array(100_000).map((_, index) => index * 2));
  const shards = await XShards.from(ids(16), { ...on, partitions: 8 });
  const { driver } = shards.lineage;
  const before = driver.traffic.sent;
  const looked = await shards.withColumn('a', (row) => weights.value[row.id]);
  const again = await looked.withColumn('b', (row, table) => row.a + table.value[1], weights);
  expect(await columnOf(again, 'b')).toEqual(range(16).map((id) => id * 2 + 2));
  expect((driver.traffic.sent - before) / weights.value.byteLength).toBeCloseTo(2, 0);
});

describe('the same transform under each tool', () => {
  const expected = '[{"price":1,"total":2.3,"label":"euro/EUR"},{"price":2,"total":4.3,"label":"euro/EUR"}]';
  const root = fileURLToPath(new URL('../..', import.meta.url));
  const tsx = join(root, 'node_modules/tsx/dist/cli.mjs');
  const tsc = join(root, 'node_modules/typescript/bin/tsc');

  function project(type) {
    const folder = mkdtempSync(join(tmpdir(), 'shardfit-program-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    cpSync(join(root, 'test/shards/programs'), folder, { recursive: true });
    writeFileSync(join(folder, 'package.json'), JSON.stringify({ type }));
    mkdirSync(join(folder, 'node_modules'));
    symlinkSync(root, join(folder, 'node_modules/shardfit'));
    symlinkSync(join(root, 'node_modules/fastest-levenshtein'), join(folder, 'node_modules/fastest-levenshtein'));
    return async (...args) => (await promisify(execFile)(process.execPath, args, { cwd: folder })).stdout.trim();
  }

  test('vitest', async () => expect(await transformed(XShards, on.cluster)).toBe(expected));

  test('tsx', async () => expect(await project('module')(tsx, 'main.ts')).toBe(expected));

  test.each([
    ['module', 'nodenext', 'es2022'],
    ['commonjs', 'commonjs', 'es2015'],
  ])('tsc, as a %s package', async (type, module, target) => {
    const node = project(type);
    await node(
      tsc,
      'main.ts',
      '--noCheck',
      '--noResolve',
      '--rewriteRelativeImportExtensions',
      '--module',
      module,
      '--target',
      target,
      'transform.ts',
      'prices.ts',
    );
    expect(await node('main.js')).toBe(expected);
  });

  test.runIf(process.allowedNodeEnvironmentFlags.has('--experimental-strip-types'))(
    "Node's type stripping",
    async () => {
      expect(await project('module')('--experimental-strip-types', 'main.ts')).toBe(expected);
    },
  );
});
