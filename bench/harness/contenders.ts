import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { buildSync } from 'esbuild';
import type { EstimatorOptions } from 'shardfit';
import { condaEnvironment } from '../../test/interop/conda.ts';
import { installPeers } from '../../test/interop/install.ts';
import { workloads } from '../workloads.ts';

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
  /** Whether it runs only when it is asked for by name. */
  readonly isOptional?: boolean;
  /** Installs what the contender needs. */
  prepare(): Command;
}

function pathOf(script: string): string {
  return fileURLToPath(new URL(`../contenders/${script}`, import.meta.url));
}

function node(script: string, settings: string[], env: NodeJS.ProcessEnv = process.env): Command {
  return { program: process.execPath, script: ['--import', 'tsx', pathOf(script)], settings, env };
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
    // torch.compile builds its kernels with g++ in the first step, which takes minutes unless they are here already.
    TORCHINDUCTOR_CACHE_DIR: join(prefix, '../torchinductor'),
    // A pool of compiling processes would stay, and count towards its memory.
    TORCHINDUCTOR_COMPILE_THREADS: '1',
  };
  return { program: join(prefix, 'bin/python'), script: ['-B', pathOf(script)], settings, env };
}

export function shardfitCommand(
  layout: object,
  backend: NonNullable<EstimatorOptions['backend']>,
  precision: EstimatorOptions['precision'] = 'float32',
): Command {
  // As plain JavaScript, since a TypeScript loader would count towards its memory and its first step.
  const outfile = fileURLToPath(new URL('../../.cache/shardfit-contender.mjs', import.meta.url));
  buildSync({
    entryPoints: [pathOf('shardfit.ts')],
    outfile,
    bundle: true,
    packages: 'external',
    format: 'esm',
    platform: 'node',
  });
  const settings = [JSON.stringify(layout), backend, precision];
  return { program: process.execPath, script: [outfile], settings, env: process.env };
}

function shardfit(title: string, layout: object): Contender {
  return { title, prepare: () => shardfitCommand(layout, 'auto') };
}

function compiledPytorch(): Command {
  const compiler = process.env.CXX ?? 'g++';
  if (spawnSync(compiler, ['--version']).status !== 0) {
    throw new Error(`torch.compile needs a C++ compiler, and ${compiler} does not run. Install g++, or set CXX.`);
  }
  return python('pytorch_peer.py', 'compile');
}

export const contenders: Readonly<Record<string, Contender>> = {
  default: shardfit('shardfit, `Cluster.local()`', {}),
  'two-executors': shardfit('shardfit, 2 executors', { executors: 2, threads: 1 }),
  'two-threads': shardfit('shardfit, 1 executor, 2 threads', { executors: 1, threads: 2 }),
  'one-thread': shardfit('shardfit, 1 executor, 1 thread', { executors: 1, threads: 1 }),
  onnx: {
    title: 'shardfit, `Cluster.local()` on ONNX Runtime',
    isOptional: true,
    prepare: () => shardfitCommand({}, 'onnx'),
  },
  bfloat16: {
    title: 'shardfit, `Cluster.local()` in bfloat16',
    isOptional: true,
    prepare: () => shardfitCommand({}, 'auto', 'bfloat16'),
  },
  ddp: { title: 'PyTorch DDP, 2 processes', prepare: () => python('pytorch_peer.py', 'ddp') },
  pytorch: { title: 'PyTorch, 2 threads', prepare: () => python('pytorch_peer.py', 'eager') },
  'torch-compile': { title: '`torch.compile`, 2 threads', prepare: compiledPytorch },
  jax: { title: 'JAX, jit', workloads: Object.keys(workloads), prepare: () => python('jax_peer.py') },
  'tfjs-node': {
    title: 'tfjs-node, `model.fit`',
    // tfjs has neither AdamW nor clipping.
    workloads: Object.keys(workloads).filter((name) => !workloads[name].adamW),
    isOptional: true,
    prepare: () => node('tfjs.ts', ['node'], installPeers()),
  },
  'tfjs-wasm': {
    title: 'tfjs WASM, `model.fit`',
    // This backend has no gradients for embeddings and convolutions.
    workloads: ['mlp', 'wide'],
    isOptional: true,
    prepare: () => node('tfjs.ts', ['wasm']),
  },
};

/** The rivals of which the best on each workload is "the fastest peer". */
export const PEERS: readonly string[] = ['pytorch', 'torch-compile', 'ddp', 'jax'];
