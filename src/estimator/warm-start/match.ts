/** Finds the weight axes that must be rearranged for the new encoder, and reports changes that cannot be matched. */
import type { LayersModel, LayerVariable } from '@tensorflow/tfjs';
import type { Meanings } from '../../../shards/features/meanings.ts';
import { type Followed, followAxes, type WeightAxis } from '../../compiler/axes/follow.ts';
import { NotCompilable } from '../../compiler/lowerings/lowering.ts';
import { weightsOf } from '../../model/layers.ts';
import { type Changes, changesBetween } from './changes.ts';
import { changesOn } from './rearrange.ts';

export interface WeightMatching extends Pick<Changes, 'added' | 'dropped' | 'unmatched'> {
  /** The weights with an axis that is indexed by changed slots, ids or classes. */
  readonly axes: ReadonlyMap<LayerVariable, readonly (WeightAxis | undefined)[]>;
}

function tryFollowing(model: LayersModel, { inputs, outputs }: Changes): Followed | string {
  if (inputs.length !== model.inputs.length) return 'the model does not have one input for each that the encoder makes';
  // An unspecified length is inferred from the number of values that the encoder makes.
  const inputShapes = model.inputs.map(({ shape }, index) => {
    const fixed = shape.slice(1).reduce((size: number, length) => size * (length ?? 1), 1);
    return shape.slice(1).map((length) => length ?? Math.ceil(inputs[index].size / fixed));
  });
  try {
    return followAxes(model, inputs, outputs, inputShapes);
  } catch (error) {
    if (error instanceof NotCompilable) return `the model cannot be traced: ${error.message}`;
    throw error;
  }
}

export function matchByValue(model: LayersModel, before: Meanings, now: Meanings): WeightMatching {
  const widths = model.outputs.map(({ shape }) => shape.at(-1) ?? 0);
  const changes = changesBetween(before, now, widths);
  const { changed, added, dropped } = changes;
  if (changed.length === 0) return { axes: new Map(), added, dropped, unmatched: changes.unmatched };
  const followed = tryFollowing(model, changes);
  const weights = weightsOf(model);
  const found =
    typeof followed === 'string' ? [] : [...followed.weights].filter(([, axes]) => axes.flatMap(changesOn).length > 0);
  const placed = new Set(found.flatMap(([, axes]) => axes.flatMap(changesOn)));
  const unmatched = changed.flatMap((change) => {
    const where = typeof followed === 'string' ? undefined : followed.lost.get(change);
    if (placed.has(change) && !where) return [];
    const traced = where ? `they cannot be followed through ${where}` : 'no weight has a row or column for each';
    const cause = typeof followed === 'string' ? followed : traced;
    return { name: change.name, reason: `they have changed, and ${cause}` };
  });
  const axes = new Map(found.map(([index, each]) => [weights[index], each]));
  return { axes, added, dropped, unmatched: [...changes.unmatched, ...unmatched] };
}
