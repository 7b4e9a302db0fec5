/** Chooses the instruction set that this machine runs generated code in. */
import { readFileSync } from 'node:fs';
import { firstDisagreement } from './self-check.ts';
import { executablePages } from './system/memory.ts';
import { type Processor, realProcessor } from './system/processor.ts';
import type { InstructionSet } from './vector/language.ts';
import { avx2 } from './x86/avx2.ts';
import { avx512 } from './x86/avx512.ts';

/** Linux lists only the features that it also supports itself, which CPUID alone would not tell. */
export function processorFlags(): ReadonlySet<string> {
  try {
    return new Set(/^flags\s*:(.*)$/m.exec(readFileSync('/proc/cpuinfo', 'latin1'))?.[1].split(' '));
  } catch (cause) {
    throw new Error(`/proc/cpuinfo cannot be read (${(cause as NodeJS.ErrnoException).code})`, { cause });
  }
}

export const supportsAvx512 = (flags: ReadonlySet<string>): boolean =>
  ['avx512f', 'avx512dq', 'avx512vl'].every((flag) => flags.has(flag));

export function chooseProcessor(
  flags: ReadonlySet<string>,
  processorFor: (set: InstructionSet) => Processor,
): Processor {
  if (!flags.has('avx2') || !flags.has('fma')) throw new Error('the processor lacks AVX2 with FMA');
  // Where the system forbids such pages, this throws now, while another back end can still be chosen.
  executablePages(new Uint8Array(1)).free();
  const narrow = processorFor(avx2);
  if (!supportsAvx512(flags)) return narrow;
  const wide = processorFor(avx512);
  const kernel = firstDisagreement(narrow, wide);
  if (kernel === undefined) return wide;
  console.warn(`shardfit: AVX-512 and AVX2 disagree on ${kernel}, so this process uses AVX2, which is slower.`);
  return narrow;
}

let detected: Processor | undefined;

/** The best processor here. If there is none, the error's message is the cause, as a clause for the caller's own. */
export function detectProcessor(): Processor {
  detected ??= chooseProcessor(processorFlags(), realProcessor);
  return detected;
}
