import { types } from 'node:util';

export function isPlainObject(value: object): boolean {
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** Everything that can be reached from a value through arrays, plain objects, Maps and Sets. */
function objectsIn(value: unknown): Set<object> {
  const found = new Set<object>();
  const add = (item: unknown): void => {
    if (Object(item) === item) found.add(item as object);
  };
  add(value);
  for (const object of found) {
    if (types.isMap(object)) for (const key of object.keys()) add(key);
    if (types.isMap(object) || types.isSet(object) || Array.isArray(object))
      for (const item of object.values()) add(item);
    else if (isPlainObject(object)) for (const item of Object.values(object)) add(item);
  }
  return found;
}

/** Describes the first thing in a value that structured clone would reject, or would strip of its methods. */
export function uncloneableIn(value: unknown): string | undefined {
  if (typeof value === 'symbol') return 'a symbol';
  for (const object of objectsIn(value)) {
    if (typeof object === 'function') return 'a function';
    const isCollection = Array.isArray(object) || types.isMap(object) || types.isSet(object);
    const isLeaf =
      ArrayBuffer.isView(object) || types.isArrayBuffer(object) || types.isDate(object) || types.isRegExp(object);
    if (!isCollection && !isLeaf && !isPlainObject(object)) return `an instance of ${object.constructor.name}`;
  }
  return undefined;
}

/** Makes writes to a copied value throw. They would otherwise be lost silently. */
export function readOnly<Value>(value: Value): Value {
  const refuse = (): never => {
    throw new TypeError('Outer variables and shared values are read-only copies. Return the result instead.');
  };
  for (const object of objectsIn(value)) {
    if (types.isMap(object) || types.isSet(object)) {
      for (const method of ['set', 'add', 'delete', 'clear']) Object.defineProperty(object, method, { value: refuse });
    } else if (Array.isArray(object) || isPlainObject(object)) Object.freeze(object);
  }
  return value;
}
