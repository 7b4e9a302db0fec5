import type { DataType, Schema } from 'apache-arrow';
import { kindOf, typesOf, widthOf } from '../features/columns/kind.ts';
import type { FeedRequest } from './prepare.ts';
import { resolveColumnLists } from './spec-columns.ts';

interface WidthRequest extends Pick<FeedRequest, 'encoder' | 'featureCols'> {
  readonly inputs: readonly { readonly name: string }[];
}

/** How many values a row gives each input, for a model that leaves a length open. */
export function inputWidths(schema: Schema, { inputs, encoder, featureCols }: WidthRequest): number[] {
  if (encoder) return encoder.inputs.map(({ shape }) => shape[0]);
  const types = typesOf(schema);
  const widthOfColumn = (column: string): number => {
    const type = types.get(column) as DataType;
    const width = kindOf(type) === 'image' ? undefined : widthOf(type);
    if (width !== undefined) return width;
    throw new TypeError(
      `Neither the model's input nor the type of feature column "${column}" fixes the size of a row. Give the input a full shape, without null.`,
    );
  };
  return resolveColumnLists(schema, 'Feature', featureCols, inputs).map((columns) =>
    columns.reduce((total, column) => total + widthOfColumn(column), 0),
  );
}
