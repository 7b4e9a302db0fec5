/** The manual's code runs and type-checks as a user's would, and its links lead somewhere. */
import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { globSync } from 'tinyglobby';
import { afterAll, expect, test } from 'vitest';
import { resultOf, withSample } from '../cli/command.ts';
import { linkedProject, root } from '../package/project.ts';

const pages = globSync(['*.md', 'docs/*.md', 'docs/guides/*.md'], { cwd: root }).sort();
const textOf = (page) => readFileSync(join(root, page), 'utf8');

/** A block marked `ts no-run` is a fragment, or needs what a test lacks. */
const blocksIn = (page, language) =>
  [...textOf(page).matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\`$`, 'gms'))].map(([, code]) => code);

const project = linkedProject('@tensorflow', '@types');
afterAll(() => rmSync(project, { recursive: true }));

function folderWith(name, file, content) {
  const folder = join(project, name.replace(/\W/g, '-'));
  mkdirSync(folder);
  writeFileSync(join(folder, file), content);
  return withSample(withSample(folder, 'penguins.csv'), 'diamonds.csv');
}

const examples = pages.flatMap((page) =>
  blocksIn(page, 'ts').map((code, index) => {
    const name = `${page}, example ${index + 1}`;
    return { name, folder: folderWith(name, 'example.ts', code) };
  }),
);
const run = promisify(execFile);

const compilerOptions = { strict: true, module: 'nodenext', target: 'es2023', types: ['node'] };
writeFileSync(join(project, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
const compiled = await run(join(root, 'node_modules/.bin/tsc'), ['--pretty', 'false'], { cwd: project }).catch(
  (failure) => failure,
);

test("the examples, and the package's declarations, pass a strict compiler", () => {
  expect(examples.length).toBeGreaterThan(10);
  // The declarations of tfjs and Arrow have faults of their own.
  const faults = compiled.stdout.split('\n').filter((line) => /error TS/.test(line) && !/^\S*node_modules/.test(line));
  expect(faults).toEqual([]);
});

test.each(examples)('$name runs', async ({ folder }) => {
  const { stdout, stderr } = await run(process.execPath, ['example.js'], { cwd: folder });
  expect(stdout + stderr).not.toMatch(/undefined|\[object/);
});

test('the job file trains', async () => {
  const folder = folderWith('job', 'job.yaml', blocksIn('docs/command.md', 'yaml')[0]);
  const { accuracy, baseline } = await resultOf(folder, 'train --config job.yaml --epochs 2');
  expect(accuracy).toBeGreaterThan(baseline.accuracy + 0.2);
});

test('the model module trains', async () => {
  const folder = folderWith('module', 'model.js', blocksIn('docs/command.md', 'js')[0]);
  const { accuracy, baseline } = await resultOf(
    folder,
    'train penguins.csv --label species --model model.js --out run',
  );
  expect(accuracy).toBeGreaterThan(baseline.accuracy + 0.2);
});

test.each(pages)('the links of %s lead somewhere', (page) => {
  const prose = textOf(page).replace(/^```.*?^```$/gms, '');
  const anchorsOf = (file) =>
    [...textOf(file).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = [...prose.matchAll(/\]\((?!https:)([^)#]*)#?([^)]*)\)/g)].filter(([, path, anchor]) => {
    const target = path ? join(dirname(page), path) : page;
    return !existsSync(join(root, target)) || (anchor && !anchorsOf(target).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});
