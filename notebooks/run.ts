/** Executes the notebooks that are named, or all. With `--save`, their stored outputs are replaced. */
import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { basename, delimiter, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { condaEnvironment } from '../test/interop/conda.ts';

const CELL_SECONDS = 900;

const folder = dirname(fileURLToPath(import.meta.url));
const { values, positionals } = parseArgs({ options: { save: { type: 'boolean' } }, allowPositionals: true });
const all = readdirSync(folder).flatMap((file) => (file.endsWith('.ipynb') ? basename(file, '.ipynb') : []));
const names = positionals.length > 0 ? positionals.map((name) => basename(name, '.ipynb')) : all;
const unknown = names.find((name) => !all.includes(name));
if (unknown !== undefined) {
  console.error(`There is no notebook "${unknown}". Choose from ${all.join(', ')}.`);
  process.exit(2);
}

const prefix = condaEnvironment('jupyter', ['deno=2.8', 'nbclient']);
const jupyterData = join(prefix, 'share/jupyter');
const env = {
  ...process.env,
  PATH: `${join(prefix, 'bin')}${delimiter}${process.env.PATH}`,
  JUPYTER_DATA_DIR: jupyterData,
  DENO_DIR: join(prefix, 'deno'),
  DENO_NO_UPDATE_CHECK: '1',
  NO_COLOR: '1',
};

function run(command: string, ...args: string[]): void {
  execFileSync(command, args, { cwd: folder, env, stdio: 'inherit' });
}

function save(executed: string, name: string): void {
  const notebook = JSON.parse(readFileSync(executed, 'utf8'));
  // Jupyter records there when each cell ran.
  for (const cell of notebook.cells) cell.metadata = {};
  const text = `${JSON.stringify(notebook, null, 1)}\n`;
  const leaked = [dirname(folder), homedir(), tmpdir()].find((path) => text.includes(`${path}/`));
  if (leaked !== undefined) throw new Error(`An output in ${executed} shows the path ${leaked}, so it is not saved.`);
  writeFileSync(join(folder, `${name}.ipynb`), text);
}

run('npm', 'install', '--no-save', '--no-audit', '--no-fund');
// `deno jupyter --install` would register the kernel with the user's own Jupyter.
const argv = [join(prefix, 'bin/deno'), 'jupyter', '--kernel', '--conn', '{connection_file}'];
mkdirSync(join(jupyterData, 'kernels/deno'), { recursive: true });
writeFileSync(
  join(jupyterData, 'kernels/deno/kernel.json'),
  JSON.stringify({ argv, display_name: 'Deno', language: 'typescript' }),
);
const outputs = join(prefix, 'executed');
mkdirSync(outputs, { recursive: true });
for (const name of names) {
  run('jupyter', 'execute', `--timeout=${CELL_SECONDS}`, `--output=${join(outputs, name)}`, `${name}.ipynb`);
  if (values.save) save(join(outputs, `${name}.ipynb`), name);
}
