import type { FeatureLayout } from '../features/tabular/layout.ts';
import type { ClassLabel, FeatureOf } from '../features/tabular/state.ts';
import type { ColumnFormat } from '../readers/text/format.ts';
import type { MaskDemand, TensorRequirement } from './contract.ts';
import type { TensorLayout } from './layout.ts';

export type Role = 'Feature' | 'Label';

interface ColumnSlot {
  readonly name: string;
  readonly width: number;
}

/** One of the model inputs that a `TabularEncoder` makes. */
export type EncodedSource =
  | { readonly from: 'encodedFeatures'; readonly layout: FeatureLayout }
  | { readonly from: 'encodedBins'; readonly layout: FeatureLayout }
  | { readonly from: 'encodedText'; readonly feature: FeatureOf<'text'> }
  | { readonly from: 'encodedIds'; readonly feature: FeatureOf<'embedding'> };

/** Where the values of one tensor come from. */
export type TensorSource =
  | {
      readonly from: 'columns';
      readonly role: Role;
      readonly columns: readonly ColumnSlot[];
      readonly demand: TensorRequirement;
    }
  | { readonly from: 'classIndex'; readonly column: string; readonly demand: TensorRequirement }
  | { readonly from: 'image'; readonly column: string; readonly shape: readonly number[] }
  | { readonly from: 'mask'; readonly sources: MaskDemand['sources'] }
  | EncodedSource
  | { readonly from: 'encodedClass'; readonly label: ClassLabel }
  | {
      readonly from: 'encodedTarget';
      readonly column: string;
      readonly format?: ColumnFormat;
      readonly demand: TensorRequirement;
    };

export interface TensorSpec<From extends TensorSource = TensorSource> {
  readonly source: From;
  readonly tensor: Omit<TensorLayout, 'at'>;
}

export function valuesPerRow({ shape }: { readonly shape: readonly number[] }): number {
  return shape.reduce((size, length) => size * length, 1);
}

export function denseTensor(
  demand: TensorRequirement,
  storage: TensorLayout['storage'] = demand.dtype,
): TensorSpec['tensor'] {
  return { width: valuesPerRow(demand), storage, stored: valuesPerRow(demand), hot: 0 };
}

export function oneHotTensor(demand: TensorRequirement): TensorSpec['tensor'] {
  return { width: valuesPerRow(demand), storage: demand.dtype, stored: 0, hot: 1 };
}

export function describeDemand(role: Role, { name, shape }: TensorRequirement): string {
  return `${role === 'Feature' ? 'input' : 'the label for'} "${name}" has shape [${shape.join(', ')}]`;
}

/** An image may be flattened or lose an axis of length 1. Any other reshape would scramble it. */
export function imageFits(image: readonly number[], wanted: readonly number[]): boolean {
  if (valuesPerRow({ shape: image }) !== valuesPerRow({ shape: wanted })) return false;
  const sides = (shape: readonly number[]): string => shape.filter((length) => length > 1).join();
  return wanted.length === 1 || sides(image) === sides(wanted);
}
