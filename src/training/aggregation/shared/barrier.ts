import { setImmediate as nextTurn } from 'node:timers/promises';
import { addressOf, libc } from '../../../backends/native/system/libc.ts';

// Waking a sleeping process takes longer than most waits, so a wait spins first. It spins only briefly, because on a
// busy machine that takes the core from the peer being waited for.
const SPIN_MS = 0.1;
// A futex wait blocks the thread, so it times out to check for an abort. A peer's death also arrives as an abort.
const MAX_SLEEP = BigInt64Array.of(0n, 5_000_000n); // Seconds and nanoseconds.
// `Atomics.wait` cannot sleep on memory that separate processes share, so the system call is made directly.
const FUTEX = { call: 202, wait: 0, wake: 1, everyone: 2 ** 31 - 1 };
const [ARRIVALS, SLEEPERS] = [0, 1];

export const BARRIER_BYTES = 8;

/** A barrier for processes, in shared memory. Every write before it is visible to all parties after it. */
export class Barrier {
  readonly #words: Int32Array;
  readonly #address: number;
  readonly #parties: number;
  /** The arrival count that ends this round. It is never reset, so a fast party cannot undo a slow one's round. */
  #target = 0;
  #isClosed = false;

  constructor(memory: ArrayBuffer, parties: number) {
    this.#words = new Int32Array(memory, 0, BARRIER_BYTES / 4);
    this.#address = addressOf(this.#words);
    this.#parties = parties;
  }

  /** Returns a promise only if the others take long. After a rejection the barrier cannot be used again. */
  wait(signal: AbortSignal): Promise<void> | undefined {
    const words = this.#words;
    this.#target = (this.#target + this.#parties) | 0;
    if (this.#isComplete(Atomics.add(words, ARRIVALS, 1) + 1)) {
      if (Atomics.load(words, SLEEPERS) > 0) libc.syscall(FUTEX.call, this.#address, FUTEX.wake, FUTEX.everyone, null);
      return undefined;
    }
    const spinUntil = performance.now() + SPIN_MS;
    do {
      if (this.#isComplete(Atomics.load(words, ARRIVALS))) return undefined;
    } while (performance.now() < spinUntil);
    return this.#sleep() ? undefined : this.#sleepBetweenTurns(signal);
  }

  /** Cancels an abandoned wait, before the memory is released. */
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
    // Registering as a sleeper first prevents a lost wake-up: the last party sees the sleeper, or the sleeper sees it.
    Atomics.add(words, SLEEPERS, 1);
    const arrivals = Atomics.load(words, ARRIVALS);
    // The kernel sleeps only if the word still holds `arrivals`.
    if (!this.#isComplete(arrivals)) libc.syscall(FUTEX.call, this.#address, FUTEX.wait, arrivals, MAX_SLEEP);
    Atomics.sub(words, SLEEPERS, 1);
    return this.#isComplete(Atomics.load(words, ARRIVALS));
  }

  /** The count wraps around at 32 bits. */
  #isComplete(arrivals: number): boolean {
    return ((arrivals - this.#target) | 0) >= 0;
  }
}
