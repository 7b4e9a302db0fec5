import type { Limits } from './limits.ts';

const SIZE = /^(\d+(?:\.\d+)?) ?(?:([kmgt])i?)?b?$/i;
/** The smallest fits take about 160 MB on the driver and 120 MB on an executor. The rest is for data and a model. */
const MIN_PROCESS_BYTES = 512 * 2 ** 20;

/** Parses a number of bytes, or a size such as '512MB' or '4g'. Units are powers of 1024, as in cluster managers. */
export function bytesFromSize(size: number | string, subject = 'Memory'): number {
  const [, amount, unit] = SIZE.exec(String(size)) ?? [];
  const bytes = Math.floor(Number(amount) * 1024 ** (unit ? 'kmgt'.indexOf(unit.toLowerCase()) + 1 : 0));
  if (!(bytes >= 1)) {
    throw new RangeError(`${subject} must be a number of bytes or a size such as '4GB', not ${JSON.stringify(size)}.`);
  }
  return bytes;
}

/** Half of an executor's memory. The rest is for models, readers and everything else. */
export function memoryForData(bytes: number): number {
  return Math.floor(bytes / 2);
}

/** One executor for each core, or fewer if the memory is too small for them and the driver. */
export function localExecutors({ cores, memoryBytes }: Limits): number {
  return Math.max(1, Math.min(cores, Math.floor(memoryBytes / MIN_PROCESS_BYTES) - 1));
}

/** An equal share of the memory left after the driver's, which is capped at half of the total. */
export function localMemoryShare({ memoryBytes }: Limits, executors: number): number {
  return Math.max(memoryBytes - MIN_PROCESS_BYTES, memoryBytes / 2) / executors;
}

/** The memory to request from a cluster manager, so that an executor can hold `memory` of data. */
export function requestedMebibytes(memory: number | string, overhead?: number | string): number {
  const data = bytesFromSize(memory);
  return Math.ceil((data + (overhead ? bytesFromSize(overhead) : Math.max(data, 2 ** 30))) / 2 ** 20);
}
