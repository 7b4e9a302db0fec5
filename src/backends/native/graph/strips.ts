/**
 * Cache blocking over the batch. A thread may take a few rows through all the kernels between two barriers before it
 * starts on the next few, so that their activations stay in cache. Each block reads the weights and adds to their
 * gradients again, so it must be large enough to pay for that.
 */
import { growsWithRows, type KernelBuilder } from './builder.ts';
import type { Access, Kernel } from './kernel.ts';
import { isFixed, valueAt } from './size.ts';

/** Chooses from the kernels that would take all of a thread's rows at once. */
export type RowsPerBlock = (unblocked: KernelBuilder) => number;

/** Activations before fusion: a thread's are left whole below the first size, and no block is below the second. */
const FEWEST_BYTES_TO_BLOCK = 2 ** 23;
const SMALLEST_BLOCK_BYTES = 2 ** 20;
/** The multiply-adds that hide the fetching of one weight, or of one gradient that is added to. */
const FEWEST_USES = 48;
/** So many weights stay in the second-level cache from one turn of a loop to the next. */
const MOST_RESIDENT_WEIGHTS = 2 ** 16;
/** A product with less of all the multiply-adds has no say of its own. */
const NEGLIGIBLE_SHARE = 0.05;
const TILE_HEIGHT = 6;

interface ProductCost {
  readonly multiplyAdds: number;
  /** The weights or gradients that a block fetches for it. */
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
  const turns = loop?.turns ?? 1;
  return {
    multiplyAdds: builder.capacity(axes) * turns,
    weights: weights * (weights > MOST_RESIDENT_WEIGHTS ? turns : 1),
    tilesRows: shape[shape.length - 2] === -1,
  };
}

export const rowsPerBlock: RowsPerBlock = (builder) => {
  const { kernels, target } = builder;
  const buffers = new Set(kernels.flatMap(({ stores }) => stores.map(({ access }) => access.buffer)));
  const activations = [...buffers].filter(({ size, bound }) => !bound && !isFixed(size));
  const bytes = 4 * sum(activations.map(({ size }) => valueAt(size, target.rows)));
  if (bytes < FEWEST_BYTES_TO_BLOCK) return target.rows;

  const products = kernels.flatMap((kernel) => costOf(builder, kernel) ?? []);
  const multiplyAdds = sum(products.map((cost) => cost.multiplyAdds));
  const weights = sum(products.map((cost) => cost.weights));
  const notable = products.filter((cost) => cost.multiplyAdds > NEGLIGIBLE_SHARE * multiplyAdds);
  const large = notable.filter((cost) => cost.weights > MOST_RESIDENT_WEIGHTS);
  const share = Math.max(
    SMALLEST_BLOCK_BYTES / bytes,
    ...[{ multiplyAdds, weights }, ...large].map(
      (cost) => (FEWEST_USES * cost.weights) / Math.max(1, cost.multiplyAdds),
    ),
  );
  const unit = notable.some(({ tilesRows }) => tilesRows) ? TILE_HEIGHT : 1;
  const rows = unit * Math.ceil((share * target.rows) / unit);
  return 2 * rows > target.rows ? target.rows : rows;
};
