/** Picks the back end for a program on this machine. Each loads on first use, so none brings in another's library. */
import { WasmArena } from '../optim/simd/arena.ts';
import type {
  Backend,
  BackendChoice,
  BackendDescription,
  ForwardRunner,
  Program,
  RunnerOptions,
  TrainingRunner,
  TrainingRunnerOptions,
} from './contract.ts';

interface Runners {
  openTraining(program: never, options: TrainingRunnerOptions): Promise<TrainingRunner>;
  openForward(program: never, options: RunnerOptions): Promise<ForwardRunner>;
}

/** A library runs the model, and WebAssembly the update. */
function portable(description: BackendDescription, load: () => Promise<Runners>): Backend {
  return {
    description,
    usesAnyMemory: false,
    open: ({ threads, floats }) => ({
      arena: new WasmArena(floats),
      openTraining: async (program, options) => (await load()).openTraining(program as never, { ...options, threads }),
      openForward: async (program, options) => (await load()).openForward(program as never, { ...options, threads }),
      dispose() {},
    }),
    describe: async () => '',
  };
}

const onnx = (reason?: string): Backend => portable({ name: 'onnx', reason }, () => import('./onnx/runners.ts'));

/** The native back end, or why there is none. */
async function native(): Promise<Backend | string> {
  const { platform, arch } = process;
  if (platform !== 'linux' || arch !== 'x64')
    return `native code needs Linux on x64, and this is ${platform} on ${arch}`;
  try {
    const [{ nativeBackend }, { detectProcessor }] = await Promise.all([
      import('./native/backend.ts'),
      import('./native/detect.ts'),
    ]);
    return nativeBackend(detectProcessor());
  } catch (error) {
    return (error as Error).message;
  }
}

export async function chooseBackend(program: Program, choice: BackendChoice = 'auto'): Promise<Backend> {
  if (program.engine === 'tfjs') return portable({ name: 'tfjs' }, () => import('./eager/runners.ts'));
  if (choice === 'onnx') return onnx();
  const backend = await native();
  if (typeof backend !== 'string') return backend;
  if (choice === 'auto') return onnx(backend);
  throw new Error(`The native back end cannot run here: ${backend}. Use backend: 'auto' or 'onnx'.`);
}
