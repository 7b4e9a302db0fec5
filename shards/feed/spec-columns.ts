import { DataType, type Schema } from 'apache-arrow';
import { counted } from '../../src/wording/numbers.ts';
import { namesOf, requireColumns } from '../core/columns.ts';
import { describeType, isList, kindOf, leafOf, typesOf, widthOf } from '../features/columns/kind.ts';
import { quoteAll } from '../features/faults.ts';
import type { ImageSteps } from '../features/images/steps.ts';
import { type ColumnLists, columnsOfEach, OPTION } from './column-lists.ts';
import type { TensorRequirement } from './contract.ts';
import {
  denseTensor,
  describeDemand,
  imageFits,
  oneHotTensor,
  type Role,
  type TensorSpec,
  valuesPerRow,
} from './sources.ts';

/** Matches the columns that the user named to the model's inputs, or to its labels. */
export function columnSources(
  schema: Schema,
  role: Role,
  given: ColumnLists | undefined,
  demands: readonly TensorRequirement[],
  images: ReadonlyMap<string, ImageSteps>,
): TensorSpec[] {
  if (demands.length === 0) return [];
  const types = typesOf(schema);
  return resolveColumnLists(schema, role, given, demands).map((names, index) => {
    const demand = demands[index];
    const columns = names.map((name) => ({ name, type: types.get(name) as DataType }));
    if (columns.length === 1 && kindOf(columns[0].type) === 'image')
      return imageSource(role, names[0], demand, images.get(names[0]));
    for (const { name, type } of columns) requireNumeric(role, name, type);
    if (demand.oneHot && valuesPerRow(demand) > 1 && columns.length === 1 && widthOf(columns[0].type) === 1) {
      return { source: { from: 'classIndex', column: names[0], demand }, tensor: oneHotTensor(demand) };
    }
    const widths = fitWidths(role, columns, demand);
    const slots = names.map((name, column) => ({ name, width: widths[column] }));
    const allBytes = columns.every(({ type }) => isBytes(leafOf(type)));
    return {
      source: { from: 'columns', role, columns: slots, demand },
      tensor: denseTensor(demand, allBytes ? 'uint8' : demand.dtype),
    };
  });
}

function isBytes(type: DataType): boolean {
  return DataType.isInt(type) && type.bitWidth === 8 && !type.isSigned;
}

/** Checks that the named columns exist, and assigns them to the tensors. */
export function resolveColumnLists(
  schema: Schema,
  role: Role,
  given: ColumnLists | undefined,
  demands: readonly { readonly name: string }[],
): (readonly string[])[] {
  if (given === undefined || given.length === 0) {
    throw new TypeError(
      `Name the ${role.toLowerCase()} columns in \`${OPTION[role]}\`, or give the estimator a TabularEncoder. ` +
        `The columns are ${quoteAll(namesOf(schema))}.`,
    );
  }
  requireColumns(schema, given.flat(), OPTION[role]);
  return columnsOfEach(role, given, demands);
}

function requireNumeric(role: Role, name: string, type: DataType): void {
  const kind = kindOf(type);
  if (kind === 'number' || kind === 'boolean' || kind === 'list' || kind === 'empty') return;
  const fixes: Partial<Record<typeof kind, string>> = {
    text: `Give the estimator a TabularEncoder${role === 'Feature' ? ', or turn the column into ids with a StringIndexer' : ''}.`,
    date: 'Give the estimator a TabularEncoder, or derive numbers from it with withColumn.',
    image: 'An image must be the only column of its input.',
  };
  const fix = fixes[kind] ?? `Convert it, or remove it from \`${OPTION[role]}\`.`;
  throw new TypeError(`${role} column "${name}" holds ${describeType(type)}, and a tensor holds only numbers. ${fix}`);
}

/** A variable-length list gets the width that the other columns leave. Its rows are checked during packing. */
function fitWidths(
  role: Role,
  columns: readonly { name: string; type: DataType }[],
  demand: TensorRequirement,
): number[] {
  const widths = columns.map(({ type }) => widthOf(type));
  const open = columns.filter((_, index) => widths[index] === undefined).map(({ name }) => name);
  if (open.length > 1) {
    throw new TypeError(
      `${role} columns ${quoteAll(open)} are lists without a fixed length, and one tensor can take only one such list. ` +
        'Join them into one column, or give each an input of its own.',
    );
  }
  const fixed = widths.reduce((total: number, width) => total + (width ?? 0), 0);
  const spare = valuesPerRow(demand) - fixed;
  if (open.length === 1 ? spare > 0 : spare === 0) return widths.map((width) => width ?? spare);
  const names = quoteAll(columns.map(({ name }) => name));
  const oneHotLabels = role === 'Label' && demand.ids && columns.some(({ type }) => isList(type) || columns.length > 1);
  throw new RangeError(
    `${OPTION[role]} ${names} ${columns.length === 1 ? 'gives' : 'give'} ${open.length ? 'more than ' : ''}${counted(fixed, 'value')} a row, but ` +
      `${describeDemand(role, demand)}, which takes ${valuesPerRow(demand)}. ` +
      (oneHotLabels
        ? `For one-hot labels use the loss 'categoricalCrossentropy'.`
        : `Change the columns or the model's shape.`),
  );
}

function imageSource(role: Role, column: string, demand: TensorRequirement, image: ImageSteps | undefined): TensorSpec {
  if (!image) return { source: { from: 'image', column, shape: demand.shape }, tensor: denseTensor(demand, 'uint8') };
  const shape = [...image.crop, image.shape[2]];
  if (!imageFits(shape, demand.shape) || demand.dtype !== 'float32') {
    throw new RangeError(
      `${role} column "${column}" holds float32 images of shape [${shape.join(', ')}], but ${describeDemand(role, demand)} ` +
        `and type ${demand.dtype}. Build the model with the preprocessor's shape.`,
    );
  }
  return {
    source: { from: 'image', column, shape: image.shape },
    tensor: { ...denseTensor(demand, 'uint8'), stored: valuesPerRow(image), image },
  };
}
