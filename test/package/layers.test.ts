import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path/posix';
import { fileURLToPath } from 'node:url';
import { globSync } from 'tinyglobby';
import { expect, test } from 'vitest';

const root = fileURLToPath(new URL('../..', import.meta.url));

/** What each module may import, beside itself and `SHARED`. The entry points may import anything. */
const BELOW = {
  'src/serve': ['src/estimator', 'src/storage', 'shards'],
  'src/estimator': [
    'src/training',
    'src/compiler',
    'src/keras',
    'src/backends',
    'src/model',
    'src/plan',
    'src/checkpoint',
    'src/summary',
    'src/history',
    'src/optim',
    'src/metrics',
    'src/cluster',
    'src/storage',
    'shards',
    'triggers',
  ],
  'src/training': ['src/backends', 'src/plan', 'src/optim', 'src/metrics', 'src/cluster', 'src/storage', 'shards'],
  'src/compiler': ['src/backends', 'src/model', 'src/plan'],
  'src/keras': ['src/model'],
  'src/backends': ['src/model', 'src/optim', 'src/plan'],
  'src/model': ['src/plan'],
  shards: ['src/cluster', 'src/storage'],
  'src/checkpoint': ['src/storage', 'src/history'],
  'src/optim': ['src/history'],
  triggers: ['src/history'],
  'src/summary': ['src/storage'],
};
const SHARED = ['src/options', 'src/arithmetic', 'src/wording', 'src/platform'];
const ENTRY_POINTS = ['src/index.ts', 'src/cli', 'src/executor'];

const moduleOf = (path) =>
  path
    .split('/')
    .slice(0, path.startsWith('src/') ? 2 : 1)
    .join('/');

const sources = globSync('{src,shards,triggers}/**/*.ts', { cwd: root });
const textOf = (file) => readFileSync(join(root, file), 'utf8');
const imports = sources.flatMap((file) =>
  [...textOf(file).matchAll(/(?:from |import\()'([^']+)'/g)].map(([, name]) => ({
    file,
    target: name.startsWith('.') ? join(dirname(file), name) : undefined,
    name,
  })),
);

test('imports point one way', () => {
  const between = imports.filter(({ file, target }) => target?.endsWith('.ts') && moduleOf(file) !== moduleOf(target));
  const upward = between.filter(({ file, target }) => {
    const allowed = [...SHARED, ...(BELOW[moduleOf(file)] ?? [])];
    return !ENTRY_POINTS.includes(moduleOf(file)) && !allowed.includes(moduleOf(target));
  });
  expect(between.length).toBeGreaterThan(100);
  expect(upward).toEqual([]);
});

test('no name is exported twice, but by the implementations of one interface', () => {
  // Tasks are called by name, each through its own module.
  const alike = /(\/tasks|\/runners|storage\/(local|s3)\/\w+|serve\/browser)\.ts$/;
  const declaration = /^export (?:abstract |async )*(?:const|function\*?|class|interface|type) (\w+)/gm;
  const names = sources
    .filter((file) => !alike.test(file))
    .flatMap((file) => [...new Set(Array.from(textOf(file).matchAll(declaration), ([, name]) => name))]);
  expect(names.length).toBeGreaterThan(1000);
  expect(names.filter((name, index) => names.indexOf(name) !== index)).toEqual([]);
});

test('each folder says what it owns', () => {
  const folders = [...new Set(sources.map(dirname))];
  expect(folders.filter((folder) => !existsSync(join(root, folder, 'README.md')))).toEqual([]);
});

test('the cluster knows neither Arrow nor tensors', () => {
  const packages = imports.filter(({ file }) => moduleOf(file) === 'src/cluster').map(({ name }) => name);
  expect(packages).toContain('ws');
  expect(packages.filter((name) => /arrow|tensorflow|onnx|duckdb/.test(name))).toEqual([]);
});

test('only one module asks the system for its cores and memory', () => {
  const asking = sources.filter((file) =>
    /\b(availableParallelism|cpus|totalmem|freemem|constrainedMemory|availableMemory)\(/.test(textOf(file)),
  );
  expect(asking).toEqual(['src/cluster/limits.ts']);
});

test('only src/storage writes files that outlast the process', () => {
  const scratchOnly = /^(shards\/(core|feed|readers)|src\/(cluster\/launchers|training\/aggregation))\//;
  const writers = sources.filter((file) =>
    /import \{[^}]*\b(write|append|rename|truncate|copyFile|createWrite)\w*[^}]*\} from 'node:fs/.test(textOf(file)),
  );
  expect(writers).toContain('src/storage/local/disk.ts');
  expect(writers.filter((file) => moduleOf(file) !== 'src/storage' && !scratchOnly.test(file)).sort()).toEqual([
    // Parts that DuckDB is to merge, the standard output, and the driver's files that have no name.
    'shards/writers/write.ts',
    'src/cli/output.ts',
    'src/training/local-snapshots.ts',
  ]);
});
