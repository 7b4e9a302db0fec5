import { createRequire } from 'node:module';
import type { Scope } from 'eslint-scope';

export interface OuterUse {
  readonly isAssigned: boolean;
  /** The properties that are read, if the variable is used in no other way. */
  readonly members?: readonly string[];
}

export interface ParsedFunction {
  /** An expression that evaluates to the function. */
  readonly source: string;
  readonly outer: ReadonlyMap<string, OuterUse>;
  readonly usesOuterThis: boolean;
}

// Loaded on first use, to keep the import of the package quick.
const require = createRequire(import.meta.url);

/** Finds a function's free variables. Throws a SyntaxError if the function is invalid outside its context. */
export function parseFunction(text: string): ParsedFunction {
  try {
    return parseExpression(`(${text})`);
  } catch {
    // The text of a method is not an expression.
    return parseExpression(`({ ${text} })`, (method) => `(({ ...only }) => only[Reflect.ownKeys(only)[0]])${method}`);
  }
}

function parseExpression(source: string, finish = (expression: string): string => expression): ParsedFunction {
  const { parse } = require('acorn') as typeof import('acorn');
  const { analyze } = require('eslint-scope') as typeof import('eslint-scope');
  const program = parse(source, { ecmaVersion: 'latest', ranges: true });
  const { scopes } = analyze(program as never, { ecmaVersion: 2022, sourceType: 'module' });

  const outer = new Map<string, OuterUse>();
  for (const reference of scopes[0].through) {
    const { name, range } = reference.identifier;
    const member = /^\??\.([\w$]+)/.exec(source.slice(range?.[1]))?.[1];
    const { isAssigned, members } = outer.get(name) ?? { isAssigned: false, members: [] };
    outer.set(name, {
      isAssigned: isAssigned || reference.isWrite(),
      members: members && member !== undefined ? [...new Set([...members, member])] : undefined,
    });
  }
  // tsc passes a bare `this` to its async helper, whether or not the function needs it.
  const usesOuterThis = /\bthis\??[.[]/.test(source) && scopes.some((scope) => scope.thisFound && !bindsThis(scope));
  return { source: finish(source), outer, usesOuterThis };
}

function bindsThis(scope: Scope | null): boolean {
  if (scope === null) return false;
  const isFunction = scope.type === 'function' && scope.block.type !== 'ArrowFunctionExpression';
  return isFunction || scope.type === 'class' || bindsThis(scope.upper);
}
