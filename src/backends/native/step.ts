/** One plan as machine code, with the memory that it works in. */
import { describeOrigin } from '../../plan/describe.ts';
import type { Plan } from '../../plan/plan.ts';
import type { Draw } from '../../plan/random.ts';
import type { MatmulPrecision, StepRequest } from '../contract.ts';
import type { Binder } from '../ports.ts';
import type { LoadedPlan } from '../runners.ts';
import { FIELDS, FIELDS_BYTES, type Placement } from './emit/position.ts';
import { emitStep } from './emit/step.ts';
import { blockStridesOf, type Lifetime, lifetimesOf, pack } from './graph/allocation.ts';
import type { KernelBuilder } from './graph/builder.ts';
import { fuse } from './graph/fuse.ts';
import { accessesOf, type Buffer, type Indirection, type Kernel } from './graph/kernel.ts';
import { schedule } from './graph/schedule.ts';
import { isSeparable } from './graph/separable.ts';
import { type RowsPerBlock, rowsPerBlock } from './graph/strips.ts';
import { lowerPlan } from './lower/plan.ts';
import { addressOf, PAGE_BYTES } from './system/libc.ts';
import { alignedArray, Pages, roundUp } from './system/memory.ts';
import { type Loaded, load } from './system/processor.ts';
import type { Threads } from './system/threads.ts';
import type { InstructionSet } from './vector/language.ts';

/** Where the buffers that only generated code sees lie. */
interface Scratch extends Pick<Placement, 'threadBytes' | 'addressOf'> {
  readonly bytes?: number;
  free(): void;
}

/** Tests put guard pages around every buffer instead. */
type ScratchAllocator = (lifetimes: readonly Lifetime[], threads: number) => Scratch;

/** Each thread's buffers, and after them those that the threads share. */
function regionsFor(lifetimes: readonly Lifetime[], threads: number) {
  const [own, shared] = [true, false].map((perThread) =>
    pack(lifetimes.filter(({ buffer }) => buffer.perThread === perThread)),
  );
  const threadBytes = roundUp(own.bytes, PAGE_BYTES);
  return { own, shared, threadBytes, bytes: threads * threadBytes + shared.bytes };
}

const packedScratch: ScratchAllocator = (lifetimes, threads) => {
  const { own, shared, threadBytes, bytes } = regionsFor(lifetimes, threads);
  const pages = new Pages(bytes);
  return {
    bytes,
    threadBytes,
    addressOf: (buffer) =>
      pages.address + (own.offsets.get(buffer) ?? threads * threadBytes + (shared.offsets.get(buffer) as number)),
    free: () => pages.free(),
  };
};

export interface StepSource {
  readonly plan: Plan;
  readonly draws: readonly Draw[];
  readonly maxRows: number;
  readonly bind: Binder;
  /** Whether `SumAcross` waits for other executors. */
  readonly hasPeers?: boolean;
  readonly precision?: MatmulPrecision;
}

export interface Scheduled {
  /** Those that share the rows: all, or one for a plan whose rows must be seen together. */
  readonly threads: number;
  /** The most that a kernel sees at once, and how many blocks of them a thread may have. */
  readonly rows: number;
  readonly rowBlocks: number;
  readonly phases: readonly (readonly (readonly Kernel[])[])[];
  readonly exchanged: readonly Float32Array[];
}

/** The fastest schedule has copies of all weights, and often of their gradients for each thread. Up to here that is fine. */
const MOST_BYTES_FOR_SPEED = 2 ** 27;
/** 16 MiB. */
const MOST_PACKED = 2 ** 22;

export function schedulePlan(
  { plan, draws, maxRows, bind, hasPeers = false, precision = 'float32' }: StepSource,
  set: InstructionSet,
  available: number,
  { rowsPerBlock: chooseRows = rowsPerBlock, mostPacked }: Instruments = {},
): Scheduled {
  const canSplit = isSeparable(plan, draws);
  const threads = canSplit ? available : 1;
  const share = Math.ceil(maxRows / threads);
  const machine = { lanes: set.lanes, registers: set.registers, threads, hasPeers, precision };
  const lower = (rows: number, mostPacked?: number): KernelBuilder =>
    lowerPlan(plan, draws, { ...machine, rows, rowBlocks: Math.ceil(share / rows), mostPacked }, bind);
  const scheduled = ({ kernels, exchanged, target }: KernelBuilder): Scheduled => {
    const phases = schedule(fuse(kernels, target), exchanged.length + 1, target);
    return { threads, rows: target.rows, rowBlocks: target.rowBlocks, phases, exchanged };
  };
  if (mostPacked !== undefined) return scheduled(lower(share, mostPacked));

  const unblocked = lower(share);
  const rows = canSplit ? Math.min(share, chooseRows(unblocked)) : share;
  const fastest = scheduled(rows < share ? lower(rows) : unblocked);
  const bytesOf = (each: Scheduled): number => regionsFor(lifetimesOf(each.phases.flat(), each), threads).bytes;
  const bytes = bytesOf(fastest);
  if (bytes <= MOST_BYTES_FOR_SPEED) return fastest;
  // Where activations outweigh the weights, row blocks save more than this does.
  const smaller = scheduled(lower(share, MOST_PACKED));
  return bytesOf(smaller) < 0.75 * bytes ? smaller : fastest;
}

export interface Instruments {
  readonly allocate?: ScratchAllocator;
  /** Tests cut small models into row blocks too. */
  readonly rowsPerBlock?: RowsPerBlock;
  /** And they pack small weights in parts. */
  readonly mostPacked?: number;
  /** Called with each step's kernels, for an array in which the clock's ticks for each are then added up. */
  readonly profile?: (scheduled: Scheduled) => BigInt64Array;
}

type SumAcross = NonNullable<StepRequest['sumAcross']>;

export class NativeStep implements LoadedPlan {
  /** After each phase but the last, what is to be summed across executors. */
  readonly #exchanged: readonly Float32Array[];
  readonly #threads: Threads;
  readonly #sharers: number;
  readonly #fields: Int32Array;
  readonly #scratch: Scratch;
  readonly #loaded: Loaded;
  readonly #entries: readonly number[];
  readonly #checks: readonly Indirection[];
  /** The code holds their addresses, which keep no array alive. */
  readonly #arrays: unknown[];

  constructor(source: StepSource, threads: Threads, instruments: Instruments = {}) {
    const { allocate = packedScratch, profile } = instruments;
    const { instructionSet } = threads.processor;
    const scheduled = schedulePlan(source, instructionSet, threads.count, instruments);
    const { phases, rows, rowBlocks } = scheduled;
    const ticks = profile?.(scheduled);
    this.#exchanged = scheduled.exchanged;
    this.#threads = threads;
    this.#sharers = scheduled.threads;
    this.#fields = alignedArray(Int32Array, (scheduled.threads * FIELDS_BYTES) / 4);
    const accesses = phases.flat(2).flatMap(accessesOf);
    this.#arrays = [ticks, ...new Set(accesses.map(({ buffer }) => buffer?.bound?.array))];
    this.#scratch = allocate(lifetimesOf(phases.flat(), scheduled), scheduled.threads);
    try {
      const routines = emitStep(phases, {
        instructionSet,
        placement: {
          threads: scheduled.threads,
          rows,
          rowBlocks,
          blockStrides: blockStridesOf(phases.flat(), scheduled),
          fields: addressOf(this.#fields),
          threadBytes: this.#scratch.threadBytes,
          addressOf: (buffer: Buffer) =>
            buffer.bound ? addressOf(buffer.bound.array) : this.#scratch.addressOf(buffer),
        },
        emitBarrier: (code) => threads.emitBarrier(code),
        ticks: ticks && addressOf(ticks),
      });
      this.#checks = routines.checks;
      this.#loaded = load(threads.processor, routines.phases);
      this.#entries = routines.phases.map((routine) => this.#loaded.addressOf(routine));
    } catch (error) {
      this.#scratch.free();
      throw error;
    }
  }

  get scratchBytes(): number | undefined {
    return this.#scratch.bytes;
  }

  run(rows: number, sumAcross?: SumAcross): Promise<void> | undefined {
    this.#runPhase(rows, 0);
    return this.#exchanged.length > 0 ? this.#runLaterPhases(rows, sumAcross as SumAcross) : undefined;
  }

  free(): void {
    if (this.#arrays.splice(0).length === 0) return;
    this.#loaded.free();
    this.#scratch.free();
  }

  async #runLaterPhases(rows: number, sumAcross: SumAcross): Promise<void> {
    for (let phase = 0; phase < this.#exchanged.length; phase++) {
      const summing = sumAcross(this.#exchanged[phase]);
      if (summing) await summing;
      this.#runPhase(rows, phase + 1);
    }
  }

  #runPhase(rows: number, phase: number): void {
    if (this.#arrays.length === 0) throw new Error('The native back end was used after it had been closed.');
    const [fields, count] = [this.#fields, this.#sharers];
    for (let thread = 0; thread < count; thread++) {
      const first = Math.floor((rows * thread) / count);
      fields[(thread * FIELDS_BYTES + FIELDS.firstRow) / 4] = first;
      fields[(thread * FIELDS_BYTES + FIELDS.rows) / 4] = Math.floor((rows * (thread + 1)) / count) - first;
    }
    if (count > 1) this.#threads.run(this.#entries[phase]);
    else this.#threads.runAlone(this.#entries[phase]);
    if (this.#checks.length > 0) this.#reportFaults(rows);
  }

  #reportFaults(rows: number): void {
    const fields = this.#fields;
    for (let start = 0; start < fields.length; start += FIELDS_BYTES / 4) {
      const check = fields[start + FIELDS.faultyCheck / 4];
      if (check === 0) continue;
      const index = fields[start + FIELDS.faultyIndex / 4];
      const { length, origin } = this.#checks[check - 1];
      fields.fill(0);
      throw new RangeError(
        `Id ${index} is outside what ${describeOrigin(origin)} looks up, whose ids run from 0 to ` +
          `${(length < 0 ? -length * rows : length) - 1}. Fix the values that reach it, or make its table larger.`,
      );
    }
  }
}
