/**
 * Strip-mining over the batch. A thread may run a strip of a few rows through all the kernels between two barriers
 * before it starts the next strip, so that the activations stay in cache. Each strip rereads the weights and adds to
 * their gradients, so it must be large enough to amortise that.
 */
import { growsWithRows, type KernelBuilder } from './builder.ts';
import type { Access, Kernel } from './kernel.ts';
import { isFixed, valueAt } from './size.ts';

/** Chooses the strip size from the kernels as lowered without strips. */
export type RowsPerStrip = (withoutStrips: KernelBuilder) => number;

/** In bytes of activations before fusion: the least for a thread to use strips, and the least in one strip. */
const MIN_BYTES_FOR_STRIPS = 2 ** 23;
const MIN_STRIP_BYTES = 2 ** 20;
/** The multiply-adds needed to hide the load of one weight, or of one accumulated gradient. */
const MIN_USES = 48;
/** This many weights stay in the L2 cache from one iteration of a loop to the next. */
const MAX_RESIDENT_WEIGHTS = 2 ** 16;
/** A product with a smaller share of all multiply-adds does not constrain the strip size by itself. */
const NEGLIGIBLE_SHARE = 0.05;
const TILE_HEIGHT = 6;

interface ProductCost {
  readonly multiplyAdds: number;
  /** The weights or gradients that each strip loads for the product. */
  readonly weights: number;
  /** Whether each row of a tile is a row of the batch. */
  readonly tilesRows: boolean;
}

const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);

/** Undefined for a kernel that is no product, or whose work does not depend on the rows. */
function costOf(builder: KernelBuilder, { shape, stores, loop, product }: Kernel): ProductCost | undefined {
  const axes = [...shape, ...(product?.depth ?? [])];
  if (!product || !growsWithRows(axes)) return undefined;
  const weightsIn = ({ strides }: Access): number => {
    const spanned = axes.filter((_, axis) => strides[axis]?.length);
    return growsWithRows(spanned) ? 0 : builder.capacity(spanned);
  };
  const weights = sum([product.left, product.right, stores[0].access].map(weightsIn));
  const iterations = loop?.iterations ?? 1;
  return {
    multiplyAdds: builder.capacity(axes) * iterations,
    weights: weights * (weights > MAX_RESIDENT_WEIGHTS ? iterations : 1),
    tilesRows: shape[shape.length - 2] === -1,
  };
}

export const rowsPerStrip: RowsPerStrip = (builder) => {
  const { kernels, target } = builder;
  const buffers = new Set(kernels.flatMap(({ stores }) => stores.map(({ access }) => access.buffer)));
  const activations = [...buffers].filter(({ size, bound }) => !bound && !isFixed(size));
  const bytes = 4 * sum(activations.map(({ size }) => valueAt(size, target.rows)));
  if (bytes < MIN_BYTES_FOR_STRIPS) return target.rows;

  const products = kernels.flatMap((kernel) => costOf(builder, kernel) ?? []);
  const multiplyAdds = sum(products.map((cost) => cost.multiplyAdds));
  const weights = sum(products.map((cost) => cost.weights));
  const notable = products.filter((cost) => cost.multiplyAdds > NEGLIGIBLE_SHARE * multiplyAdds);
  const large = notable.filter((cost) => cost.weights > MAX_RESIDENT_WEIGHTS);
  const share = Math.max(
    MIN_STRIP_BYTES / bytes,
    ...[{ multiplyAdds, weights }, ...large].map((cost) => (MIN_USES * cost.weights) / Math.max(1, cost.multiplyAdds)),
  );
  const unit = notable.some(({ tilesRows }) => tilesRows) ? TILE_HEIGHT : 1;
  const rows = unit * Math.ceil((share * target.rows) / unit);
  return 2 * rows > target.rows ? target.rows : rows;
};
