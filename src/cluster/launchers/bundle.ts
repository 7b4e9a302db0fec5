import { existsSync, mkdirSync, readdirSync, readFileSync, realpathSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { packageFolder } from './installation.ts';
import { outputOf } from './program.ts';

export const BUNDLED_PACKAGE = 'node_modules/shardfit';

/** These are most of an install's bytes, and an executor on a Linux host does not need them. */
const LEFT_OUT = ['*.map', '*.d.ts', '*/napi-v*/darwin', '*/napi-v*/win32'];

interface Manifest {
  dependencies?: Record<string, string>;
  optionalDependencies?: Record<string, string>;
  peerDependencies?: Record<string, string>;
  peerDependenciesMeta?: Record<string, { optional?: boolean }>;
}

function findPackage(name: string, from: string): string | undefined {
  // The trailing slash keeps a package with the name of a built-in module from resolving to that module.
  const folders = createRequire(join(from, 'package.json')).resolve.paths(`${name}/`) ?? [];
  const found = folders.map((folder) => join(folder, name)).find((folder) => existsSync(join(folder, 'package.json')));
  return found && realpathSync(found);
}

function dependenciesOf(folder: string): string[] {
  const manifest: Manifest = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  const peers = Object.keys(manifest.peerDependencies ?? {});
  return [
    ...Object.keys({ ...manifest.dependencies, ...manifest.optionalDependencies }),
    ...peers.filter((name) => !manifest.peerDependenciesMeta?.[name]?.optional),
  ].filter((name) => !name.startsWith('@types/'));
}

/** Maps paths in a new `node_modules` to installed folders, so that each package resolves the same versions as now. */
export function layOut(roots: ReadonlyMap<string, string>): Map<string, string> {
  const layout = new Map<string, string>();
  const queue: { folder: string; scopes: string[] }[] = [];
  const place = (name: string, folder: string, scopes: string[]): void => {
    const path = join(scopes[0], name);
    layout.set(path, folder);
    queue.push({ folder, scopes: [join(path, 'node_modules'), ...scopes] });
  };
  for (const [name, folder] of roots) place(name, folder, ['node_modules']);
  for (const { folder, scopes } of queue) {
    for (const name of dependenciesOf(folder)) {
      const installed = findPackage(name, folder);
      const visible = scopes.map((scope) => layout.get(join(scope, name))).find(Boolean);
      if (installed && installed !== visible) place(name, installed, visible ? scopes : ['node_modules']);
    }
  }
  return layout;
}

/** Packs shardfit, the given packages and all that they need, as installed here. Returns the archive's path. */
export async function writeBundle(workFolder: string, packages: readonly string[]): Promise<string> {
  const roots = new Map([['shardfit', packageFolder()]]);
  for (const name of packages) {
    const folder = findPackage(name, process.cwd());
    if (!folder) throw new Error(`"${name}" is in packages, but is not installed. Run: npm install ${name}`);
    roots.set(name, folder);
  }
  // A tree of links, which tar follows, saves copying everything twice.
  const tree = join(workFolder, 'tree');
  for (const [path, folder] of layOut(roots)) {
    mkdirSync(join(tree, path), { recursive: true });
    const entries = path === BUNDLED_PACKAGE ? ['package.json', 'dist'] : readdirSync(folder);
    for (const entry of entries)
      if (entry !== 'node_modules') symlinkSync(join(folder, entry), join(tree, path, entry));
  }
  const archive = join(workFolder, 'shardfit.tar');
  await outputOf('tar', ['-chf', archive, ...LEFT_OUT.map((glob) => `--exclude=${glob}`), '-C', tree, 'node_modules']);
  return archive;
}
