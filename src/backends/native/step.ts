/** One plan as machine code, with its working memory. */
import { describeOrigin } from '../../plan/describe.ts';
import type { Plan } from '../../plan/plan.ts';
import type { Draw } from '../../plan/random.ts';
import type { MatmulPrecision, StepRequest } from '../contract.ts';
import type { Binder } from '../ports.ts';
import type { LoadedPlan } from '../runners.ts';
import { FIELDS, FIELDS_BYTES, type Placement } from './emit/position.ts';
import { emitStep } from './emit/step.ts';
import { type Lifetime, lifetimesOf, pack, stripStridesOf } from './graph/allocation.ts';
import type { KernelBuilder } from './graph/builder.ts';
import { fuse } from './graph/fuse.ts';
import { accessesOf, type Buffer, type Indirection, type Kernel } from './graph/kernel.ts';
import { schedule } from './graph/schedule.ts';
import { isSeparable } from './graph/separable.ts';
import { type RowsPerStrip, rowsPerStrip } from './graph/strips.ts';
import { lowerPlan } from './lower/plan.ts';
import { addressOf, PAGE_BYTES } from './system/libc.ts';
import { alignedArray, Pages, roundUp } from './system/memory.ts';
import { type Loaded, load } from './system/processor.ts';
import type { Threads } from './system/threads.ts';
import type { InstructionSet } from './vector/language.ts';

/** The memory of the buffers that only generated code accesses. */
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
  /** The threads that split the rows: all of them, or one if the plan is not separable. */
  readonly threads: number;
  /** The most rows that a kernel processes at once, and the most strips of that many rows for one thread. */
  readonly rows: number;
  readonly stripCount: number;
  readonly phases: readonly (readonly (readonly Kernel[])[])[];
  readonly exchanged: readonly Float32Array[];
}

/** The fastest schedule copies all weights, and often their gradients per thread. It is always used up to this size. */
const MAX_BYTES_FOR_SPEED = 2 ** 27;
/** In floats: 16 MiB. */
const MAX_PACKED = 2 ** 22;

export function schedulePlan(
  { plan, draws, maxRows, bind, hasPeers = false, precision = 'float32' }: StepSource,
  set: InstructionSet,
  available: number,
  { rowsPerStrip: chooseRows = rowsPerStrip, mostPacked }: StepHooks = {},
): Scheduled {
  const canSplit = isSeparable(plan, draws);
  const threads = canSplit ? available : 1;
  const share = Math.ceil(maxRows / threads);
  const machine = { lanes: set.lanes, registers: set.registers, threads, hasPeers, precision };
  const lower = (rows: number, mostPacked?: number): KernelBuilder =>
    lowerPlan(plan, draws, { ...machine, rows, stripCount: Math.ceil(share / rows), mostPacked }, bind);
  const scheduled = ({ kernels, exchanged, target }: KernelBuilder): Scheduled => {
    const phases = schedule(fuse(kernels, target), exchanged.length + 1, target);
    return { threads, rows: target.rows, stripCount: target.stripCount, phases, exchanged };
  };
  if (mostPacked !== undefined) return scheduled(lower(share, mostPacked));

  const withoutStrips = lower(share);
  const rows = canSplit ? Math.min(share, chooseRows(withoutStrips)) : share;
  const fastest = scheduled(rows < share ? lower(rows) : withoutStrips);
  const bytesOf = (each: Scheduled): number => regionsFor(lifetimesOf(each.phases.flat(), each), threads).bytes;
  const bytes = bytesOf(fastest);
  if (bytes <= MAX_BYTES_FOR_SPEED) return fastest;
  // Where activations outweigh the weights, strips save more memory than packing in parts does.
  const smaller = scheduled(lower(share, MAX_PACKED));
  return bytesOf(smaller) < 0.75 * bytes ? smaller : fastest;
}

export interface StepHooks {
  readonly allocate?: ScratchAllocator;
  /** Lets tests force strips on small models. */
  readonly rowsPerStrip?: RowsPerStrip;
  /** Lets tests force small weights to be packed in parts. */
  readonly mostPacked?: number;
  /** Receives the schedule, and returns an array in which the step then accumulates each kernel's clock ticks. */
  readonly profile?: (scheduled: Scheduled) => BigInt64Array;
}

type SumAcross = NonNullable<StepRequest['sumAcross']>;

export class NativeStep implements LoadedPlan {
  /** For each phase but the last, the values to sum across executors after it. */
  readonly #exchanged: readonly Float32Array[];
  readonly #threads: Threads;
  readonly #threadCount: number;
  readonly #fields: Int32Array;
  readonly #scratch: Scratch;
  readonly #loaded: Loaded;
  readonly #entries: readonly number[];
  readonly #checks: readonly Indirection[];
  /** Generated code holds only raw addresses, so this keeps the arrays from being collected. */
  readonly #arrays: unknown[];

  constructor(source: StepSource, threads: Threads, hooks: StepHooks = {}) {
    const { allocate = packedScratch, profile } = hooks;
    const { instructionSet } = threads.processor;
    const scheduled = schedulePlan(source, instructionSet, threads.count, hooks);
    const { phases, rows, stripCount } = scheduled;
    const ticks = profile?.(scheduled);
    this.#exchanged = scheduled.exchanged;
    this.#threads = threads;
    this.#threadCount = scheduled.threads;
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
          stripCount,
          stripStrides: stripStridesOf(phases.flat(), scheduled),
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
    const [fields, count] = [this.#fields, this.#threadCount];
    for (let thread = 0; thread < count; thread++) {
      const first = Math.floor((rows * thread) / count);
      fields[(thread * FIELDS_BYTES + FIELDS.firstRow) / 4] = first;
      fields[(thread * FIELDS_BYTES + FIELDS.rows) / 4] = Math.floor((rows * (thread + 1)) / count) - first;
    }
    if (count > 1) this.#threads.run(this.#entries[phase]);
    else this.#threads.runAlone(this.#entries[phase]);
    if (this.#checks.length > 0) this.#throwOnBadIndex(rows);
  }

  #throwOnBadIndex(rows: number): void {
    const fields = this.#fields;
    for (let start = 0; start < fields.length; start += FIELDS_BYTES / 4) {
      const check = fields[start + FIELDS.failedCheck / 4];
      if (check === 0) continue;
      const index = fields[start + FIELDS.badIndex / 4];
      const { length, origin } = this.#checks[check - 1];
      fields.fill(0);
      throw new RangeError(
        `Id ${index} is outside what ${describeOrigin(origin)} looks up, whose ids run from 0 to ` +
          `${(length < 0 ? -length * rows : length) - 1}. Fix the values that reach it, or make its table larger.`,
      );
    }
  }
}
