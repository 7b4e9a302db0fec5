/**
 * Resamples the default model's numeric embeddings onto another encoder's bins. An embedding is a piecewise-linear
 * function of its column, and each weight is its rise over one bin. The new weights are its rises between the new
 * edges.
 */
import type { Encoding } from '../../../shards/features/pipeline/encoding.ts';
import { positionOf } from '../../../shards/features/tabular/bins.ts';
import { binCountOf, featureLayoutOf } from '../../../shards/features/tabular/layout.ts';
import type { Bins } from '../../../shards/features/tabular/state.ts';
import type { Stored, StoredWeight } from './stored.ts';

/** The weights that `buildEnsemble` gives the shape [1, bins, columns, width]. */
const BIN_EMBEDDING = /^fold\d+_input\d+_bins\//;

/** `cuts` holds, for each stored column, the new bin edges as positions among the old bins. */
function resampled(weight: StoredWeight, cuts: readonly (readonly number[])[], binCount: number): StoredWeight {
  const [, , columns, width] = weight.shape;
  const offsetOf = (bin: number, column: number): number => (bin * columns + column) * width;
  const values = new Float32Array(binCount * columns * width);
  for (const [column, positions] of cuts.entries()) {
    for (let bin = 0; bin < positions.length - 1; bin++) {
      // Every embedding starts from 0, so the first bin also takes the rise below it.
      const [from, to] = [bin === 0 ? 0 : positions[bin], positions[bin + 1]];
      for (let old = Math.floor(from); old < to; old++) {
        const share = Math.min(to, old + 1) - Math.max(from, old);
        const [target, source] = [offsetOf(bin, column), offsetOf(old, column)];
        for (let unit = 0; unit < width; unit++) values[target + unit] += share * weight.values[source + unit];
      }
    }
  }
  return { ...weight, shape: [1, binCount, columns, width], values };
}

/**
 * The stored model converted to the bin edges of `now`, and the names of the weights that changed. Undefined unless
 * both are the default model and the edges differ, and also with pipeline steps, which make edges incomparable.
 */
export function rebinned(
  { weights, encoding: before, reading }: Stored,
  now: Encoding,
  modelWeights: readonly string[],
): { stored: Stored; names: string[] } | undefined {
  const names = weights
    .map(({ name }) => name)
    .filter((name) => BIN_EMBEDDING.test(name) && modelWeights.includes(name));
  if (typeof before !== 'object' || !before.tabular || !now.tabular) return undefined;
  if (names.length === 0 || before.steps.length + now.steps.length > 0) return undefined;
  const [earlier, current] = [featureLayoutOf(before.tabular).binned, featureLayoutOf(now.tabular).binned];

  const edgesNow = new Map<string, Bins['edges']>();
  let hasMoved = false;
  const cuts = earlier.map((part) => {
    const same = current.find(({ column, kind }) => column === part.column && kind === part.kind);
    if (part.kind === 'blank' || !same || same.kind === 'blank') return [];
    edgesNow.set(part.column, same.bins.edges);
    hasMoved ||= String(same.bins.edges) !== String(part.bins.edges);
    return same.bins.edges.map((edge) => positionOf(edge, part.bins));
  });
  if (!hasMoved) return undefined;

  const binCount = Math.max(...current.map((part) => binCountOf(part) ?? 0));
  const features = before.tabular.features.map((feature) => {
    const edges = edgesNow.get(feature.column);
    return edges && 'mean' in feature && feature.bins ? { ...feature, bins: { ...feature.bins, edges } } : feature;
  });
  const stored = {
    weights: weights.map((weight) => (names.includes(weight.name) ? resampled(weight, cuts, binCount) : weight)),
    encoding: { ...before, tabular: { ...before.tabular, features } },
    reading,
  };
  return { stored, names };
}
