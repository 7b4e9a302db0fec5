/** Chooses the instruction set that this machine runs generated code in. */
import { readFileSync } from 'node:fs';
import { firstDisagreement, passesBfloat16Check } from './self-check.ts';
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
  // If the system forbids executable pages, fail now, while another back end can still be chosen.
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

/** The best processor available. If there is none, it throws the reason as a clause for the caller's message. */
export function detectProcessor(): Processor {
  detected ??= chooseProcessor(processorFlags(), realProcessor);
  return detected;
}

export const supportsBfloat16 = (flags: ReadonlySet<string>): boolean =>
  supportsAvx512(flags) && flags.has('avx512_bf16') && flags.has('avx512bw');

/** Why a processor with these flags cannot multiply in bfloat16, as a clause. Undefined if it can. */
export function obstacleToBfloat16(flags: ReadonlySet<string>, processor: Processor): string | undefined {
  if (!supportsBfloat16(flags)) return 'the processor lacks AVX-512 BF16';
  if (processor.instructionSet !== avx512) return "the processor's AVX-512 failed its check";
  return passesBfloat16Check(processor) ? undefined : "the processor's AVX-512 BF16 failed its check";
}

let bfloat16: { readonly obstacle: string | undefined } | undefined;

/** The check runs when bfloat16 is first asked for, so that other fits never execute its instructions. */
export function detectObstacleToBfloat16(): string | undefined {
  bfloat16 ??= { obstacle: obstacleToBfloat16(processorFlags(), detectProcessor()) };
  return bfloat16.obstacle;
}
