import * as tf from '@tensorflow/tfjs';
import { describe, expect, test, vi } from 'vitest';
import { graphFor } from '../../src/backends/onnx/choice.ts';
import { graphOf } from '../../src/backends/onnx/graph.ts';
import { ModelProto } from '../../src/backends/onnx/schema.ts';
import { onnxPasses, specialise } from '../../src/backends/onnx/specialise.ts';
import { compile } from '../../src/compiler/compile.ts';
import { exportOnnx } from '../../src/compiler/export.ts';
import { passes as compilerPasses } from '../../src/compiler/passes/index.ts';
import { describePlan } from '../../src/plan/describe.ts';
import { residualNetwork, tagger, textClassifier, widePerceptron } from '../backends/onnx/models.ts';
import { chain, dense, lenet, mlp, ncf } from './models.ts';
import { denseGradients, expectClose, expectSameAsTfjs, openSeeded, withDefaults } from './oracle.ts';
import { onnxTarget } from './targets.ts';

vi.mock('../../src/backends/onnx/choice.ts', { spy: true });

const passes = { ...compilerPasses, ...onnxPasses };
const losses = ['sparseCategoricalCrossentropy'];

/** A model that each pass changes. */
const subjects = {
  removeReshapes: ncf,
  foldConstants: mlp,
  shareSubexpressions: residualNetwork,
  deferBroadcasts: residualNetwork,
  fuseSoftmaxCrossEntropy: mlp,
  maskFromOutputs: mlp,
  workBeforeUnpooling: lenet,
  joinGradientSums: tagger,
  fuseBias: textClassifier,
  joinSharedProducts: tagger,
  fuseIntoConvolutions: residualNetwork,
  sumsAsProducts: mlp,
  transposeOnce: widePerceptron,
};

async function stepWith(model, use) {
  vi.mocked(graphFor).mockImplementationOnce((program) => graphFor(program, use));
  const { compiled, runner, signature, gradients } = await openSeeded({
    targets: [onnxTarget],
    model,
    losses,
    passes: use,
  });
  const { objective, sparse } = await runner.step({ rows: 8, penaltyScale: 1, seed: 1, step: 1 });
  expect(graphFor).toHaveBeenLastCalledWith(compiled.program, use);
  return {
    results: [objective, ...denseGradients(signature, gradients, sparse)],
    graph: Buffer.from(graphOf(specialise(compiled.program.plan, 8, use)).onnx),
  };
}

const operatorsOf = (onnx) => ModelProto.decode(onnx).graph.node;

// ONNX Runtime fuses no loops, so its back end shares the deviations again. batch-normalisation.test.ts covers that pass.
describe.each(Object.keys(passes).filter((name) => name !== 'recomputeDeviations'))('%s', (name) => {
  test('changes the plan and not its results, alone or among the others', async () => {
    const model = subjects[name]();
    const all = await stepWith(model, passes);
    const without = await stepWith(model, { ...passes, [name]: undefined });
    const alone = await stepWith(model, { [name]: passes[name] });
    const unoptimised = await stepWith(model, {});
    expect(all.graph.equals(without.graph)).toBe(false);
    for (const { results } of [all, without, alone]) expectClose(results, unoptimised.results, 'results', 1e-5);
  });
});

test.each([...new Set(Object.values(subjects))].map((make) => [make.name, make]))(
  'the optimised %s matches tfjs',
  async (_, make) => {
    await expectSameAsTfjs({ targets: [onnxTarget], model: make(), losses }, { rowCounts: [3] });
  },
);

test.each(['sparseCategoricalCrossentropy', 'categoricalCrossentropy'])(
  'fused %s gives no gradient where tfjs clips',
  async (loss) => {
    const model = chain([6], dense(4, { activation: 'softmax' }));
    const prepare = ({ inputs: [features] }) => features.set(features.map((value) => 15 * value));
    const compiled = await expectSameAsTfjs(
      { targets: [onnxTarget], model, losses: [loss] },
      { rowCounts: [40], prepare },
    );
    expect(compiled.describe()).not.toContain('Where');
  },
);

test('a loss that clips probabilities coarsely is left as it is', async () => {
  const loss = (labels, p) => tf.metrics.categoricalCrossentropy(labels, tf.clipByValue(p, 0.2, 0.6));
  await expectSameAsTfjs({
    targets: [onnxTarget],
    model: chain([6], dense(4, { activation: 'softmax' })),
    losses: [loss],
  });
});

test('a recurrent layer keeps only the products that must wait for the step before', async () => {
  const { program } = await compile(withDefaults({ model: textClassifier(), losses }));
  const plan = describePlan(specialise(program.plan, undefined, {}));
  // Four steps forward and three back; then one each for the inputs, their gradient and the two kernels' gradients.
  expect(plan.match(/= Gemm.*lstm/g)).toHaveLength(4 + 3 + 4);
});

test('inputs and frozen weights get no gradient', async () => {
  const model = lenet();
  model.layers[1].trainable = false;
  const plan = (await compile(withDefaults({ model, losses }))).describe();
  expect(plan.match(/Convolve\w+Gradient/g)).toEqual(['ConvolveFilterGradient']);
});

test('large outputs arrive in their buffers', async () => {
  await expectSameAsTfjs({ targets: [onnxTarget], model: chain([250], dense(250)) }, { rowCounts: [2, 1] });
});

test('an exported model has standard operators only', async () => {
  const operators = operatorsOf(await exportOnnx(residualNetwork()));
  expect(operators.map(({ opType }) => opType)).toContain('Conv');
  expect(operators.filter(({ domain }) => domain)).toEqual([]);
});
