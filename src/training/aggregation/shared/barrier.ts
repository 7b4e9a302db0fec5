import { setImmediate as nextTurn } from 'node:timers/promises';
import { addressOf } from '../../../backends/native/system/libc.ts';
import { futexWait, futexWakeAll } from './futex.ts';

// Waking a sleeper takes longer than most waits do, but on a busy machine spinning takes the core from the very peer
// that is awaited.
const SPIN_MS = 0.1;
// A sleep blocks the thread, so it is cut short to hear of an abort. That is also how a peer's death arrives.
const LONGEST_SLEEP = BigInt64Array.of(0n, 5_000_000n);
const [ARRIVALS, SLEEPERS] = [0, 1];

export const BARRIER_BYTES = 8;

/** A meeting point for processes, in memory that they share. What each wrote before it, all see after it. */
export class Barrier {
  readonly #words: Int32Array;
  readonly #address: number;
  readonly #parties: number;
  /** The count of arrivals that ends this round. It is never reset, so a quick party cannot undo a slow one's round. */
  #target = 0;
  #isClosed = false;

  constructor(memory: ArrayBuffer, parties: number) {
    this.#words = new Int32Array(memory, 0, BARRIER_BYTES / 4);
    this.#address = addressOf(this.#words);
    this.#parties = parties;
  }

  /** Gives a promise only when the others take long. After it has rejected, the barrier is of no more use. */
  wait(signal: AbortSignal): Promise<void> | undefined {
    const words = this.#words;
    this.#target = (this.#target + this.#parties) | 0;
    if (this.#isComplete(Atomics.add(words, ARRIVALS, 1) + 1)) {
      if (Atomics.load(words, SLEEPERS) > 0) futexWakeAll(this.#address);
      return undefined;
    }
    const spinUntil = performance.now() + SPIN_MS;
    do {
      if (this.#isComplete(Atomics.load(words, ARRIVALS))) return undefined;
    } while (performance.now() < spinUntil);
    return this.#sleep() ? undefined : this.#sleepBetweenTurns(signal);
  }

  /** Ends a wait that nobody awaits any more, before the memory goes. */
  close(): void {
    this.#isClosed = true;
  }

  async #sleepBetweenTurns(signal: AbortSignal): Promise<void> {
    do {
      await nextTurn();
      if (this.#isClosed) throw new Error('The shared memory has been released.');
      // A round that is complete still counts, so that an aborted step is finished if it can be.
      if (this.#isComplete(Atomics.load(this.#words, ARRIVALS))) return;
      signal.throwIfAborted();
    } while (!this.#sleep());
  }

  /** Returns whether all have arrived. */
  #sleep(): boolean {
    const words = this.#words;
    // Counting itself first means that the last to arrive either sees a sleeper, or is seen by it.
    Atomics.add(words, SLEEPERS, 1);
    const arrivals = Atomics.load(words, ARRIVALS);
    if (!this.#isComplete(arrivals)) futexWait(this.#address, arrivals, LONGEST_SLEEP);
    Atomics.sub(words, SLEEPERS, 1);
    return this.#isComplete(Atomics.load(words, ARRIVALS));
  }

  /** The count wraps around at 32 bits. */
  #isComplete(arrivals: number): boolean {
    return ((arrivals - this.#target) | 0) >= 0;
  }
}
