/** A program written against a release keeps working. Each release's API reference and `--help` are kept as fixtures. */
import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as shardfit from 'shardfit';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createProgram } from '../../src/cli/program.ts';
import { linkedProject, root } from './project.ts';

const releases = join(root, 'test/fixtures/releases');

/** TypeScript lets an optional property disappear from a type, so the options of each call are also compared by name. */
const PRELUDE = `
import type { DataType, RecordBatch, Schema, Table, Vector } from 'apache-arrow';
import type { CustomCallbackArgs, LayersModel, Optimizer as TfjsOptimizer, Tensor } from '@tensorflow/tfjs';
import * as now from 'shardfit';

type Keys<T> = T extends Function | readonly unknown[] ? never : T extends object ? keyof T : never;
type LostKeys<Old, New> = Exclude<Keys<Old>, Keys<New>>;
type Arguments<F> = F extends (...args: infer A) => unknown ? A : F extends new (...args: infer A) => unknown ? A : [];
type LostOptions<Old, New> = { [I in keyof Old]-?: LostKeys<Old[I], New[I & keyof New]> }[keyof Old & \`\${number}\`];
type None<Names extends never> = Names;
`;
const CLASS = /^(export )?(?:abstract )?class (\w+)(<\w+>)?(?:<.*>)?(?: extends (\w+))?.*\{(?:\}|([\s\S]*?)^\})/gm;
const FUNCTION = /^export function (\w+)([\s\S]*?;)$(?!\n[ }])/gm;

/** A line of code that compiles only if today's `value` has the released type. A call signature makes it compare strictly. */
function check(value, type, self = '', generic = '') {
  const options = `type Options = None<LostOptions<Arguments<${type}>, Arguments<typeof value>>>;`;
  const body = `const value = ${value}; ${type.startsWith('{') && !generic ? options : ''} return value;`;
  return `(${generic.replace('>', ',>')}(${self}): ${type} => { ${body} });`.replaceAll('\n', ' ');
}

/** The release's types, and a check for each of its functions, constructors, members and exported types. */
function programFrom(reference: string) {
  const blocks = [...reference.matchAll(/^```ts no-run\n(.*?)^```$/gms)].map(([, block]) => block);
  const code = blocks
    // Two private types are both named Columns.
    .map((block) => (block.includes('class Estimator ') ? block.replace(/\bColumns\b/g, 'InputColumns') : block))
    .join('\n')
    // The one widened result, which the changelog names.
    .replace("reason: 'id' |", "reason: 'weight' | 'id' |")
    .replace(/^ *\/\*\*[\s\S]*?\*\/\n/gm, '');
  const classes = new Map([...code.matchAll(CLASS)].map((match) => [match[2], match]));
  const membersOf = (name) => {
    const [, , , , base, body = ''] = classes.get(name) ?? [];
    const inherited = classes.has(base) ? membersOf(base).filter((member) => !member.startsWith('constructor')) : [];
    return [...body.split(/^ {2}(?=[\w[])/m).slice(1), ...inherited];
  };
  const checkMember = (name, generic, member) => {
    const [, marks, key, rest] = /^((?:static |abstract |readonly |get )*)(\w+|\[[\w.]+\])\??(.*);\s*$/s.exec(
      member.replace('<this>', `<${name}>`),
    );
    if (key === 'constructor') return check(`now.${name}`, `{ new ${generic}${rest}: now.${name}${generic} }`);
    const type = /^[(<]/.test(rest) && !marks.includes('get') ? `{ ${rest} }` : rest.replace(/^(\(\))?:| =/, '');
    const optional = member.includes(`${key}?:`) ? ' | undefined' : '';
    if (marks.includes('static')) return check(`now.${name}.${key}`, type);
    return check(
      key.startsWith('[') ? `self${key}` : `self.${key}`,
      type + optional,
      `self: now.${name}${generic}`,
      generic,
    );
  };
  // Classes are nominal, so the released signatures mention today's.
  const types = code
    .replace(CLASS, '')
    .replace(FUNCTION, '')
    .replace(/^export /gm, '')
    .replace(/^const /gm, 'declare const ');
  return [
    PRELUDE,
    types,
    ...[...classes.values()].flatMap(([, isExported, name, generic = '']) =>
      isExported
        ? [
            `import type { ${name} } from 'shardfit';`,
            ...membersOf(name).map((member) => checkMember(name, generic, member)),
          ]
        : [],
    ),
    ...[...code.matchAll(FUNCTION)].map(([, name, signature]) => check(`now.${name}`, `{ ${signature} }`)),
    ...[...code.matchAll(/^export (?:interface|type) (\w+)(<?)/gm)].map(([, name, generic]) => {
      const type = generic ? `${name}<[]>` : name;
      return `type Kept${name} = None<LostKeys<${type}, now.${type}>>;`;
    }),
  ].join('\n');
}

/** The compiler's errors, each after its line. */
function breaksOf(reference: string) {
  const project = linkedProject('@tensorflow', '@types', 'apache-arrow');
  onTestFinished(() => rmSync(project, { recursive: true }));
  const lines = programFrom(reference).split('\n');
  writeFileSync(join(project, 'release.mts'), lines.join('\n'));
  const options = '--noEmit --strict --skipLibCheck --module nodenext --target es2023 --types node --pretty false';
  const tsc = join(root, 'node_modules/.bin/tsc');
  const { stdout, status } = spawnSync(tsc, [...options.split(' '), 'release.mts'], { cwd: project, encoding: 'utf8' });
  const errors = [...stdout.matchAll(/^release\.mts\((\d+),\d+\): (.*)/gm)];
  expect(status === 0, stdout).toBe(errors.length === 0);
  return errors.map(([, line, error]) => `${lines[line - 1].trim()} ${error}`);
}

describe.each(readdirSync(releases))('the release %s', (release) => {
  const fixture = (name) => readFileSync(join(releases, release, name), 'utf8');

  test("its declarations hold for today's", () => expect(breaksOf(fixture('api.txt'))).toEqual([]));

  test('a lost option, a narrower parameter and a lost method would be found', () => {
    const broken = fixture('api.txt')
      .replace(/^export interface FitOptions.*\n/m, '$&  readonly gone?: number;\n')
      .replace('save(dir: string)', 'save(dir: string | number)')
      .replace(/^export class XShards.*\n/m, '$&  gone(): void;\n');
    const breaks = breaksOf(broken).join('\n');
    for (const found of [/KeptFitOptions.*"gone"/, /self\.save/, /self\.gone/]) {
      expect(breaks).toMatch(found);
    }
  });

  test('its classes and functions are exported', () => {
    const names = [...fixture('api.txt').matchAll(/^export (?:class|function) (\w+)/gm)].map(([, name]) => name);
    expect(names.length).toBeGreaterThan(70);
    expect(Object.keys(shardfit)).toEqual(expect.arrayContaining(names));
  });

  const program = createProgram();
  const usages = fixture('help.txt')
    .split(/^Usage: shardfit /m)
    .slice(1);
  test.each(usages.map((usage) => [usage.split(' ')[0], usage]))('its flags of %s are accepted', (name, usage) => {
    const command = name === '[options]' ? program : program.commands.find((each) => each.name() === name);
    const flagsIn = (help) =>
      [...help.matchAll(/^ {2}(-\w, )?(--[\w-]+)( [<[])?/gm)].flatMap(([, short, long, value = '']) => [
        long + value,
        ...(short ? [short + long] : []),
      ]);
    expect(flagsIn(usage)).toContain('--help');
    expect(flagsIn(command.helpInformation())).toEqual(expect.arrayContaining(flagsIn(usage)));
    expect(usage.split('\n')[0]).toContain(command.usage());
  });
});
