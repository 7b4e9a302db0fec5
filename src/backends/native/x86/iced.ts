import { createRequire } from 'node:module';
import type { MachineCode, Routine } from '../vector/language.ts';

// `import` would first search its 700 kB of CommonJS for exports, which takes longer than loading it.
export const iced: typeof import('iced-x86') = createRequire(import.meta.url)('iced-x86');

export function disassemble({ bytes, extents }: MachineCode, routine: Routine): string[] {
  const [start, end] = extents.get(routine) as readonly [number, number];
  const decoder = new iced.Decoder(64, bytes.subarray(start, end), iced.DecoderOptions.None);
  const formatter = new iced.Formatter(iced.FormatterSyntax.Intel);
  const instruction = new iced.Instruction();
  const lines: string[] = [];
  decoder.ip = BigInt(start);
  formatter.branchLeadingZeros = false;
  while (decoder.canDecode) {
    decoder.decodeOut(instruction);
    lines.push(`${instruction.ip.toString(16).padStart(6, '0')}  ${formatter.format(instruction)}`);
  }
  for (const owned of [decoder, formatter, instruction]) owned.free();
  return lines;
}
