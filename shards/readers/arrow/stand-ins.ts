/**
 * Arrow's JavaScript library rejects a schema with list views or run-end encoding. Such a field is relabelled as a list
 * or a struct, which has the same children, and its original layout is kept beside the schema.
 */
import { DataType, type Field, type Schema } from 'apache-arrow';
import type { Field as StoredField } from 'apache-arrow/fb/field';
import type { Schema as StoredSchema } from 'apache-arrow/fb/schema';
import { Type } from 'apache-arrow/fb/type';
import { MAX_NESTING } from '../../arrow/from-values.ts';
import { valueTypeOf } from '../../arrow/layout.ts';

export type OriginalLayout = 'runs' | 'view' | 'largeView';

/** Keyed by the field's index in a depth-first walk of the schema. */
export type OriginalLayouts = ReadonlyMap<number, OriginalLayout>;

const STAND_INS: Partial<Record<Type, readonly [OriginalLayout, Type]>> = {
  [Type.RunEndEncoded]: ['runs', Type.Struct_],
  [Type.ListView]: ['view', Type.List],
  [Type.LargeListView]: ['largeView', Type.List],
};
/** Where a field's vtable points to its type's tag. */
const TYPE_SLOT = 8;

/** Relabels in place, in the buffer that `schema` is read from. */
export function relabel(schema: StoredSchema | null): OriginalLayouts {
  const layouts = new Map<number, OriginalLayout>();
  let fieldIndex = 0;
  const visit = (field: StoredField | null, depth: number): void => {
    if (!field?.bb) throw new RangeError('its schema is damaged');
    if (depth > 2 * MAX_NESTING) throw new RangeError(`its types nest deeper than ${2 * MAX_NESTING} levels`);
    const standIn = STAND_INS[field.typeType()];
    if (standIn) {
      layouts.set(fieldIndex, standIn[0]);
      field.bb.writeUint8(field.bb_pos + field.bb.__offset(field.bb_pos, TYPE_SLOT), standIn[1]);
    }
    fieldIndex++;
    for (let index = 0; index < field.childrenLength(); index++) visit(field.children(index), depth + 1);
  };
  for (let index = 0; schema && index < schema.fieldsLength(); index++) visit(schema.fields(index), 0);
  return layouts;
}

/** The types of `schema` that stand in for another layout. */
export function standInsOf(schema: Schema, layouts: OriginalLayouts): Map<DataType, OriginalLayout> {
  const types = new Map<DataType, OriginalLayout>();
  let fieldIndex = 0;
  const visit = (field: Field, column: string, isOpaque: boolean): void => {
    const type = valueTypeOf(field.type);
    const hides = isOpaque || DataType.isDictionary(field.type) || DataType.isUnion(type);
    const layout = layouts.get(fieldIndex++);
    if (layout && hides) {
      throw new TypeError(
        `column "${column}" has list views or run-end encoding inside a dictionary or a union. Save it with plain lists and values.`,
      );
    }
    if (layout) types.set(type, layout);
    for (const child of type.children ?? []) visit(child, column, hides);
  };
  for (const field of schema.fields) visit(field, field.name, false);
  return types;
}
