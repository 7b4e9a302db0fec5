import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { condaEnvironment } from './conda.ts';

export const interopFolder = fileURLToPath(new URL('.', import.meta.url));

/**
 * Installs this folder's packages, and builds tfjs-node against conda-forge's libtensorflow, because its own install
 * script needs a download from outside the registry. Returns the environment that a process needs to load it.
 */
export function installPeers(): NodeJS.ProcessEnv {
  const prefix = condaEnvironment('libtensorflow', ['libtensorflow=2.19.1=cpu*']);
  const tfjsNode = join(interopFolder, 'node_modules/@tensorflow/tfjs-node');
  if (!existsSync(join(tfjsNode, 'lib/napi-v8/tfjs_binding.node'))) {
    const npm = (cwd: string, ...args: string[]): unknown =>
      execFileSync('npm', args, { cwd, stdio: ['ignore', 2, 2] });
    npm(interopFolder, 'ci', '--ignore-scripts');
    rmSync(join(tfjsNode, 'deps'), { recursive: true, force: true });
    mkdirSync(join(tfjsNode, 'deps/include'), { recursive: true });
    for (const path of ['lib', 'include/tensorflow', 'include/tsl', 'include/xla']) {
      symlinkSync(join(prefix, path), join(tfjsNode, 'deps', path));
    }
    npm(tfjsNode, 'run', 'build-addon-from-source', '--', '--loglevel=error');
  }
  return { ...process.env, LD_LIBRARY_PATH: join(prefix, 'lib'), TF_CPP_MIN_LOG_LEVEL: '2' };
}
