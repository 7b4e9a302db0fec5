/** Sleeping on a word of memory that several processes share, which `Atomics.wait` cannot do. */
import { libc } from '../../../backends/native/system/libc.ts';

const FUTEX = { call: 202, wait: 0, wake: 1 };
const EVERYONE = 2 ** 31 - 1;

/** Sleeps while the word at `address` holds `value`, for at most `timeout`: seconds and nanoseconds. */
export function futexWait(address: number, value: number, timeout: BigInt64Array): void {
  libc.syscall(FUTEX.call, address, FUTEX.wait, value, timeout);
}

export function futexWakeAll(address: number): void {
  libc.syscall(FUTEX.call, address, FUTEX.wake, EVERYONE, null);
}
