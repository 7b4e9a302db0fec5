import type { InstructionSet, Routine } from '../vector/language.ts';
import { functionAt } from './libc.ts';
import { executablePages } from './memory.ts';

/** What runs generated code: this machine in one of its instruction sets, or in tests an emulator. */
export interface Processor {
  readonly instructionSet: InstructionSet;
  functionAt(address: number): (argument: number) => void;
}

export function realProcessor(instructionSet: InstructionSet): Processor {
  return { instructionSet, functionAt };
}

/** Routines in executable memory. */
export interface Loaded {
  addressOf(routine: Routine): number;
  free(): void;
}

export function load({ instructionSet }: Processor, routines: readonly Routine[]): Loaded {
  const { bytes, extents } = instructionSet.render(routines);
  const pages = executablePages(bytes);
  const starts = new WeakMap([...extents].map(([routine, [start]]) => [routine, pages.address + start]));
  return { addressOf: (routine) => starts.get(routine) as number, free: () => pages.free() };
}
