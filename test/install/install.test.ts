/** Installs the package as a user would. These tests need the npm registry. */
import { execFile } from 'node:child_process';
import {
  copyFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { follow } from './follow.ts';

const DEADLINE_MS = 600_000;
const root = fileURLToPath(new URL('../..', import.meta.url));
const scratch = mkdtempSync(join(tmpdir(), 'shardfit-install-'));
const clone = join(scratch, 'clone');
// Removing three installs takes a minute on a busy disk.
afterAll(() => rmSync(scratch, { recursive: true, force: true }), DEADLINE_MS);

// npm passes its own settings to scripts, and they would point a nested npm at this repository.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(config_local_prefix|package|lifecycle)/.test(name)),
);
const run = async (cwd, command, ...args) => (await promisify(execFile)(command, args, { cwd, env })).stdout;

beforeAll(async () => {
  const files = (await run(root, 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard')).split('\0');
  for (const file of files) if (file && existsSync(join(root, file))) cpSync(join(root, file), join(clone, file));
  await run(clone, 'git', 'init');
  await run(clone, 'git', 'add', '.');
  await run(clone, 'git', '-c', 'user.name=test', '-c', 'user.email=test@example.com', 'commit', '-qm', 'Copy');
}, DEADLINE_MS);

async function tarballIn(folder) {
  const packed = await run(root, 'npm', 'pack', '--ignore-scripts', '--silent', '--pack-destination', folder);
  return join(folder, packed.trim().split('\n').at(-1));
}

function newProject(name) {
  mkdirSync(join(scratch, name));
  return join(scratch, name);
}

async function expectNativeExampleAndTypes(project) {
  copyFileSync(join(root, 'node_modules/@observablehq/sample-datasets/diamonds.csv'), join(project, 'diamonds.csv'));
  const example = readFileSync(join(root, 'docs/examples/diamonds.mjs'), 'utf8');
  writeFileSync(join(project, 'diamonds.mjs'), `${example}await estimator.explain();\n`);
  const output = await run(project, process.execPath, 'diamonds.mjs');
  expect(Number(/accuracy ([\d.]+)/.exec(output)[1])).toBeGreaterThan(0.73);
  expect(output).toMatch(/^Back end: native /m);

  const installed = Object.keys(JSON.parse(readFileSync(join(project, 'package-lock.json'), 'utf8')).packages);
  expect(installed.filter((path) => path.endsWith('@tensorflow/tfjs-core'))).toHaveLength(1);

  // The declarations must hold up under a user's strict compiler, with nothing but the package's own dependencies.
  copyFileSync(join(project, 'diamonds.mjs'), join(project, 'diamonds.mts'));
  const compilerOptions = {
    strict: true,
    module: 'nodenext',
    target: 'es2023',
    noEmit: true,
    skipLibCheck: true,
    types: ['node'],
    typeRoots: [join(root, 'node_modules/@types')],
  };
  writeFileSync(join(project, 'tsconfig.json'), JSON.stringify({ compilerOptions, files: ['diamonds.mts'] }));
  expect(await run(project, join(root, 'node_modules/.bin/tsc'))).toBe('');
}

describe('a plain install of the tarball', { timeout: DEADLINE_MS }, () => {
  const project = newProject('tutorial');

  test('follows the tutorial', async () => {
    await tarballIn(project);
    const printed = await follow(join(root, 'docs/tutorial.md'), project, env);
    const [local, listening] = printed.slice(-2).map((output) => Number(/executors: .*loss (.*)/.exec(output)[1]));
    expect(Math.abs(listening - local)).toBeLessThan(2e-4);
  });

  test('runs the example on the native back end', () => expectNativeExampleAndTypes(project));

  test.each(readdirSync(join(root, 'docs/guides')))('follows the guide %s', async (guide) => {
    expect(await follow(join(root, 'docs/guides', guide), project, env)).not.toEqual([]);
  });
});

test.each([
  ['git URL', [], () => `git+${pathToFileURL(clone)}`],
  ['tarball', ['--ignore-scripts'], tarballIn],
  // A git URL with --ignore-scripts cannot work: the repository has no dist, and npm then skips the build.
])(
  'an install of the %s with the flags %j runs the example on the native back end',
  async (name, flags, source) => {
    const project = newProject(name.replace(' ', '-'));
    writeFileSync(join(project, 'package.json'), '{ "type": "module" }');
    await run(project, 'npm', 'install', ...flags, await source(project));
    await expectNativeExampleAndTypes(project);
  },
  DEADLINE_MS,
);
