/** Where Keras keeps each weight of a layer. */
import * as tf from '@tensorflow/tfjs';
import { MultiHeadAttention } from '../model/added/attention.ts';
import { storeNames } from './format.ts';

type Layer = tf.layers.Layer;

export interface WeightPlace {
  readonly weight: tf.LayerVariable;
  /** Relative to the layer's group in a `.keras` file. */
  readonly path: string;
  /** For a file that stores weights by name: patterns for the scopes between the layer's name and the weight's. */
  readonly scopes: readonly string[];
}

export const kerasClassOf = (layer: Layer): string => layer.getClassName().replace(/^Shardfit(ResetAfter)?/, '');

export function inside<Place extends WeightPlace>(group: string, places: readonly Place[], scope?: string): Place[] {
  return places.map((place) => ({
    ...place,
    path: `${group}/${place.path}`,
    scopes: scope === undefined ? place.scopes : [scope, ...place.scopes],
  }));
}

/** For any built layer but a model or a `timeDistributed`. */
export function weightPlaces(layer: Layer): WeightPlace[] {
  const part = (field: string): Layer => Reflect.get(layer, field);
  if (layer instanceof tf.layers.RNN) return inside('cell', weightPlaces(layer.cell));
  if (layer.getClassName() === 'Bidirectional') {
    return ['forward', 'backward'].flatMap((way) =>
      inside(`${way}_layer`, weightPlaces(part(`${way}Layer`)), `${way}_*`),
    );
  }
  if (layer.getClassName() === 'StackedRNNCells') {
    const cells: Layer[] = Reflect.get(layer, 'cells');
    const names = storeNames(cells.map(kerasClassOf));
    return cells.flatMap((cell, i) => inside(`cells/${names[i]}`, weightPlaces(cell), cell.name));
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
