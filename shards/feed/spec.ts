import type { Schema } from 'apache-arrow';
import { SCALARS } from '../features/columns/kind-names.ts';
import { requireKinds } from '../features/columns/require.ts';
import { quoteAll } from '../features/faults.ts';
import type { ImageSteps } from '../features/images/steps.ts';
import { requireFeatures, requireLabel } from '../features/tabular/compatible.ts';
import type { TabularState } from '../features/tabular/state.ts';
import type { ColumnLists } from './column-lists.ts';
import type { MaskDemand, TensorRequirement } from './contract.ts';
import { type RecordLayout, recordWords, type TensorLayout } from './layout.ts';
import { denseTensor, type TensorSource, type TensorSpec, valuesPerRow } from './sources.ts';
import { columnSources } from './spec-columns.ts';
import { encodedInputs, encodedLabels } from './spec-encoded.ts';

export interface SpecRequest {
  readonly inputs: readonly TensorRequirement[];
  /** Empty for `predict`. */
  readonly labels: readonly TensorRequirement[];
  readonly masks?: readonly MaskDemand[];
  readonly encoder?: TabularState;
  readonly featureCols?: ColumnLists;
  readonly labelCols?: ColumnLists;
  readonly sampleWeightCol?: string;
  /** By class name with an encoder, else by index. */
  readonly classWeight?: Readonly<Record<string, number>>;
  readonly groupCols?: readonly string[];
  /** The column for the model's last input, which then does not come from the encoder. */
  readonly foldCol?: string;
}

/** How a table becomes records. Plain data. */
export interface FeedSpec {
  readonly layout: RecordLayout;
  /** One for each input of the layout, then one for each label. */
  readonly sources: readonly TensorSource[];
  /** The number of classes, if each row's label is a single class. */
  readonly classCount?: number;
  readonly sampleWeightCol?: string;
  /** By class index. A class that is not listed weighs 1. */
  readonly classWeights?: ReadonlyMap<number, number>;
  readonly groupCols: readonly string[];
}

/** Builds the spec, running every check that needs only the schema. `images` has each prepared image column's steps. */
export function specifyFeed(schema: Schema, request: SpecRequest, images: ReadonlyMap<string, ImageSteps>): FeedSpec {
  const { encoder, sampleWeightCol, groupCols = [], foldCol } = request;
  if (encoder && (request.featureCols || request.labelCols)) {
    throw new TypeError(
      '`featureCols` and `labelCols` cannot be used with an encoder. Give the columns to TabularEncoder.fit.',
    );
  }
  if (encoder) requireFeatures(schema, encoder);
  const features = foldCol === undefined ? request.inputs : request.inputs.slice(0, -1);
  const inputs = encoder
    ? encodedInputs(encoder, features)
    : columnSources(schema, 'Feature', request.featureCols, features, images);
  if (foldCol !== undefined)
    inputs.push(...columnSources(schema, 'Feature', [foldCol], request.inputs.slice(-1), images));
  if (encoder && request.labels.length === 1) requireLabel(schema, encoder.label);
  const labels = encoder
    ? encodedLabels(encoder, request.labels)
    : columnSources(schema, 'Label', request.labelCols, request.labels, images);
  if (sampleWeightCol !== undefined) requireKinds(schema, [sampleWeightCol], ['number', 'boolean'], 'sampleWeightCol');
  requireKinds(schema, groupCols, SCALARS, 'The group column of a metric');
  const classWeights =
    request.classWeight && labels.length > 0 ? weightsByIndex(request, request.classWeight) : undefined;

  const masks = (request.masks ?? []).map(
    (demand): TensorSpec => ({ source: { from: 'mask', sources: demand.sources }, tensor: denseTensor(demand) }),
  );

  let words = 0;
  const claim = (count: number): number => {
    words += count;
    return words - count;
  };
  const place = ({ tensor }: TensorSpec): TensorLayout => ({ ...tensor, at: claim(recordWords(tensor)) });
  const places = {
    inputs: inputs.map(place),
    labels: [...labels, ...masks].map(place),
    weightAt: sampleWeightCol !== undefined || classWeights ? claim(1) : undefined,
    groupsAt: groupCols.map(() => claim(2)),
  };
  const sources = [...inputs, ...labels, ...masks].map(({ source }) => source);
  const classCount = classCountOf(request);
  return { layout: { ...places, words }, sources, classCount, sampleWeightCol, classWeights, groupCols };
}

function classCountOf({ encoder, labels }: SpecRequest): number | undefined {
  if (labels.length !== 1) return undefined;
  if (encoder) return encoder.label.task === 'classification' ? encoder.label.classes.length : undefined;
  const [demand] = labels;
  if (demand.exclusive && demand.shape.length === 1 && valuesPerRow(demand) > 1) return valuesPerRow(demand);
  return valuesPerRow(demand) > 1 ? undefined : (demand.ids?.count ?? (demand.range && 2));
}

function weightsByIndex(
  { encoder, labels }: SpecRequest,
  weights: Readonly<Record<string, number>>,
): Map<number, number> {
  const [demand] = labels;
  if (labels.length > 1 || (demand.ids && valuesPerRow(demand) > 1)) {
    throw new TypeError(
      'classWeight needs one class a row, but the model has several labels a row. Use `sampleWeightCol`.',
    );
  }
  if (encoder?.label.task === 'regression') {
    throw new TypeError(
      `classWeight needs classes, but label column "${encoder.label.column}" is a quantity. Use \`sampleWeightCol\`.`,
    );
  }
  const count = demand.ids?.count ?? Math.max(valuesPerRow(demand), 2);
  const classes = encoder?.label.classes ?? Array.from({ length: count }, (_, index) => String(index));
  const indexOfClass = new Map(classes.map((name, index) => [name, index]));
  return new Map(
    Object.entries(weights).map(([name, weight]) => {
      const index = indexOfClass.get(name);
      if (index === undefined)
        throw new RangeError(`classWeight names the class "${name}", but the classes are ${quoteAll(classes)}.`);
      if (!(Number.isFinite(weight) && weight >= 0)) {
        throw new RangeError(
          `classWeight gives class "${name}" the weight ${weight}. A weight is a finite number from 0 up.`,
        );
      }
      return [index, weight];
    }),
  );
}
