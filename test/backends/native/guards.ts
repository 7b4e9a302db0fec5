/** Memory in which a stray access crashes or poisons the result: each buffer ends at a guard page, and NaN precedes it. */
import koffi from 'koffi';
import { libc, PAGE_BYTES, PROTECTION } from '../../../src/backends/native/system/libc.ts';
import { Pages, roundUp } from '../../../src/backends/native/system/memory.ts';

const roomFor = (bytes: number) => roundUp(bytes, PAGE_BYTES) + 2 * PAGE_BYTES;

/** Prepares the room at `start`, and gives the address of the buffer in it. */
function guard(start: number, bytes: number) {
  const end = start + roomFor(bytes) - PAGE_BYTES;
  if (bytes > 0) new Float32Array(koffi.view(BigInt(start + PAGE_BYTES), end - start - PAGE_BYTES)).fill(Number.NaN);
  for (const page of [start, end]) {
    if (libc.mprotect(page, PAGE_BYTES, PROTECTION.none) !== 0) throw new Error('Cannot make a guard page.');
  }
  return end - bytes;
}

/** No buffer shares its place with another. */
export function guardedScratch(lifetimes, threads: number) {
  const threadBytes = lifetimes.reduce((total, { bytes }) => total + roomFor(bytes), 0);
  const pages = new Pages(threads * threadBytes);
  const addresses = new Map();
  let start = pages.address;
  for (const { buffer, bytes } of lifetimes) {
    for (let thread = threads - 1; thread >= 0; thread--)
      addresses.set(buffer, guard(start + thread * threadBytes, bytes));
    start += roomFor(bytes);
  }
  return { threadBytes, addressOf: (buffer) => addresses.get(buffer), free: () => pages.free() };
}

/** Its pages are never freed, since a test may keep the array. */
export function guardedArray(dtype: string, length: number) {
  const Kind = dtype === 'int32' ? Int32Array : Float32Array;
  if (length === 0) return new Kind(0);
  return new Kind(koffi.view(BigInt(guard(new Pages(roomFor(4 * length)).address, 4 * length)), 4 * length)).fill(0);
}
