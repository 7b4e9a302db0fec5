import { realProcessors } from '../backends/native/processors.ts';

/** The options that choose each engine and back end that this machine has. */
export const RUNNERS = [
  { engine: 'tfjs' },
  { backend: 'onnx' },
  ...(realProcessors.length > 0 ? [{ backend: 'native' }] : []),
];
