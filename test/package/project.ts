import { mkdirSync, mkdtempSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('../..', import.meta.url));

/** A user's project in a new temporary folder, with links to this package and to `packages`. The caller removes it. */
export function linkedProject(...packages: string[]) {
  const project = mkdtempSync(join(tmpdir(), 'shardfit-project-'));
  writeFileSync(join(project, 'package.json'), '{ "type": "module" }');
  mkdirSync(join(project, 'node_modules'));
  symlinkSync(root, join(project, 'node_modules/shardfit'));
  for (const name of packages) symlinkSync(join(root, 'node_modules', name), join(project, 'node_modules', name));
  return project;
}
