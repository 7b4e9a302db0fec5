import { isAbsolute, join, sep } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { inspect } from 'node:util';
import { serialize } from 'node:v8';
import { isDeno, readClosure } from './closure.ts';
import type { FunctionSource, PackedValue, Parcel, ShippedFunction } from './contract.ts';
import { isPlainObject, uncloneableIn } from './plain-data.ts';
import { SharedValue } from './shared-value.ts';
import { type ParsedFunction, parseFunction } from './source.ts';

/** More helpers than this means that a library is being pulled in. */
const MAX_HELPERS = 100;
const MAX_OBJECT_DEPTH = 32;
/** Variables that the executor defines itself, and that are not shipped. */
const PROVIDED = new Set(['require', '__vite_ssr_dynamic_import__']);
const BUILTIN_OWNERS = 'Object Object.prototype Array Math Number String JSON Reflect Date Promise Symbol'.split(' ');

/** Why a value cannot be shipped. The message completes a sentence that starts with the value's name. */
class NotShippable extends Error {}

/**
 * Packs a function, the outer variables that it uses, and extra arguments. Throws an error that names any value that
 * cannot be shipped. `subject` starts the error message.
 */
export function shipFunction(fn: unknown, subject: string, args: readonly unknown[] = []): ShippedFunction {
  if (typeof fn !== 'function')
    throw new TypeError(`${subject}: expected a function, but got ${inspect(fn, false, 0)}.`);
  const packer = new Packer();
  try {
    naming('The function', () => packer.packValue(fn));
    if (packer.functions.length === 0) packer.packValue((...given: unknown[]) => fn(...given));
    const packed = args.map((arg, index) => naming(`Extra argument ${index + 1}`, () => packer.packValue(arg)));
    return { file: callerFile(), functions: packer.functions, args: packed, parcels: [...packer.parcels] };
  } catch (error) {
    if (!(error instanceof NotShippable)) throw error;
    throw new TypeError(
      `${subject}: ${error.message}. The function runs on the executors, and only plain data and plain functions can ` +
        'be copied there. Pass what it needs as data, in an outer variable or an extra argument: ' +
        '`shards.transformShard((table, limit) => ..., limit)`. Import a package inside the function: ' +
        "`const { name } = await import('package')`. Return results rather than store them in outer variables.",
    );
  }
}

/** `shipFunction` for a user's direct call. Deno's inspector crashes if used before a notebook cell has yielded. */
export async function shipAtCall(fn: unknown, subject: string, args?: readonly unknown[]): Promise<ShippedFunction> {
  if (isDeno) await setImmediate();
  return shipFunction(fn, subject, args);
}

function naming<Result>(name: string, pack: () => Result): Result {
  try {
    return pack();
  } catch (error) {
    throw error instanceof NotShippable ? new NotShippable(`${name} ${error.message}`) : error;
  }
}

class Packer {
  readonly functions: FunctionSource[] = [];
  readonly parcels = new Set<Parcel>();
  readonly #indices = new Map<object, number>();
  /** For each outer variable seen so far, whether some function assigns to it. */
  readonly #assigned = new Map<string, boolean>();

  /** `used` lists the only properties that will be read, if that is known. */
  packValue(value: unknown, used?: readonly string[], depth = 0): PackedValue {
    if (value instanceof SharedValue) {
      this.parcels.add(value.parcel);
      return { kind: 'shared', id: value.parcel.id };
    }
    if (typeof value === 'function') return this.#packFunction(value);
    if (isModule(value)) {
      if (used === undefined) throw new NotShippable('is a module');
      return this.#packMembers(value, used, depth);
    }
    const uncloneable = uncloneableIn(value);
    if (uncloneable === undefined) return { kind: 'data', bytes: serialize(value) };
    if (typeof value !== 'object' || value === null) throw new NotShippable(`is ${uncloneable}`);
    if (depth < MAX_OBJECT_DEPTH && (Array.isArray(value) || isPlainObject(value))) {
      return this.#packMembers(value, Object.keys(value), depth);
    }
    throw new NotShippable(`${uncloneable.endsWith(` ${value.constructor?.name}`) ? 'is' : 'holds'} ${uncloneable}`);
  }

  #packMembers(owner: object, names: readonly string[], depth: number): PackedValue {
    const packMember = (name: string): PackedValue =>
      naming(`has a member "${name}", which`, () => this.packValue(Reflect.get(owner, name), undefined, depth + 1));
    return { kind: Array.isArray(owner) ? 'array' : 'object', members: names.map((name) => [name, packMember(name)]) };
  }

  #packFunction(fn: object): PackedValue {
    const known = this.#indices.get(fn);
    if (known !== undefined) return { kind: 'function', index: known };
    const text = Function.prototype.toString.call(fn);
    if (/\{\s*\[native code\]\s*\}$/.test(text)) return { kind: 'builtin', path: builtinPath(fn) };
    const hasMethods = Object.keys(Reflect.get(fn, 'prototype') ?? {}).length > 0;
    if (/^class\b/.test(text) || hasMethods) throw new NotShippable('is a class');
    if (Object.keys(fn).length > 0) throw new NotShippable('is a function with properties of its own');
    if (this.functions.length > MAX_HELPERS) throw new NotShippable(`leads to more than ${MAX_HELPERS} functions`);

    const parsed = parseOrRefuse(text);
    const index = this.functions.length;
    const outer: [string, PackedValue][] = [];
    this.functions.push({ source: parsed.source, outer });
    this.#indices.set(fn, index);
    const uses = [...parsed.outer].filter(([name]) => !PROVIDED.has(name));
    const values = readClosure(
      fn,
      uses.map(([name]) => name),
    );
    for (const [name, use] of uses) {
      // A name that is in no scope is a global, or a mistake that the executor will report.
      if (!values.has(name)) continue;
      const value = values.get(name);
      // Transpilers' helpers reassign themselves on their first call, to an equivalent function.
      const isAssigned = use.isAssigned && value !== fn;
      // Each function gets its own copy, so only a helper's private state may change.
      if (this.#assigned.get(name) || (isAssigned && (index === 0 || this.#assigned.has(name)))) {
        throw new NotShippable(`depends on an assignment to the outer variable "${name}"`);
      }
      this.#assigned.set(name, isAssigned);
      outer.push([name, naming(`uses the outer variable "${name}", which`, () => this.packValue(value, use.members))]);
    }
    return { kind: 'function', index };
  }
}

function parseOrRefuse(text: string): ParsedFunction {
  let parsed: ParsedFunction;
  try {
    parsed = parseFunction(text);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    throw new NotShippable('uses `import.meta`, `super` or a private member, which exist only where it was written');
  }
  if (parsed.usesOuterThis) throw new NotShippable('uses `this` of the code around it');
  return parsed;
}

/** Whether the value is a module namespace, in Node or after a transpiler. */
function isModule(value: unknown): value is object {
  if (typeof value !== 'object' || value === null) return false;
  return Reflect.get(value, Symbol.toStringTag) === 'Module' || Reflect.get(value, '__esModule') === true;
}

function builtinPath(fn: object): string[] {
  for (const path of [[], ...BUILTIN_OWNERS.map((owner) => owner.split('.'))]) {
    const owner: object = path.reduce((parent, name) => Reflect.get(parent, name), globalThis as object);
    const found = Object.entries(Object.getOwnPropertyDescriptors(owner)).find(([, { value }]) => value === fn);
    if (found !== undefined) return [...path, found[0]];
  }
  throw new NotShippable('is a native or bound function, whose source cannot be read');
}

/** The nearest file on the stack that is not part of this package. */
function callerFile(): string {
  const ours = ['src', 'shards'].map((folder) => fileURLToPath(new URL(`../../../${folder}`, import.meta.url)) + sep);
  const { prepareStackTrace, stackTraceLimit } = Error;
  try {
    Error.stackTraceLimit = 30;
    Error.prepareStackTrace = (_, sites) => sites.map((site) => site.getFileName() ?? '');
    const files = (new Error().stack as unknown as string[]).map((name) =>
      name.startsWith('file:') ? fileURLToPath(name) : name,
    );
    const found = files.find((file) => isAbsolute(file) && !ours.some((folder) => file.startsWith(folder)));
    return found ?? join(process.cwd(), 'main.js');
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}
