import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path/posix';
import { fileURLToPath } from 'node:url';
import { globSync } from 'tinyglobby';
import { expect, test } from 'vitest';

const root = fileURLToPath(new URL('../..', import.meta.url));

/** What each module may import, beside itself and `src/options`. The entry points may import anything. */
const BELOW = {
  'src/serve': ['src/estimator', 'src/storage', 'src/platform', 'shards'],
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
  'src/backends': ['src/model', 'src/optim', 'src/plan', 'src/platform'],
  'src/model': ['src/plan'],
  shards: ['src/cluster', 'src/storage'],
  'src/checkpoint': ['src/storage', 'src/history'],
  'src/optim': ['src/history'],
  triggers: ['src/history'],
  'src/summary': ['src/storage'],
};
const ENTRY_POINTS = ['src/index.ts', 'src/cli', 'src/executor'];

const moduleOf = (path) =>
  path
    .split('/')
    .slice(0, path.startsWith('src/') ? 2 : 1)
    .join('/');

const imports = globSync(
  ['src', 'shards', 'triggers'].map((folder) => `${folder}/**/*.ts`),
  { cwd: root },
).flatMap((file) =>
  [...readFileSync(join(root, file), 'utf8').matchAll(/(?:from |import\()'([^']+)'/g)].map(([, name]) => ({
    file,
    target: name.startsWith('.') ? join(dirname(file), name) : undefined,
    name,
  })),
);

test('imports point one way', () => {
  const between = imports.filter(({ file, target }) => target?.endsWith('.ts') && moduleOf(file) !== moduleOf(target));
  const upward = between.filter(({ file, target }) => {
    const allowed = ['src/options', ...(BELOW[moduleOf(file)] ?? [])];
    return !ENTRY_POINTS.includes(moduleOf(file)) && !allowed.includes(moduleOf(target));
  });
  expect(between.length).toBeGreaterThan(100);
  expect(upward).toEqual([]);
});

test('the cluster knows neither Arrow nor tensors', () => {
  const packages = imports.filter(({ file }) => moduleOf(file) === 'src/cluster').map(({ name }) => name);
  expect(packages).toContain('ws');
  expect(packages.filter((name) => /arrow|tensorflow|onnx|duckdb/.test(name))).toEqual([]);
});

test('only one module asks the system for its cores and memory', () => {
  const asking = [...new Set(imports.map(({ file }) => file))].filter((file) =>
    /\b(availableParallelism|cpus|totalmem|freemem|constrainedMemory|availableMemory)\(/.test(
      readFileSync(join(root, file), 'utf8'),
    ),
  );
  expect(asking).toEqual(['src/cluster/limits.ts']);
});

test('only src/storage writes files that outlast the process', () => {
  const scratchOnly = /^(shards\/(core|feed|readers)|src\/(cluster\/launchers|training\/aggregation))\//;
  const writers = [...new Set(imports.map(({ file }) => file))].filter((file) =>
    /import \{[^}]*\b(write|append|rename|truncate|copyFile|createWrite)\w*[^}]*\} from 'node:fs/.test(
      readFileSync(join(root, file), 'utf8'),
    ),
  );
  expect(writers).toContain('src/storage/local/disk.ts');
  expect(writers.filter((file) => moduleOf(file) !== 'src/storage' && !scratchOnly.test(file)).sort()).toEqual([
    // Parts that DuckDB is to merge, the standard output, and the driver's files that have no name.
    'shards/writers/write.ts',
    'src/cli/output.ts',
    'src/training/local-snapshots.ts',
  ]);
});
