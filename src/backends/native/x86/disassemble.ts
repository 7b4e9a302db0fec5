/** Reads machine code back as text. */
import type { MachineCode, Routine } from '../vector/language.ts';
import { iced } from './iced.ts';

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
