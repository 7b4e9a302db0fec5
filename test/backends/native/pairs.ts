/** What runs bfloat16 code in tests, and the rounding that it is held to. */
import { processorFlags, supportsBfloat16 } from '../../../src/backends/native/detect.ts';
import { type Processor, realProcessor } from '../../../src/backends/native/system/processor.ts';
import { type Instruction, Routine, type Source, words } from '../../../src/backends/native/vector/language.ts';
import { avx2 } from '../../../src/backends/native/x86/avx2.ts';
import { avx512 } from '../../../src/backends/native/x86/avx512.ts';

export const realBfloat16 = supportsBfloat16(processorFlags()) ? realProcessor(avx512) : undefined;

/** To eight significant bits, with ties to even. It shares no arithmetic with the emulator's rounding. */
export function toBfloat16(value: number): number {
  if (value === 0) return value;
  const unit = 2 ** (Math.floor(Math.log2(Math.abs(value))) - 7);
  const units = value / unit;
  return unit * (Math.abs(units % 1) === 0.5 ? 2 * Math.round(units / 2) : Math.round(units));
}

function spellOut(code: Routine, instruction: Instruction): void {
  const high = (pair: Source) => code.apply('and', pair, words(0xffff0000));
  const low = (pair: Source) => code.counted('shiftLeft', pair, 16);
  const biased = (float: Source) => {
    const lastKept = code.apply('and', code.counted('shiftRight', float, 16), words(1));
    return code.apply('addInt', code.apply('addInt', lastKept, words(0x7fff)), float);
  };
  if (instruction.is === 'call' && instruction.callee instanceof Routine) spellOutPairs(instruction.callee);
  if (instruction.is === 'vector' && instruction.op === 'pairUp') {
    const [a, b] = instruction.operands.map(biased);
    code.applyTo(instruction.out, 'or', code.counted('shiftRight', a, 16), high(b));
  } else if (instruction.is === 'vector' && instruction.op === 'dotPairs') {
    const [a, b, sum] = instruction.operands;
    code.applyTo(instruction.out, 'multiplyAdd', low(a), low(b), code.apply('multiplyAdd', high(a), high(b), sum));
  } else code.emit(instruction);
}

function spellOutPairs(code: Routine): Routine {
  for (const instruction of code.instructions.splice(0)) spellOut(code, instruction);
  return code;
}

/** The emulator has one thread. This runs the same kernels on several, with plain instructions for the pairs. */
export const pairsOnAvx2: Processor = realProcessor({
  ...avx2,
  render: (routines) => avx2.render(routines.map(spellOutPairs)),
});
