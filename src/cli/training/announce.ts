import type { LayersModel } from '@tensorflow/tfjs';
import { IGNORED_AS } from '../../../shards/features/tabular/fit-warnings.ts';
import type { TabularEncoder } from '../../index.ts';
import { figure } from '../../summary/wording.ts';
import { counted, withCommas } from '../../wording/numbers.ts';
import { listed } from '../output.ts';
import type { TrainingData } from './data.ts';

/** Describes what was inferred, with a line for each topic. */
export async function describeChoices(data: TrainingData, model: LayersModel): Promise<string[]> {
  const { ensemble } = data;
  const members = ensemble ? `${ensemble.folds * ensemble.members} members of ` : '';
  const widths =
    ensemble?.units ??
    model.layers.filter((layer) => layer.getClassName() === 'Dense').map((layer) => layer.getConfig().units);
  return [
    ...(await describeData(data)),
    `Model     ${members}${widths.length > 0 ? `dense ${widths.join(' → ')}, ` : ''}${counted(model.countParams(), 'weight')}`,
  ];
}

export async function describeData({ train, validation, encoder, folds }: TrainingData): Promise<string[]> {
  const others = validation ? `${withCommas(await validation.count())} to validate on` : 'none to validate on';
  const heldOut = folds ? `in ${folds.count} folds that validate each other` : others;
  return describeEncoder(encoder).toSpliced(
    1,
    0,
    `Rows      ${withCommas(await train.count())} to train on, ${heldOut}`,
  );
}

export function describeEncoder(encoder: TabularEncoder): string[] {
  const ignored = Object.entries(IGNORED_AS).flatMap(([reason, why]) => {
    const columns = encoder.ignoredCols.filter((column) => column.reason === reason).map(({ column }) => `"${column}"`);
    return columns.length === 0 ? [] : `Ignored   ${listed(columns)} (${why})`;
  });
  return [
    `Task      ${describeTask(encoder)}`,
    `Features  ${listed(encoder.featureCols)}`,
    ...ignored,
    ...(ignored.length > 0 ? ['          --features lists the columns to learn from, whatever they hold'] : []),
  ];
}

function describeTask({ labelCol, classes, target }: TabularEncoder): string {
  if (target) return `regression of "${labelCol}" (mean ${figure(target.mean)}, deviation ${figure(target.deviation)})`;
  const doubt = classes.length > 2 && typeof classes[0] === 'number' ? '; for a quantity give --task regression' : '';
  return `classification of "${labelCol}" into ${classes.length} classes: ${listed(classes)}${doubt}`;
}
