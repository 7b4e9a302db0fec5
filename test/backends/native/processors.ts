import { processorFlags, supportsAvx512 } from '../../../src/backends/native/detect.ts';
import { type Processor, realProcessor } from '../../../src/backends/native/system/processor.ts';
import { avx2 } from '../../../src/backends/native/x86/avx2.ts';
import { avx512 } from '../../../src/backends/native/x86/avx512.ts';
import { emulatedAvx512 } from './emulator.ts';

/** One for each instruction set. */
export const processors: Processor[] = [
  realProcessor(avx2),
  supportsAvx512(processorFlags()) ? realProcessor(avx512) : emulatedAvx512,
];

/** These can run more than one thread. */
export const realProcessors: Processor[] = processors.filter((processor) => processor !== emulatedAvx512);
