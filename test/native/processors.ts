import { type Processor, realProcessor } from '../../src/backends/native/system/processor.ts';
import { avx2 } from '../../src/backends/native/x86/avx2.ts';

export const processors: Processor[] = [realProcessor(avx2)];
