import { relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { defineConfig, type Plugin } from 'vitest/config';

const root = fileURLToPath(new URL('.', import.meta.url));

/** Each has a script of its own, `test:NAME`. `npm test` runs the rest. docs/testing.md says what belongs where. */
const SLOW_SUITES = {
  programs: [
    'cli/{choosing,command,folders,reading,warnings}',
    'docs/*',
    'estimator/{causal-padding,checkpoints,earlier-encoders,examples,saving}',
    'platforms/*',
    'storage/{cut,saved-model}',
  ],
  distributed: [
    'chaos/*',
    'cluster/{failure,lifetime}',
    'estimator/{recovery,same-result}',
    'shards/{functions,growth,recovery,relational,time}',
    'shards/readers/{folders,row-alone}',
    'training/{batch-statistics,executor-choice,large-models,large-tables,rescue,shared-memory}',
  ],
  models: [
    'backends/native/{graphs,products,records,winograd,zeros}',
    'compiler/{layers,loops,members,random-models}',
    'estimator/{actions,auto,default-shipping,frozen-normalisation,large-ids,onnx-encoder,optimizers,padding,rows}',
    'estimator/{warm-start,warm-start-pipeline}',
    'estimator/choosing/*',
    'keras/estimator',
    'shards/features/training',
  ],
};
/** Vitest can mock only modules that it loads itself, so these tests run on the source. */
const MOCKING = ['backends/onnx/layouts', 'cluster/limits', 'compiler/passes', 'storage/files'];
/** These need more than `npm ci`, and have configurations of their own. */
const EXTERNAL = ['{install,interop,managers,viewers,s3}/**/*'];

/** Resolves imports of the source to its build, which Node loads and runs faster than Vitest does. */
const useBuild: Plugin = {
  name: 'use-build',
  enforce: 'pre',
  async resolveId(id, importer) {
    const path = relative(root, (await this.resolve(id, importer))?.id ?? '');
    return /^(src|shards|triggers)\/.*\.ts$/.test(path) ? `${root}dist/${path.replace(/ts$/, 'js')}` : undefined;
  },
};

const filesOf = (patterns: string[]): string[] => patterns.map((pattern) => `test/${pattern}.test.ts`);

export function suite(name: string, include: string[], exclude: string[] = [], plugins = [useBuild]) {
  return {
    plugins,
    resolve: { alias: { shardfit: `${root}src/index.ts` } },
    test: {
      name,
      include: filesOf(include),
      exclude: ['**/node_modules/**', ...filesOf(exclude)],
      server: { deps: { external: [/\/dist\/(src|shards|triggers)\//] } },
      // Tests spend much of their time waiting for processes to start, so no core is kept back for the runner.
      maxWorkers: '100%',
      // A guard against a hang, not a measure of speed.
      testTimeout: 120_000,
      hookTimeout: 120_000,
    },
  };
}

export default defineConfig({
  test: {
    projects: [
      suite('quick', ['**/*'], [...Object.values(SLOW_SUITES).flat(), ...MOCKING, ...EXTERNAL]),
      suite('mocking', MOCKING, [], []),
      ...Object.entries(SLOW_SUITES).map(([name, files]) => suite(name, files)),
    ],
  },
});
