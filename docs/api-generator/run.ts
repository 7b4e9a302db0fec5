/** Writes docs/api.md from the built declarations. With `--check`, it fails if that page is out of date. */
import { readFileSync, writeFileSync } from 'node:fs';
import { relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';

const dist = fileURLToPath(new URL('../../dist', import.meta.url));
const page = new URL('../api.md', import.meta.url);

/** A declaration goes under the first heading whose pattern finds its file. */
const SECTIONS: readonly (readonly [title: string, manual: string, files: RegExp])[] = [
  ['Clusters', 'clusters.md', /^src\/(cluster\/|estimator\/cluster|training\/|backends\/contract)/],
  ['Files', 'files.md', /^shards\/(readers|writers)\//],
  ['Features', 'features.md', /^shards\/features\//],
  ['Shards', 'data.md', /^shards\//],
  ['Actions', 'actions.md', /^src\/estimator\/actions\//],
  ['Estimator', 'training.md', /^src\/(estimator|summary)\//],
  ['Triggers', 'triggers.md', /^triggers\//],
  ['Optimizers and schedules', 'optimizers.md', /^src\/optim\//],
  ['Metrics', 'metrics.md', /^src\/metrics\//],
];

const program = ts.createProgram([`${dist}/src/index.d.ts`], { module: ts.ModuleKind.NodeNext, types: [] });
const checker = program.getTypeChecker();
const fileOf = (node: ts.Node): string => relative(dist, node.getSourceFile().fileName).replaceAll('\\', '/');

function statementsOf(symbol: ts.Symbol | undefined): ts.Node[] {
  const target = symbol && symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
  return (target?.declarations ?? [])
    .map((node) => (ts.isVariableDeclaration(node) ? node.parent.parent : node))
    .filter((node) => node.parent && ts.isSourceFile(node.parent) && !fileOf(node).startsWith('..'));
}

const index = checker.getSymbolAtLocation(program.getSourceFile(`${dist}/src/index.d.ts`) as ts.SourceFile);
const exported = new Set(checker.getExportsOfModule(index as ts.Symbol).flatMap(statementsOf));

function isHidden(node: ts.Node): boolean {
  if (!ts.isClassElement(node)) return false;
  const flags = ts.getCombinedModifierFlags(node);
  return Boolean(
    flags & ts.ModifierFlags.NonPublicAccessibilityModifier || (node.name && ts.isPrivateIdentifier(node.name)),
  );
}

const reached = new Set(exported);
function addMentioned(node: ts.Node): void {
  if (ts.isIdentifier(node)) for (const found of statementsOf(checker.getSymbolAtLocation(node))) reached.add(found);
  // What a class passes to its base class is its inner state.
  if (ts.isHeritageClause(node) && ts.isClassDeclaration(node.parent)) addMentioned(node.types[0].expression);
  else if (!isHidden(node)) ts.forEachChild(node, addMentioned);
}
// A set visits what is added while it is walked, so this gathers every type that the exports lead to.
for (const statement of reached) addMentioned(statement);

/** The last comment only: the first in a file may be about the file. */
function sourceOf(node: ts.Node, end = node.end): string {
  const start = ts.getJSDocCommentsAndTags(node).at(-1)?.getStart() ?? node.getStart();
  return node.getSourceFile().text.slice(start, end);
}

function classText(node: ts.ClassDeclaration): string {
  const base = node.heritageClauses?.find(({ token }) => token === ts.SyntaxKind.ExtendsKeyword)?.types[0].expression;
  const [parent] = statementsOf(base && checker.getSymbolAtLocation(base)) as ts.ClassDeclaration[];
  // `Cluster` and `BaseCluster` are one class to users.
  const isLayered = parent?.name?.text === `Base${node.name?.text}`;
  const members = [...(isLayered ? parent.members : []), ...node.members].filter((member) => !isHidden(member));
  const heritage = isLayered
    ? ''
    : base
      ? ` extends ${base.getText()}`
      : (node.heritageClauses?.[0].getFullText() ?? '');
  const head = sourceOf(node, node.typeParameters ? node.typeParameters.end + 1 : node.name?.end);
  return `${head}${heritage} {${members.map((member) => `\n    ${sourceOf(member)}`).join('')}${members.length ? '\n' : ''}}`;
}

function textOf(statement: ts.Node): string {
  return (ts.isClassDeclaration(statement) ? classText(statement) : sourceOf(statement))
    .replace(/^(export )?(declare )?(?=\w)/m, exported.has(statement) ? 'export ' : '')
    .replace(/import\("[^"]+"\)\./g, '')
    .replaceAll('BaseCluster', 'Cluster')
    .replace(/^( {4})+/gm, (indent) => indent.slice(indent.length / 2));
}

const nameOf = (statement: ts.Node): string | undefined => (statement as ts.DeclarationStatement).name?.text;
const helpers = [...reached].filter((node) => !exported.has(node) && nameOf(node) !== 'BaseCluster');
const byPlace = (a: ts.Node, b: ts.Node): number => fileOf(a).localeCompare(fileOf(b), 'en') || a.pos - b.pos;
const isType = (node: ts.Node): number => Number(ts.isInterfaceDeclaration(node) || ts.isTypeAliasDeclaration(node));

const bodies = SECTIONS.map((): string[] => []);
const inOrder = [...[...exported].sort((a, b) => isType(a) - isType(b) || byPlace(a, b)), ...helpers.sort(byPlace)];
for (const statement of inOrder) {
  const section = SECTIONS.findIndex(([, , files]) => files.test(fileOf(statement)));
  if (section < 0)
    throw new Error(`The public API mentions an inner type, in ${fileOf(statement)}:\n${textOf(statement)}`);
  bodies[section].push(textOf(statement));
}

const text = `# API reference

\`npm run docs:api\` writes this page from the source. What is marked \`export\` can be imported from \`'shardfit'\`, and
keeps working in later releases. The other types only spell out those signatures.

${SECTIONS.map(([title]) => `[${title}](#${title.toLowerCase().replaceAll(' ', '-')})`).join(' · ')}

${SECTIONS.map(
  ([title, manual], section) =>
    `## ${title}\n\nSee [the manual](${manual}).\n\n\`\`\`ts no-run\n${bodies[section].join('\n\n')}\n\`\`\`\n`,
).join('\n')}`;

if (!process.argv.includes('--check')) writeFileSync(page, text);
else if (readFileSync(page, 'utf8') !== text) throw new Error('docs/api.md is out of date. Run: npm run docs:api');
