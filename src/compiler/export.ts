import type * as tf from '@tensorflow/tfjs';
import { encodeModel, type GraphParts } from '../backends/onnx/encode.ts';
import {
  depthwiseAsProducts,
  foldTransposes,
  joinSiblingProducts,
  workBeforeReshapes,
} from '../backends/onnx/inference.ts';
import { specialise } from '../backends/onnx/specialise.ts';
import { ensureBuilt, weightsOf } from '../model/layers.ts';
import type { MixedPlan, Value } from '../plan/plan.ts';
import { rewrite } from '../plan/rewrite.ts';
import { deferBroadcasts } from '../plan/simplify/broadcasts.ts';
import { foldConstants } from '../plan/simplify/constants.ts';
import { removeReshapes } from '../plan/simplify/reshapes.ts';
import { checkStateless } from './checks.ts';
import { NotCompilable } from './lowerings/lowering.ts';
import { optimise } from './passes/index.ts';
import type { CompileRequest } from './request.ts';
import { type TensorSlots, tensorSlots } from './signature.ts';
import { traceForward } from './trace/trace.ts';

function inferencePlan(model: tf.LayersModel, slots: TensorSlots): MixedPlan {
  try {
    const { plan, draws } = traceForward({ model, losses: [] }, slots);
    if (draws.length > 0) throw new NotCompilable('it draws random numbers outside training');
    return specialise(rewrite(optimise(plan), depthwiseAsProducts, removeReshapes));
  } catch (error) {
    if (!(error instanceof NotCompilable)) throw error;
    throw new TypeError(`The model cannot be exported to ONNX: ${error.message}.`);
  }
}

/** Turns the weights into literals, and folds everything that depends only on them. */
function withWeights(plan: MixedPlan, model: tf.LayersModel): MixedPlan {
  const weights = weightsOf(model);
  const literals = new Map<Value, Value>();
  for (const { kind, index, value } of plan.inputs) {
    if (kind === 'weight') literals.set(value, { ...value, data: Float32Array.from(weights[index].read().dataSync()) });
  }
  const filled = (value: Value): Value => literals.get(value) ?? value;
  const nodes = plan.nodes.map((node) => ({ ...node, inputs: node.inputs.map(filled) }));
  const results = plan.results.map((result) => ({ ...result, value: filled(result.value) }));
  const tidying = [foldConstants, foldTransposes, workBeforeReshapes, removeReshapes, deferBroadcasts];
  return rewrite(rewrite({ ...plan, nodes, results }, ...tidying), joinSiblingProducts);
}

/** The model's forward pass in standard operators, with its weights, named inputs and outputs, and a free batch axis. */
export function inferenceGraph(model: tf.LayersModel, inputShapes?: CompileRequest['inputShapes']): GraphParts {
  ensureBuilt(model);
  checkStateless(model);
  const slots = tensorSlots({ model, inputShapes });
  const plan = withWeights(inferencePlan(model, slots), model);
  const inputs = plan.inputs
    .filter(({ kind }) => kind === 'input')
    .map(({ index, value }) => ({ name: slots.inputs[index].name, value }));
  const taken = new Set(inputs.map(({ name }) => name));
  const outputs = plan.results.map(({ index, value }) => {
    // A layer with several outputs gives them all its own name.
    const { name } = slots.outputs[index];
    const unique = taken.has(name) ? `${name}_${index}` : name;
    taken.add(unique);
    return { name: unique, value };
  });
  return { inputs, nodes: plan.nodes, outputs };
}

export async function exportOnnx(
  model: tf.LayersModel,
  inputShapes?: CompileRequest['inputShapes'],
): Promise<Uint8Array> {
  return encodeModel(inferenceGraph(model, inputShapes));
}
