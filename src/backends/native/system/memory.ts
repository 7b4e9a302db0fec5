/** Memory for generated code and its buffers. No page is ever both writable and executable. */

import koffi from 'koffi';
import { CACHE_LINE_BYTES } from '../../../platform/cache-line.ts';
import { byteSize } from '../../../wording/numbers.ts';
import { addressOf, HUGE_PAGE_BYTES, HUGE_PAGES, lastError, libc, PAGE_BYTES, PROTECTION } from './libc.ts';

const PRIVATE_ANONYMOUS = 0x22;

export const roundUp = (value: number, multiple: number): number => Math.ceil(value / multiple) * multiple;

/** Zeroed pages that only generated code touches. The system commits each when it is first written. */
export class Pages {
  readonly address: number;
  readonly #mapping: readonly [address: number, bytes: number];

  constructor(bytes: number) {
    const isLarge = bytes >= HUGE_PAGE_BYTES / 2;
    const alignment = isLarge ? HUGE_PAGE_BYTES : PAGE_BYTES;
    const mapped = roundUp(Math.max(bytes, 1), alignment) + alignment - PAGE_BYTES;
    const start = libc.mmap(0, mapped, PROTECTION.readWrite, PRIVATE_ANONYMOUS, -1, 0);
    if (start === -1) {
      throw new RangeError(
        `Cannot allocate ${byteSize(bytes)} for a step (${lastError()}). ` +
          'Use a smaller batch, or `microBatches`, or give the executor more memory.',
      );
    }
    this.#mapping = [start, mapped];
    this.address = roundUp(start, alignment);
    if (isLarge) libc.madvise(this.address, roundUp(bytes, alignment), HUGE_PAGES);
  }

  free(): void {
    libc.munmap(...this.#mapping);
  }
}

export function executablePages(bytes: Uint8Array): Pages {
  const pages = new Pages(bytes.length);
  new Uint8Array(koffi.view(BigInt(pages.address), bytes.length)).set(bytes);
  if (libc.mprotect(pages.address, roundUp(bytes.length, PAGE_BYTES), PROTECTION.readExecute) === 0) return pages;
  const cause = lastError();
  pages.free();
  throw new Error(`the system denies executable memory (${cause})`);
}

type ArrayKind<View> = { new (buffer: ArrayBuffer, start: number, length: number): View; BYTES_PER_ELEMENT: number };

/**
 * A zeroed, cache-line-aligned array for both JavaScript and generated code. The garbage collector owns it, so no view
 * can outlive its memory. Whoever passes its address to generated code must keep a reference.
 */
export function alignedArray<View>(Kind: ArrayKind<View>, length: number): View {
  const bytes = length * Kind.BYTES_PER_ELEMENT;
  const isLarge = bytes >= HUGE_PAGE_BYTES;
  const whole = new DataView(new ArrayBuffer(bytes + 2 * CACHE_LINE_BYTES), 0, 0);
  const address = addressOf(whole);
  const firstPage = roundUp(address, PAGE_BYTES);
  if (isLarge) libc.madvise(firstPage, bytes - (bytes % PAGE_BYTES) - PAGE_BYTES, HUGE_PAGES);
  return new Kind(whole.buffer, roundUp(address, CACHE_LINE_BYTES) - address, length);
}

/** Writes an address or a count as the 64-bit integer at index `place`, without making a BigInt. */
export function setInteger(target: Int32Array, place: number, value: number): void {
  target[2 * place] = value;
  target[2 * place + 1] = Math.floor(value / 2 ** 32);
}
