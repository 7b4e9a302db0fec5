import type { Data } from 'apache-arrow';
import { numberData, tensorData } from '../../arrow/tensor.ts';
import { dataFromKeys } from '../columns/arrow-source.ts';
import { type Classes, predictedClasses } from './classes.ts';

/** The columns that `predict` appends for a classifier, given a partition's raw outputs, `width` per row. */
export function predictionColumns(
  label: Classes,
  outputs: Float32Array,
  width: number,
  fromLogits: boolean,
): [name: string, data: Data][] {
  return [
    ['prediction', width === 1 ? numberData(outputs) : tensorData(outputs, width)],
    ['predictedLabel', dataFromKeys(label.classes, predictedClasses(label, outputs, width, fromLogits), label.type)],
  ];
}
