/** Computes each register's live interval and spill cost. */
import { JumpTarget } from '../vector/language.ts';
import type { MachineInstruction, MachineOperand, Register } from './machine.ts';

const ASSUMED_ITERATIONS = 8;

interface Loop {
  readonly start: number;
  end: number;
}

/** A loop runs from a label to the last jump back to it. Sorted by decreasing start. */
function loopsOf(instructions: readonly MachineInstruction[]): Loop[] {
  const labels = new Map<MachineOperand, Loop>();
  for (let place = 0; place < instructions.length; place++) {
    const { form, operands } = instructions[place];
    if (!form) labels.set(operands[0], { start: place, end: place });
    else if (form.fields[0] === 'distance' && operands[0] instanceof JumpTarget) {
      const loop = labels.get(operands[0]);
      if (loop) loop.end = place;
    }
  }
  const loops = [...labels.values()].filter(({ start, end }) => end > start).reverse();
  // A loop that starts inside another can lead back into it, so the outer one lasts at least as long.
  const later: Loop[] = [];
  for (const loop of loops) {
    while (later.length > 0 && later[later.length - 1].start < loop.end) {
      loop.end = Math.max(loop.end, (later.pop() as Loop).end);
    }
    later.push(loop);
  }
  return loops;
}

export interface Lifetimes {
  /** Sorted by start. */
  readonly registers: readonly Register[];
  /** The indices of the instructions that may clobber any register. */
  readonly calls: readonly number[];
}

/** Stores the intervals in the registers, whose `start` must be unset. A value from before a loop lives to its end. */
export function markLifetimes(instructions: readonly MachineInstruction[]): Lifetimes {
  const registers: Register[] = [];
  const calls: number[] = [];
  const ahead = loopsOf(instructions);
  const open: Loop[] = [];
  for (let place = 0; place < instructions.length; place++) {
    while (open.length > 0 && open[open.length - 1].end < place) open.pop();
    if (ahead.length > 0 && ahead[ahead.length - 1].start === place) open.push(ahead.pop() as Loop);
    const { form, operands } = instructions[place];
    if (form?.clobbers) calls.push(place);
    for (let position = 0; position < operands.length; position++) {
      const operand = operands[position];
      if (typeof operand === 'number') continue;
      if (operand.kind === 'register') noteUse(operand, place, open, registers);
      else if (operand.kind === 'memory') {
        if (operand.base) noteUse(operand.base, place, open, registers);
        if (operand.index) noteUse(operand.index, place, open, registers);
      }
    }
  }
  return { registers, calls };
}

function noteUse(register: Register, place: number, loops: readonly Loop[], seen: Register[]): void {
  if (register.isFixed) return;
  if (register.start < 0) {
    register.start = register.end = place;
    register.cost = 0;
    seen.push(register);
  }
  let end = place;
  let weight = 1;
  for (let depth = loops.length - 1; depth >= 0; depth--) {
    if (loops[depth].start > register.start) end = loops[depth].end;
    weight *= ASSUMED_ITERATIONS;
  }
  if (end > register.end) register.end = end;
  register.cost += weight;
}
