import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { condaEnvironment } from '../../test/interop/conda.ts';
import { installPeers } from '../../test/interop/install.ts';

export interface Command {
  readonly program: string;
  /** The workload's name and the folder of its data go between `script` and `settings`. */
  readonly script: readonly string[];
  readonly settings: readonly string[];
  readonly env: NodeJS.ProcessEnv;
}

export interface Contender {
  readonly title: string;
  /** Absent when it can train every workload. */
  readonly workloads?: readonly string[];
  /** Installs what the contender needs. */
  prepare(): Command;
}

function pathOf(script: string): string {
  return fileURLToPath(new URL(`../contenders/${script}`, import.meta.url));
}

function node(script: string, setting: string, env: NodeJS.ProcessEnv = process.env): Command {
  return { program: process.execPath, script: ['--import', 'tsx', pathOf(script)], settings: [setting], env };
}

function python(script: string, ...settings: string[]): Command {
  const prefix = condaEnvironment('python', ['python=3.12', 'pytorch-cpu', 'jax', 'jaxlib=*=cpu*']);
  const env = {
    ...process.env,
    // Some hosts pin OpenBLAS to an old processor's kernels, which would slow the peers.
    OPENBLAS_CORETYPE: undefined,
    OPENBLAS_L2_SIZE: undefined,
    // Otherwise glibc hands large tensors back to the system, and every step pays to fault them in again.
    MALLOC_MMAP_THRESHOLD_: String(2 ** 25),
    MALLOC_TRIM_THRESHOLD_: String(2 ** 30),
  };
  return { program: join(prefix, 'bin/python'), script: ['-B', pathOf(script)], settings, env };
}

function shardfit(title: string, layout: object): Contender {
  return { title, prepare: () => node('shardfit.ts', JSON.stringify(layout)) };
}

export const contenders: Readonly<Record<string, Contender>> = {
  'two-executors': shardfit('shardfit, 2 executors', { executors: 2, threads: 1 }),
  default: shardfit('shardfit, `Cluster.local()`', {}),
  'two-threads': shardfit('shardfit, 1 executor, 2 threads', { executors: 1, threads: 2 }),
  'one-thread': shardfit('shardfit, 1 executor, 1 thread', { executors: 1, threads: 1 }),
  ddp: { title: 'PyTorch DDP, 2 processes', prepare: () => python('pytorch_peer.py', '2') },
  pytorch: { title: 'PyTorch, 2 threads', prepare: () => python('pytorch_peer.py', '1') },
  jax: { title: 'JAX, jit', prepare: () => python('jax_peer.py') },
  'tfjs-node': { title: 'tfjs-node, `model.fit`', prepare: () => node('tfjs.ts', 'node', installPeers()) },
  // This backend has no gradients for embeddings and convolutions.
  'tfjs-wasm': { title: 'tfjs WASM, `model.fit`', workloads: ['mlp', 'wide'], prepare: () => node('tfjs.ts', 'wasm') },
};
