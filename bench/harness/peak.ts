import { availableParallelism } from 'node:os';
import { detectProcessor } from '../../src/backends/native/detect.ts';
import { load } from '../../src/backends/native/system/processor.ts';
import { Threads } from '../../src/backends/native/system/threads.ts';
import { Routine } from '../../src/backends/native/vector/language.ts';

/** More independent sums than the multipliers have stages, and few enough for the registers of any instruction set. */
const SUMS = 12;
/** A few milliseconds, so that some attempts run undisturbed even on a shared machine. */
const ROUNDS = 2_000_000;
const ATTEMPTS = 40;

/** The most float32 operations that all cores do in a second, in multiply-adds that touch no memory. */
export function measurePeak(): number {
  const processor = detectProcessor();
  const code = new Routine(processor.instructionSet);
  const [left, right] = [0.7, 1e-3].map((factor) => code.inRegister(factor));
  const sums = Array.from({ length: SUMS }, (_, start) => code.inRegister(start));
  code.repeat(ROUNDS, () => {
    for (const sum of sums) code.applyTo(sum, 'multiplyAdd', left, right, sum);
  });

  const threads = new Threads(processor, availableParallelism());
  const loaded = load(processor, [code]);
  const seconds = Array.from({ length: ATTEMPTS }, () => {
    const start = performance.now();
    threads.run(loaded.addressOf(code));
    return (performance.now() - start) / 1000;
  });
  threads.close();
  loaded.free();
  return (2 * code.lanes * SUMS * ROUNDS * threads.count) / Math.min(...seconds);
}
