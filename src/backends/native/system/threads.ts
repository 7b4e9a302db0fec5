/**
 * An executor's compute threads. The helpers are plain POSIX threads that never leave generated code: they wait at a
 * barrier, run the routine that the main thread has posted, and wait again. Each gets its own context as the argument.
 */
import { at, JumpTarget, Routine, type Scalar } from '../vector/language.ts';
import { addressOf, lastError, libc } from './libc.ts';
import { alignedArray } from './memory.ts';
import { type Loaded, load, type Processor } from './processor.ts';

/** Byte offsets in a thread's context. Thread t of n has the share from t / n to (t + 1) / n, in units of 2 ** -24. */
export const CONTEXT = { index: 0, shareFrom: 8, shareTo: 16, floatMode: 24 };
const CONTEXT_BYTES = 128;
const SHARE_BITS = 24;

/** Byte offsets of the words that all threads share, a cache line apart where needed to avoid false sharing. */
const SHARED = { arrived: 0, round: 64, sleepers: 68, job: 128 };
const SHARED_BYTES = 256;

// About 0.1 ms: longer than the pause between two jobs of a step, and short enough not to slow a busy machine.
const SPINS = 4000;

/** The bounds of the running thread's share of `count` items. */
export function shareOf(code: Routine, count: Scalar | number): [from: Scalar, to: Scalar] {
  const bound = (field: number): Scalar =>
    code.scalar('shiftRight', code.scalar('mul', code.loadScalar(at(code.argument, field)), count), SHARE_BITS);
  return [bound(CONTEXT.shareFrom), bound(CONTEXT.shareTo)];
}

function barrierRoutine(processor: Processor, shared: number, threads: number): Routine {
  const code = new Routine(processor.instructionSet);
  const base = code.assign(shared);
  const word = code.scalar('add', base, SHARED.round);
  const round = code.loadScalar(at(word), 'int32');
  const [waiting, done] = [new JumpTarget(), new JumpTarget()];
  code.branch(code.atomicAdd(at(base, SHARED.arrived), 1), 'less', threads - 1, waiting);
  code.storeScalar(at(base, SHARED.arrived), 0, 'int32');
  code.atomicAdd(at(word), 1);
  code.branch(code.loadScalar(at(base, SHARED.sleepers), 'int32'), 'equal', 0, done);
  code.emit({ is: 'futex', action: 'wake', word, value: threads });
  code.jump(done);

  code.mark(waiting);
  code.repeat(SPINS, () => {
    code.branch(code.loadScalar(at(word), 'int32'), 'unequal', round, done);
    code.emit({ is: 'pause' });
  });
  code.atomicAdd(at(base, SHARED.sleepers), 1);
  const sleeping = code.mark();
  code.emit({ is: 'futex', action: 'wait', word, value: round });
  code.branch(code.loadScalar(at(word), 'int32'), 'equal', round, sleeping);
  code.atomicAdd(at(base, SHARED.sleepers), -1);
  code.mark(done);
  return code;
}

/** Helpers wait on garbage-collected memory, so this set keeps it alive until they have exited. */
const open = new Set<Threads>();

export class Threads {
  readonly processor: Processor;
  readonly count: number;
  readonly #memory: Int32Array;
  readonly #loaded: Loaded;
  readonly #barrier: number;
  readonly #helpers: bigint[] = [];
  readonly #together: (job: number) => void;
  readonly #alone: (job: number) => void;
  readonly #stop: (job: number) => void;

  constructor(processor: Processor, count: number) {
    this.processor = processor;
    this.count = count;
    // The last context is that of the main thread when it works alone.
    this.#memory = alignedArray(Int32Array, (SHARED_BYTES + (count + 1) * CONTEXT_BYTES) / 4);
    const shared = addressOf(this.#memory);
    const contextOf = (thread: number): number => shared + SHARED_BYTES + thread * CONTEXT_BYTES;
    for (let thread = 0; thread <= count; thread++) {
      const [index, among] = thread < count ? [thread, count] : [0, 1];
      const fields = this.#memory.subarray((contextOf(thread) - shared) / 4);
      fields[CONTEXT.index / 4] = index;
      fields[CONTEXT.shareFrom / 4] = Math.ceil((index / among) * 2 ** SHARE_BITS);
      fields[CONTEXT.shareTo / 4] = Math.ceil(((index + 1) / among) * 2 ** SHARE_BITS);
    }

    const barrier = barrierRoutine(processor, shared, count);
    const [together, alone, stop, helper] = [0, 1, 2, 3].map(() => new Routine(processor.instructionSet));
    const post = (code: Routine): void => {
      code.storeScalar(at(code.assign(shared), SHARED.job), code.argument);
      code.call(barrier);
    };
    const runPosted = (code: Routine, context: Scalar): void => {
      code.emit({ is: 'flushSubnormals', saveTo: at(context, CONTEXT.floatMode) });
      code.call(code.argument, context);
      code.emit({ is: 'restoreSubnormals', from: at(context, CONTEXT.floatMode) });
    };
    runPosted(alone, alone.assign(contextOf(count)));
    post(together);
    runPosted(together, together.assign(contextOf(0)));
    together.call(barrier);
    post(stop);

    helper.emit({ is: 'flushSubnormals', saveTo: at(helper.argument, CONTEXT.floatMode) });
    const next = helper.mark();
    helper.call(barrier);
    const job = helper.loadScalar(at(helper.assign(shared), SHARED.job));
    helper.unless(job, 'equal', 0, () => {
      helper.call(job);
      helper.call(barrier);
      helper.jump(next);
    });

    this.#loaded = load(processor, [together, alone, stop, helper]);
    const entry = (routine: Routine): ((job: number) => void) => processor.functionAt(this.#loaded.addressOf(routine));
    [this.#together, this.#alone, this.#stop] = [count > 1 ? together : alone, alone, stop].map(entry);
    this.#barrier = this.#loaded.addressOf(barrier);
    open.add(this);
    for (let thread = 1; thread < count; thread++) this.#start(this.#loaded.addressOf(helper), contextOf(thread));
  }

  /** Runs the routine at this address on every thread, and returns when all are done. */
  run(address: number): void {
    this.#requireOpen();
    this.#together(address);
  }

  /** Runs the routine on the main thread only, whose share is then all the work. It must contain no barrier. */
  runAlone(address: number): void {
    this.#requireOpen();
    this.#alone(address);
  }

  /** Emits a wait for the other threads. */
  emitBarrier(code: Routine): void {
    if (this.count > 1) code.call(code.assign(this.#barrier));
  }

  close(): void {
    if (!open.delete(this)) return;
    // Threads that could not be started count as having arrived.
    Atomics.add(this.#memory, SHARED.arrived / 4, this.count - 1 - this.#helpers.length);
    if (this.#helpers.length > 0) this.#stop(0);
    for (const helper of this.#helpers) libc.pthreadJoin(helper, null);
    this.#loaded.free();
  }

  #start(entry: number, context: number): void {
    const handle = new BigUint64Array(1);
    const failure = libc.pthreadCreate(handle, null, entry, context);
    if (failure === 0) {
      this.#helpers.push(handle[0]);
      return;
    }
    this.close();
    throw new Error(`Cannot start ${this.count} threads (${lastError(failure)}). Give the executor fewer \`threads\`.`);
  }

  #requireOpen(): void {
    if (!open.has(this)) throw new Error('The native back end was used after it had been closed.');
  }
}
