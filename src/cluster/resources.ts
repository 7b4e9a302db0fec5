import { availableParallelism, totalmem } from 'node:os';

const SIZE = /^(\d+(?:\.\d+)?) ?(?:([kmgt])i?)?b?$/i;

/** Reads a count of bytes, or a size such as '512MB' or '4g'. Units are powers of 1024, as they are for the engines. */
export function bytesFromSize(size: number | string): number {
  const [, amount, unit] = SIZE.exec(String(size)) ?? [];
  const bytes = Math.floor(Number(amount) * 1024 ** (unit ? 'kmgt'.indexOf(unit.toLowerCase()) + 1 : 0));
  if (!(bytes >= 1)) {
    throw new RangeError(`Memory must be a number of bytes or a size such as '4GB', not ${JSON.stringify(size)}.`);
  }
  return bytes;
}

/** One executor's share of this host. Half of the memory is left for models, readers and everything else. */
export function shareOfHost(executors: number): { threads: number; memory: number } {
  const memory = Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY);
  return {
    threads: Math.max(1, Math.floor(availableParallelism() / executors)),
    memory: Math.floor(memory / 2 / executors),
  };
}
