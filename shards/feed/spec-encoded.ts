import { counted } from '../../src/wording/numbers.ts';
import { requireOutputsFor } from '../features/tabular/classes.ts';
import { type FeatureLayout, featureLayoutOf, inputsOf } from '../features/tabular/layout.ts';
import { labelOf } from '../features/tabular/reading.ts';
import type { FeatureOf, TabularState } from '../features/tabular/state.ts';
import type { TensorRequirement } from './contract.ts';
import {
  denseTensor,
  describeDemand,
  type EncodedSource,
  oneHotTensor,
  type TensorSpec,
  valuesPerRow,
} from './sources.ts';

/** Matches an encoder's outputs to the model's inputs. */
export function encodedInputs(
  encoder: TabularState,
  demands: readonly TensorRequirement[],
): TensorSpec<EncodedSource>[] {
  const layout = featureLayoutOf(encoder);
  const { length: made } = inputsOf(layout);
  if (demands.length !== made) {
    throw new RangeError(
      `The model has ${counted(demands.length, 'input')}, but the encoder makes ${made}. ` +
        'Give the model one input for each entry of encoder.inputs, in that order.',
    );
  }
  const ofColumns = [...layout.embedded, ...layout.texts];
  const vectors = made - ofColumns.length;
  return demands.map((demand, index) => {
    if (index >= vectors) return specifyIds(ofColumns[index - vectors], demand);
    return index === 0 ? specifyFeatures(layout, demand) : specifyBins(layout, demand);
  });
}

function takesFloats(demand: TensorRequirement, count: number): boolean {
  return valuesPerRow(demand) === count && demand.dtype === 'float32' && !demand.ids;
}

function specifyFeatures(layout: FeatureLayout, demand: TensorRequirement): TensorSpec<EncodedSource> {
  if (!takesFloats(demand, layout.width)) {
    throw new RangeError(
      `The encoder makes ${counted(layout.width, 'float32 feature')} a row, but ${describeDemand('Feature', demand)} and takes ` +
        `${demand.ids ? 'ids' : demand.dtype}. Start the model with a dense layer of inputShape: [encoder.featureCount].`,
    );
  }
  const tensor = { ...denseTensor(demand), stored: layout.numericWidth, hot: layout.oneHot.length };
  return { source: { from: 'encodedFeatures', layout }, tensor };
}

function specifyBins(layout: FeatureLayout, demand: TensorRequirement): TensorSpec<EncodedSource> {
  if (!takesFloats(demand, layout.binned.length)) {
    throw new RangeError(
      `The encoder's bins are ${counted(layout.binned.length, 'float32 position')} a row, but ${describeDemand('Feature', demand)} and takes ` +
        `${demand.ids ? 'ids' : demand.dtype}. Follow the order and the shapes of encoder.inputs.`,
    );
  }
  return { source: { from: 'encodedBins', layout }, tensor: denseTensor(demand) };
}

function specifyIds(feature: FeatureOf<'embedding' | 'text'>, demand: TensorRequirement): TensorSpec<EncodedSource> {
  const isText = feature.kind === 'text';
  const [length, ids] = isText ? [feature.length, feature.vocabularySize] : [1, feature.vocabulary.length + 1];
  if (valuesPerRow(demand) !== length || (demand.ids && demand.ids.count < ids)) {
    const table = demand.ids ? `, and ${demand.ids.owner} has ${counted(demand.ids.count, 'id')}` : '';
    throw new RangeError(
      `The encoder makes ${isText ? length : 'one'} of ${ids} ids a row from column "${feature.column}", but ${describeDemand('Feature', demand)}${table}. ` +
        'Follow the order of encoder.inputs, with each vocabularySize as the inputDim of its embedding.',
    );
  }
  return {
    source: isText ? { from: 'encodedText', feature } : { from: 'encodedIds', feature },
    tensor: denseTensor(demand),
  };
}

export function encodedLabels(encoder: TabularState, demands: readonly TensorRequirement[]): TensorSpec[] {
  if (demands.length === 0) return [];
  const label = labelOf(encoder);
  if (demands.length > 1) {
    throw new RangeError(
      `The model has ${demands.length} outputs, but an encoder has one label. ` +
        'Apply encoder.transform to the data, and name the columns in `featureCols` and `labelCols`.',
    );
  }
  const [demand] = demands;
  if (label.task === 'regression') {
    if (demand.ids || valuesPerRow(demand) !== 1) {
      throw new RangeError(
        `The encoder takes label column "${label.column}" for a quantity, but the model has ${demand.ids?.count ?? valuesPerRow(demand)} outputs. ` +
          `End it with one unit and use a loss such as 'meanSquaredError', or fit the encoder with \`task: 'classification'\`.`,
      );
    }
    return [
      {
        source: { from: 'encodedTarget', column: label.column, format: label.format, demand },
        tensor: denseTensor(demand),
      },
    ];
  }
  if (demand.ids && (valuesPerRow(demand) > 1 || demand.ids.count === 1)) {
    throw new RangeError(
      `The encoder gives one class a row from column "${label.column}", so the model must end in one score for each ` +
        `of the ${label.classes.length} classes, or in one sigmoid unit with the loss 'binaryCrossentropy' for two.`,
    );
  }
  requireOutputsFor(label, demand.ids?.count ?? valuesPerRow(demand));
  return [
    {
      source: { from: 'encodedClass', label },
      tensor: valuesPerRow(demand) > 1 ? oneHotTensor(demand) : denseTensor(demand),
    },
  ];
}
