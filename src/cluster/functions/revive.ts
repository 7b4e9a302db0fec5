import { existsSync } from 'node:fs';
import Module from 'node:module';
import { basename, dirname, join } from 'node:path';
import { deserialize } from 'node:v8';
import type { FunctionSource, PackedValue, ShippedFunction } from './contract.ts';
import { readOnly } from './plain-data.ts';
import { openParcel } from './shared-value.ts';

type AnyFunction = (...args: unknown[]) => unknown;

interface Unlinked {
  readonly fn: AnyFunction;
  /** Gives the function its outer variables. */
  link(values: unknown[]): void;
}

/**
 * Vitest rewrites `import(name)` to a call of this function, and the name to a path from the project's root. The call
 * is in the shipped source, but Vitest's own implementation cannot be shipped, so this one replaces it.
 */
const VITEST_IMPORT = `const __vite_ssr_dynamic_import__ = (name) => {
  if (!name.startsWith('/')) return import(name);
  const path = name.startsWith('/@fs/') ? name.slice(4) : require('node:fs').existsSync(name) ? name : '.' + name;
  return import(require('node:url').pathToFileURL(path).href);
};`;

/** Rebuilds a shipped function with fresh copies of its variables. `delivered` holds shared values sent earlier. */
export function reviveFunction<Revived>(
  shipped: ShippedFunction,
  delivered: ReadonlyMap<string, unknown> = new Map(),
): Revived {
  const unlinked = compile(shipped);
  const enclosed = new Map(shipped.parcels.map((parcel) => [parcel.id, openParcel(parcel)]));
  const unpack = (packed: PackedValue): unknown => {
    switch (packed.kind) {
      case 'data':
        return deserialize(new Uint8Array(packed.bytes));
      case 'shared':
        return enclosed.get(packed.id) ?? delivered.get(packed.id);
      case 'function':
        return unlinked[packed.index].fn;
      case 'builtin':
        return packed.path.reduce((owner, name) => Reflect.get(owner, name), globalThis as object);
      case 'array':
      case 'object': {
        const members = Object.fromEntries(packed.members.map(([name, member]) => [name, unpack(member)]));
        return packed.kind === 'array' ? Object.assign([], members) : members;
      }
    }
  };
  for (const [index, { outer }] of shipped.functions.entries()) {
    // Only the main function's data is frozen: a helper may keep state of its own, such as a cache.
    const guard = (packed: PackedValue): unknown =>
      index === 0 && packed.kind === 'data' ? readOnly(unpack(packed)) : unpack(packed);
    unlinked[index].link(outer.map(([, packed]) => guard(packed)));
  }
  const args = shipped.args.map(unpack);
  const { fn } = unlinked[0];
  return (args.length === 0 ? fn : (...given: unknown[]) => fn(...given, ...args)) as Revived;
}

function compile({ file, functions }: ShippedFunction): Unlinked[] {
  const folder = existsSync(dirname(file)) ? dirname(file) : process.cwd();
  const filename = join(folder, `${basename(file)} (shipped function).cjs`);
  const list = functions.map(unlinkedSource).join(',\n');
  // Compiled as a module beside the user's file, the code resolves `import()` and `require` as that file does.
  const module = new Module(filename) as Module & { _compile(code: string, filename: string): void };
  module.filename = filename;
  module.paths = (Module as unknown as { _nodeModulePaths(folder: string): string[] })._nodeModulePaths(folder);
  module._compile(`'use strict'; module.exports = [${list}];\n${VITEST_IMPORT}`, filename);
  return module.exports;
}

function unlinkedSource({ source, outer }: FunctionSource): string {
  const names = outer.map(([name]) => name).join(', ');
  return `((${names}) => ({ fn: ${source}, link($values$) { [${names}] = $values$; } }))()`;
}
