import {
  Binary,
  Data,
  DataType,
  Dictionary,
  type Field,
  FixedSizeList,
  LargeList,
  List,
  Map_,
  Struct,
  Utf8,
  Vector,
} from 'apache-arrow';
import { concatData } from './concat-data.ts';
import { builtFrom, largeListAsList } from './layout.ts';

/** pandas and Polars write text and lists in layouts meant for more than 2 GiB, which a partition never has. */
export function inUsualLayout(data: Data): Data {
  const { type } = data;
  if (DataType.isLargeUtf8(type) || DataType.isUtf8View(type)) return rebuilt(data, new Utf8());
  if (DataType.isLargeBinary(type) || DataType.isBinaryView(type)) return rebuilt(data, new Binary());
  if (DataType.isLargeList(type)) return inUsualLayout(largeListAsList(data));
  if (DataType.isDictionary(type)) {
    const entries = inUsualLayout(concatData(data.dictionary?.data ?? [], type.dictionary));
    if (entries.typeId === type.dictionary.typeId) return data;
    const usual = new Dictionary(entries.type, type.indices, type.id, type.isOrdered);
    return new Data(usual, data.offset, data.length, data.nullCount, data, [], new Vector([entries]));
  }
  return withChildren(data, data.children.map(inUsualLayout));
}

/** The same container around children that may have other types. */
export function withChildren(data: Data, children: Data[]): Data {
  if (children.every((child, index) => child === data.children[index])) return data;
  const usual = holding(data.type, children);
  return usual ? new Data(usual, data.offset, data.length, data.nullCount, data, children) : data;
}

function rebuilt(data: Data, type: DataType): Data {
  return data.length === 0 ? concatData([], type) : builtFrom([...new Vector([data])], type);
}

/** The same kind of container, for children of other types. */
function holding(type: DataType, children: readonly Data[]): DataType | undefined {
  const fields = type.children.map((field, index) => field.clone({ type: children[index].type }));
  if (DataType.isStruct(type)) return new Struct(fields);
  if (DataType.isList(type)) return new List(fields[0]);
  if (DataType.isLargeList(type)) return new LargeList(fields[0]);
  if (DataType.isMap(type)) return new Map_(fields[0] as Field<Struct>, type.keysSorted);
  return DataType.isFixedSizeList(type) ? new FixedSizeList(type.listSize, fields[0]) : undefined;
}
