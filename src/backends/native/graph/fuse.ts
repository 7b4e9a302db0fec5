/**
 * Fuses kernels that iterate over the same elements, so that a value is used while it is in a register: elementwise
 * work becomes the epilogue of a product, or shares the loops of a reduction. Then drops the stores that nothing reads.
 */
import { sameShape } from '../../../plan/plan.ts';
import { FUNCTIONS } from '../vector/functions.ts';
import { type CodeTarget, splitsRows } from './builder.ts';
import {
  type Access,
  accessesOf,
  type Buffer,
  isLeaf,
  isOrdered,
  isPerStrip,
  isPerThread,
  type Kernel,
  type KernelStore,
  leafMapper,
  partsOfKernel,
  readsByLookup,
  readsOf,
  sameAccess,
  withAccesses,
} from './kernel.ts';
import { equal, isFixed, ONE, type Size } from './size.ts';
import { reshapedStrides } from './tensor.ts';

/** In instructions. An epilogue is unrolled for every vector of a tile, and has only a few registers to spare. */
const MAX_COST = { epilogue: 16, loops: 200 };
const FUNCTION_COST = 16;
/** How many kernels after its last dependency a kernel searches for one that reads the same inputs. */
const NEIGHBOURS = 8;

export function kernelCost(kernel: Kernel): number {
  const parts = partsOfKernel(kernel).filter(({ op }) => op !== 'constant');
  return parts.reduce((total, { op }) => total + (op in FUNCTIONS ? FUNCTION_COST : 1), 0);
}

/** The same kernel with the loops of `host`, if its accesses allow that. */
function inLoopsOf(host: Kernel, kernel: Kernel): Kernel | undefined {
  if (sameShape(kernel.shape, host.shape)) return kernel;
  const stridesOf = ({ strides }: Access): Size[] | undefined => reshapedStrides(strides, kernel.shape, host.shape);
  if (!accessesOf(kernel).every(stridesOf)) return undefined;
  const moved = withAccesses(kernel, (access) => ({ ...access, strides: stridesOf(access) as Size[] }));
  const kept = moved.stores.find(({ reducer }) => reducer)?.access.strides;
  return { ...moved, shape: host.shape, reduced: kept && [...kept.keys()].filter((axis) => kept[axis].length === 0) };
}

function fitsEpilogue(kernel: Kernel): boolean {
  const isPlain = !kernel.reduced && !readsByLookup(kernel);
  const isInOrder = ({ access }: KernelStore): boolean =>
    kernel.shape.at(-1) === 1 || equal(access.strides.at(-1) as Size, ONE);
  return (
    isPlain &&
    kernel.stores.every(isInOrder) &&
    accessesOf(kernel).every(({ strides }) => strides.slice(-2).every(isFixed))
  );
}

/** The axis along which a kernel's writes are contiguous. Fusing two that differ in it would slow both down. */
function writtenAlong({ shape, stores }: Kernel): number {
  const { strides } = stores.find(({ reducer }) => !reducer)?.access ?? { strides: [] };
  return shape.findIndex((length, axis) => length !== 1 && equal(strides[axis] ?? [], ONE));
}

function joined(host: Kernel, kernel: Kernel, isSplit: boolean): Kernel | undefined {
  if (host.rowCount || kernel.rowCount) return undefined;
  const isAlike =
    host.loop === kernel.loop &&
    host.phase === kernel.phase &&
    (!isSplit || (isPerThread(host) === isPerThread(kernel) && isPerStrip(host) === isPerStrip(kernel)));
  const guest = isAlike && !isOrdered(host) && !host.overwrites ? inLoopsOf(host, kernel) : undefined;
  if (!guest || (host.product && !fitsEpilogue(guest))) return undefined;
  const reducedIn = ({ reduced = [] }: Kernel): number[] => reduced.filter((axis) => host.shape[axis] !== 1);
  if (host.reduced && guest.reduced && !sameShape(reducedIn(host), reducedIn(guest))) return undefined;
  if (new Set([host, guest].map(writtenAlong).filter((axis) => axis >= 0)).size > 1) return undefined;

  let isPossible = true;
  const hostLoads = partsOfKernel(host).filter(isLeaf);
  const forward = leafMapper((leaf) => {
    const isSame = (other: Pick<KernelStore, 'access' | 'lookup'> | typeof leaf): boolean =>
      !leaf.lookup && !other.lookup && sameAccess(other.access, leaf.access, host.shape);
    const writers = host.stores.filter(({ access }) => access.buffer === leaf.access.buffer);
    const source = writers.find((store) => !store.reducer && isSame(store));
    if (writers.length > 0 && !source) isPossible = false;
    return source?.value ?? hostLoads.find(isSame) ?? leaf;
  });
  const stores = [...host.stores, ...guest.stores.map((store) => ({ ...store, value: forward(store.value) }))];
  const origins = [...new Set([...host.origins, ...guest.origins])];
  const fused = { ...host, stores, origins, reduced: host.reduced ?? guest.reduced };
  return isPossible && kernelCost(fused) <= MAX_COST[host.product ? 'epilogue' : 'loops'] ? fused : undefined;
}

function withoutDeadStores(kernels: readonly Kernel[]): Kernel[] {
  const read = new Set(kernels.flatMap(readsOf).map(({ buffer }) => buffer));
  const isLive = ({ access: { buffer } }: KernelStore): boolean => buffer.bound !== undefined || read.has(buffer);
  if (kernels.every(({ stores }) => stores.every(isLive))) return [...kernels];
  return withoutDeadStores(
    kernels.flatMap((kernel) => {
      const stores = kernel.stores.filter(isLive);
      const reduced = stores.some(({ reducer }) => reducer) ? kernel.reduced : undefined;
      return stores.length > 0 ? { ...kernel, stores, reduced } : [];
    }),
  );
}

export function fuse(kernels: readonly Kernel[], target: CodeTarget): Kernel[] {
  // Fusing into a neighbour computes a result earlier, which extends its lifetime.
  const reach = target.mostPacked === undefined ? NEIGHBOURS : 1;
  const fused: Kernel[] = [];
  const lastWriter = new Map<Buffer | undefined, number>();
  /** Fuses the kernel into the first suitable one at which its inputs are ready, or appends it. Returns the index. */
  const place = (kernel: Kernel): number => {
    if (kernel.product || kernel.overwrites || isOrdered(kernel)) return fused.push(kernel) - 1;
    const inputs = new Set(readsOf(kernel).flatMap(({ buffer }) => buffer ?? []));
    const ready = Math.max(-1, ...[...inputs].map((buffer) => lastWriter.get(buffer) ?? -1));
    for (let index = Math.max(0, ready); index < Math.min(fused.length, ready + reach); index++) {
      const host = fused[index];
      const isRelated =
        index === ready || (!host.product && readsOf(host).some(({ buffer }) => buffer && inputs.has(buffer)));
      const both = isRelated ? joined(host, kernel, splitsRows(target)) : undefined;
      if (!both) continue;
      fused[index] = both;
      return index;
    }
    return fused.push(kernel) - 1;
  };
  for (const kernel of withoutDeadStores(kernels)) {
    const index = place(kernel);
    for (const { access } of kernel.stores)
      lastWriter.set(access.buffer, Math.max(index, lastWriter.get(access.buffer) ?? 0));
  }
  return withoutDeadStores(fused);
}
