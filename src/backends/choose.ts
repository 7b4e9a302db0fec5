/** Picks the back end for a program. Imports are lazy, so only the chosen back end's library is loaded. */
import { explainOnnxFailure } from '../platform/musl.ts';
import type {
  Backend,
  BackendChoice,
  BackendDescription,
  ForwardRunner,
  MatmulPrecision,
  Program,
  RunnerOptions,
  TrainingRunner,
  TrainingRunnerOptions,
} from './contract.ts';
import { isSeparable } from './native/graph/separable.ts';
import type { CompiledProgram } from './programs.ts';

interface Runners {
  openTraining(program: never, options: TrainingRunnerOptions): Promise<TrainingRunner>;
  openForward(program: never, options: RunnerOptions): Promise<ForwardRunner>;
}

/** A back end in which ONNX Runtime or tfjs runs the model, and WebAssembly runs the update. */
async function portable(description: BackendDescription, load: () => Promise<Runners>): Promise<Backend> {
  const { WasmArena } = await import('../optim/simd/arena.ts');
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

async function onnxRunners(): Promise<Runners> {
  // Import it directly first: if a nested CommonJS import fails, Node 20 also raises an unhandled rejection.
  await import('onnxruntime-node').catch(explainOnnxFailure);
  return import('./onnx/runners.ts');
}

const onnx = (reason?: string): Promise<Backend> => portable({ name: 'onnx', reason }, onnxRunners);

function inFloat32(backend: Backend, float32Reason: string): Backend {
  return { ...backend, description: { ...backend.description, float32Reason } };
}

const HAS_NATIVE_PLATFORM = process.platform === 'linux' && process.arch === 'x64';

/** Whether an executor on a machine like this one can split a whole step among its threads. Loads no back end. */
export function threadsShareAll(program: Program, choice: BackendChoice): boolean {
  if (!HAS_NATIVE_PLATFORM || program.engine !== 'compiled' || choice === 'onnx') return false;
  const { plan, draws } = program as CompiledProgram;
  return isSeparable(plan, draws);
}

/** The native back end, or the reason why it cannot run here. */
async function native(precision: MatmulPrecision): Promise<Backend | string> {
  const { platform, arch } = process;
  if (!HAS_NATIVE_PLATFORM) return `native code needs Linux on x64, and this is ${platform} on ${arch}`;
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

async function backendFor(program: Program, choice: BackendChoice, precision: MatmulPrecision): Promise<Backend> {
  if (program.engine === 'tfjs') return portable({ name: 'tfjs' }, () => import('./eager/runners.ts'));
  if (choice === 'onnx') return onnx();
  const backend = await native(precision);
  if (typeof backend !== 'string') return backend;
  if (choice === 'auto') return onnx(backend);
  throw new Error(`The native back end cannot run here: ${backend}. Use \`backend: 'auto'\` or \`backend: 'onnx'\`.`);
}

export async function chooseBackend(
  program: Program,
  choice: BackendChoice = 'auto',
  precision: MatmulPrecision = 'float32',
): Promise<Backend> {
  const backend = await backendFor(program, choice, precision);
  const isHonoured = precision === 'float32' || backend.description.name === 'native';
  return isHonoured ? backend : inFloat32(backend, 'only the native back end has bfloat16');
}
