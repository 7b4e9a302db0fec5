/** Where Keras stores each weight of a layer. */
import * as tf from '@tensorflow/tfjs';
import { MultiHeadAttention } from '../model/added/attention.ts';
import { groupNames } from './format.ts';

type Layer = tf.layers.Layer;

export interface WeightLocation {
  readonly weight: tf.LayerVariable;
  /** Relative to the layer's group in a `.keras` file. */
  readonly path: string;
  /** For a file that stores weights by name: patterns for the scopes between the layer's name and the weight's. */
  readonly scopes: readonly string[];
}

export const kerasClassOf = (layer: Layer): string => layer.getClassName().replace(/^Shardfit(ResetAfter)?/, '');

export function nestedIn<L extends WeightLocation>(group: string, locations: readonly L[], scope?: string): L[] {
  return locations.map((location) => ({
    ...location,
    path: `${group}/${location.path}`,
    scopes: scope === undefined ? location.scopes : [scope, ...location.scopes],
  }));
}

/** For any built layer but a model or a `timeDistributed`. */
export function weightLocations(layer: Layer): WeightLocation[] {
  const part = (field: string): Layer => Reflect.get(layer, field);
  if (layer instanceof tf.layers.RNN) return nestedIn('cell', weightLocations(layer.cell));
  if (layer.getClassName() === 'Bidirectional') {
    return ['forward', 'backward'].flatMap((way) =>
      nestedIn(`${way}_layer`, weightLocations(part(`${way}Layer`)), `${way}_*`),
    );
  }
  if (layer.getClassName() === 'StackedRNNCells') {
    const cells: Layer[] = Reflect.get(layer, 'cells');
    const names = groupNames(cells.map(kerasClassOf));
    return cells.flatMap((cell, i) => nestedIn(`cells/${names[i]}`, weightLocations(cell), cell.name));
  }
  // tfjs and Keras create a layer's weights in the same order, but freezing some reorders `layer.weights`.
  const weights = layer.weights.toSorted((a, b) => a.id - b.id);
  if (!(layer instanceof MultiHeadAttention))
    return weights.map((weight, i) => ({ weight, path: `vars/${i}`, scopes: [] }));
  return weights.map((weight) => {
    const [projection, kind] = weight.originalName.split('/').slice(-2);
    const path = `${projection.replace('attention_', '')}_dense/vars/${kind === 'kernel' ? 0 : 1}`;
    return { weight, path, scopes: [projection] };
  });
}
