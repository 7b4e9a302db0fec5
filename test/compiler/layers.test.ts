import { readFileSync } from 'node:fs';
import * as tf from '@tensorflow/tfjs';
import { expect, test } from 'vitest';
import { compile } from '../../src/compiler/compile.ts';
import { LOSS_NAMES } from '../../src/model/losses.ts';
import { catalogue, type Entry, type Outcome } from './catalogue.ts';
import { expectSameAsTfjs, expectSameOutputs, expectSamePredictions, openSeeded, withDefaults } from './oracle.ts';

function gradientsInTfjs(model: tf.LayersModel) {
  const inputs = model.inputs.map(({ shape }) => tf.ones([2, ...shape.slice(1)]));
  const variables = model.trainableWeights.map((weight) => weight.read());
  return tf.variableGrads(() => model.apply(inputs, { training: true }).sum(), variables);
}

const CHECKS: Record<Outcome, (entry: Entry) => Promise<unknown>> = {
  compiles: (entry) => expectSameAsTfjs(entry.request(), entry),
  async eager(entry) {
    const { compiled, runner, gradients } = await openSeeded({ ...entry.request(), engine: 'auto' });
    expect(compiled.fallbackReason).toMatch(/^layer ".*" reads a tensor's values/);
    entry.prepare?.(runner);
    await runner.step({ rows: 3, penaltyScale: 1, seed: 1, step: 0 });
    expect(gradients.every(Number.isFinite) && gradients.some(Boolean)).toBe(true);
  },
  async noGradient(entry) {
    const request = withDefaults({ ...entry.request(), engine: 'auto' });
    const { model } = request;
    expect(() => gradientsInTfjs(model)).toThrow(/gradient/);
    await expect(compile(request)).rejects.toThrow(`has no gradient for layer "${model.layers.at(-1).name}"`);
    await expectSamePredictions(model);
    await expectSameOutputs(model);
  },
  async brokenInTfjs(entry) {
    const request = withDefaults(entry.request());
    expect(() => gradientsInTfjs(request.model)).toThrow();
    await expect(compile(request)).rejects.toThrow(`layer "${request.model.layers.at(-1).name}"`);
  },
  async refused(entry) {
    const request = withDefaults({ ...entry.request(), engine: 'auto' });
    await expect(compile(request)).rejects.toThrow(`Layer "${request.model.layers.at(-1).name}" is stateful`);
  },
};

test.each(catalogue)('$name $variant: $outcome', (entry) => CHECKS[entry.outcome](entry));

test('the catalogue leaves out no layer and no loss', () => {
  const names = new Set(catalogue.map(({ name }) => name));
  const covered = [...names].map((name) => tf.layers[name]);
  // The short names of pooling layers are other factories for the same classes, and a convLstm2d runs its own cell.
  const isOther = /^(Layer|RNN|RNNCell|input|inputLayer|convLstm2dCell|avgPool.*)$/;
  const missing = Object.keys(tf.layers).filter((name) => !isOther.test(name) && !covered.includes(tf.layers[name]));
  expect([...missing, ...LOSS_NAMES.filter((name) => !names.has(name))]).toEqual([]);
});

const HEADINGS: Record<Outcome, string> = {
  compiles: 'Compiles',
  eager: 'Trains on the tfjs engine',
  noGradient: 'No gradient in tfjs',
  brokenInTfjs: 'tfjs cannot run it',
  refused: 'Refused',
};

function describeEntries(entries: Entry[]) {
  return [...new Set(entries.map(({ name }) => name))].map((name) => {
    const variants = entries.filter((entry) => entry.name === name && entry.variant).map(({ variant }) => variant);
    return `${name.includes(' ') ? name : `\`${name}\``}${variants.length > 0 ? ` (${variants.join(', ')})` : ''}`;
  });
}

test('the manual lists this catalogue', async () => {
  const sections = Object.entries(HEADINGS).flatMap(([outcome, heading]) => {
    const items = [...new Set(catalogue.map(({ group }) => group))].flatMap((group) => {
      const entries = catalogue.filter((entry) => entry.group === group && entry.outcome === outcome);
      return entries.length > 0 ? [`- **${group}:** ${describeEntries(entries).join(', ')}`] : [];
    });
    return items.length > 0 ? [`### ${heading}\n\n${items.join('\n')}`] : [];
  });
  const list = `<!-- generated -->\n\n${sections.join('\n\n')}\n\n<!-- end -->`;
  const page = new URL('../../docs/layers.md', import.meta.url).pathname;
  const written = readFileSync(page, 'utf8').replace(/<!-- generated -->.*<!-- end -->/s, list);
  // If the pattern found no list, the page would only be compared with itself.
  expect(written).toContain(list);
  // Running vitest with --update rewrites the lists in place.
  await expect(written).toMatchFileSnapshot(page);
});
