/** Picks the back end for a program on this machine. Each loads on first use, so none brings in another's library. */
import { WasmArena } from '../optim/simd/arena.ts';
import type {
  Backend,
  BackendChoice,
  BackendDescription,
  ForwardRunner,
  Precision,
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

function inFloat32(backend: Backend, float32Reason: string): Backend {
  return { ...backend, description: { ...backend.description, float32Reason } };
}

/** The native back end, or why there is none. */
async function native(precision: Precision): Promise<Backend | string> {
  const { platform, arch } = process;
  if (platform !== 'linux' || arch !== 'x64')
    return `native code needs Linux on x64, and this is ${platform} on ${arch}`;
  try {
    const [{ nativeBackend }, { detectProcessor, detectObstacleToBfloat16 }] = await Promise.all([
      import('./native/backend.ts'),
      import('./native/detect.ts'),
    ]);
    const processor = detectProcessor();
    const obstacle = precision === 'bfloat16' ? detectObstacleToBfloat16() : undefined;
    return obstacle ? inFloat32(nativeBackend(processor), obstacle) : nativeBackend(processor, { precision });
  } catch (error) {
    return (error as Error).message;
  }
}

async function backendFor(program: Program, choice: BackendChoice, precision: Precision): Promise<Backend> {
  if (program.engine === 'tfjs') return portable({ name: 'tfjs' }, () => import('./eager/runners.ts'));
  if (choice === 'onnx') return onnx();
  const backend = await native(precision);
  if (typeof backend !== 'string') return backend;
  if (choice === 'auto') return onnx(backend);
  throw new Error(`The native back end cannot run here: ${backend}. Use backend: 'auto' or 'onnx'.`);
}

export async function chooseBackend(
  program: Program,
  choice: BackendChoice = 'auto',
  precision: Precision = 'float32',
): Promise<Backend> {
  const backend = await backendFor(program, choice, precision);
  const isHeeded = precision === 'float32' || backend.description.name === 'native';
  return isHeeded ? backend : inFloat32(backend, 'only the native back end has bfloat16');
}
