import type { LayersModel } from '@tensorflow/tfjs';
import type { IgnoredColumn } from '../../../shards/features/tabular-encoder.ts';
import type { TabularEncoder } from '../../index.ts';
import { counted, figure, whole } from '../../summary/wording.ts';
import { listed } from '../output.ts';
import type { TrainingData } from './data.ts';

const REASONS: Record<IgnoredColumn['reason'], string> = {
  id: 'an id: nearly every row has a value of its own',
  constant: 'a constant',
  empty: 'empty',
  type: 'of a type that cannot be encoded',
};

/** What was inferred, in a line for each matter. */
export async function describeChoices(
  { train, validation, encoder }: TrainingData,
  model: LayersModel,
): Promise<string[]> {
  const ignored = Object.entries(REASONS).flatMap(([reason, why]) => {
    const columns = encoder.ignoredCols.filter((column) => column.reason === reason).map(({ column }) => `"${column}"`);
    return columns.length === 0 ? [] : `Ignored   ${listed(columns)} (${why})`;
  });
  const heldOut = validation ? `${whole(await validation.count())} to validate on` : 'none to validate on';
  const widths = model.layers
    .filter((layer) => layer.getClassName() === 'Dense')
    .map((layer) => layer.getConfig().units);
  return [
    `Task      ${describeTask(encoder)}`,
    `Rows      ${whole(await train.count())} to train on, ${heldOut}`,
    `Features  ${listed(encoder.featureCols)}`,
    ...ignored,
    `Model     ${widths.length > 0 ? `dense ${widths.join(' → ')}, ` : ''}${counted(model.countParams(), 'weight')}`,
  ];
}

function describeTask({ labelCol, classes, target }: TabularEncoder): string {
  if (target) return `regression of "${labelCol}" (mean ${figure(target.mean)}, deviation ${figure(target.deviation)})`;
  const doubt = classes.length > 2 && typeof classes[0] === 'number' ? '; for a quantity give --task regression' : '';
  return `classification of "${labelCol}" into ${classes.length} classes: ${listed(classes)}${doubt}`;
}
