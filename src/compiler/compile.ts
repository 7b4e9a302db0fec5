/**
 * Turns a tfjs model into a program: traces tfjs's own forward and backward pass, lowers each kernel to a plan's
 * operators, and optimises the plan. A model that cannot be traced falls back to the tfjs engine, with the reason.
 */

import type { Work } from '../backends/contract.ts';
import type { CompiledProgram } from '../backends/programs.ts';
import { frozenNormalisations, statisticsOf } from '../model/frozen-normalisation.ts';
import { ensureBuilt, layersOf, weightsOf } from '../model/layers.ts';
import { lossFunctionOf } from '../model/losses.ts';
import { describePlan } from '../plan/describe.ts';
import { stepsOf } from '../plan/loops.ts';
import { type Node, type Plan, type ResultKind, sizeOf, type Value } from '../plan/plan.ts';
import type { WeightRole } from '../plan/signature.ts';
import { cachedProgram, cacheProgram } from './cache.ts';
import { checkLosses, checkLossesPerRow, checkStateless, unmaskableLossWarnings } from './checks.ts';
import { eagerProgram } from './eager.ts';
import { NotCompilable } from './lowerings/lowering.ts';
import { maskingOf } from './masks.ts';
import { optimise } from './passes/index.ts';
import type { Compiled, CompileRequest } from './request.ts';
import { inputIdsOf, roundedIdsOf, type TensorSlots, tensorSlots, weightSlots } from './signature.ts';
import { withSparseGradients } from './sparse.ts';
import { type Traced, traceConstraints, traceForward, traceTraining } from './trace/trace.ts';

export type { Compiled, CompileRequest } from './request.ts';

const ROLE_OF_RESULT: Partial<Record<ResultKind, WeightRole>> = {
  gradient: 'dense',
  sparseRows: 'sparse',
  assigned: 'state',
};

/** The indices of the weights that the optimizer updates, and of those that the forward pass may assign. */
function changeableWeights({ model, mode, frozen }: CompileRequest): { trained: number[]; assignable: number[] } {
  if (mode === 'forward') return { trained: [], assignable: [] };
  const weights = weightsOf(model);
  const trainable = new Set(model.trainableWeights);
  const heldStatistics = new Set(frozenNormalisations(model, frozen).flatMap(statisticsOf));
  const free = [...weights.keys()].filter(
    (index) => !frozen?.has(weights[index].originalName) && !heldStatistics.has(weights[index]),
  );
  const trained = free.filter((index) => trainable.has(weights[index]) && weights[index].dtype === 'float32');
  if (trained.length === 0) throw new TypeError('The model has no trainable weights. Unfreeze at least one layer.');
  return { trained, assignable: free.filter((index) => !trained.includes(index)) };
}

function traceRequest(request: CompileRequest, slots: TensorSlots): Traced & { constraints?: Plan } {
  const { model, lossWeights, fromLogits = false } = request;
  const losses = (request.losses ?? []).map((loss) => lossFunctionOf(loss, fromLogits));
  const objective = { model, losses, lossWeights, masks: slots.masks, folds: slots.folds };
  if (request.mode === 'forward') return traceForward(objective, slots);
  const { trained, assignable } = changeableWeights(request);
  const inTraining = { ...objective, frozenNormalisations: frozenNormalisations(model, request.frozen) };
  const { plan, draws } = traceTraining(inTraining, slots, trained, assignable);
  const reached = plan.results.filter(({ kind }) => kind === 'gradient').map(({ index }) => index);
  if (reached.length === 0) throw new TypeError('The loss does not depend on any trainable weight of the model.');
  return { plan: withSparseGradients(plan), draws, constraints: traceConstraints(model, reached) };
}

/** Tracing is worth trying for either engine: it finds missing gradients, and which weights a step changes. */
function tryTracing(request: CompileRequest, slots: TensorSlots): ReturnType<typeof traceRequest> | NotCompilable {
  try {
    return traceRequest(request, slots);
  } catch (error) {
    if (error instanceof NotCompilable) return error;
    throw error;
  }
}

function rolesIn({ results }: Plan): (index: number) => WeightRole {
  const roles = new Map(
    results.flatMap(({ kind, index }) => (ROLE_OF_RESULT[kind] ? [[index, ROLE_OF_RESULT[kind]]] : [])),
  );
  return (index) => roles.get(index) ?? 'frozen';
}

/** Without a trace, assume that the forward pass may assign any weight that its layer declared non-trainable. */
function rolesWithoutTrace(request: CompileRequest): (index: number) => WeightRole {
  const { trained, assignable } = changeableWeights(request);
  const layerState = new Set(layersOf(request.model).flatMap((layer) => Reflect.get(layer, '_nonTrainableWeights')));
  const weights = weightsOf(request.model);
  return (index) => {
    if (trained.includes(index)) return 'dense';
    return assignable.includes(index) && layerState.has(weights[index]) ? 'state' : 'frozen';
  };
}

/** The elements per row. Zero for a value that does not grow with the rows. */
const perRow = ({ shape }: Value): number => Math.max(0, -sizeOf(shape) || 0);

const sum = (counts: number[]): number => counts.reduce((total, count) => total + count, 0);

function floatsOf(node: Node): number {
  // A loop's outputs are already counted as values of its body.
  if (node.op === 'Scan') return stepsOf(node) * sum(node.attributes.body.nodes.map(floatsOf));
  return node.op === 'Reshape' ? 0 : sum(node.outputs.map(perRow));
}

function workOf({ nodes, results }: Plan): Work {
  return {
    floats: sum(nodes.map(floatsOf)),
    sparseFloats: sum(results.flatMap(({ kind, value }) => (kind === 'sparseRows' ? perRow(value) : []))),
  };
}

function withMasks(request: CompileRequest, plain: TensorSlots): { slots: TensorSlots; paddingWarnings: string[] } {
  if (!request.masksPadding || plain.labels.length === 0) return { slots: plain, paddingWarnings: [] };
  const { masks, slots: added, warnings } = maskingOf(request.model, plain.outputs);
  const slots = { ...plain, labels: [...plain.labels, ...added], masks };
  return { slots, paddingWarnings: [...warnings, ...unmaskableLossWarnings(request, slots)] };
}

export async function compile(request: CompileRequest): Promise<Compiled> {
  const { model, engine } = request;
  ensureBuilt(model);
  checkStateless(model);
  checkLosses(request);
  const earlier = cachedProgram(request);
  if (earlier) return earlier;
  const { slots, paddingWarnings } = withMasks(request, tensorSlots(request));
  if (request.weightedRows) checkLossesPerRow(request, slots);
  const found = { inputIds: inputIdsOf(model), roundedIds: roundedIdsOf(model), paddingWarnings };
  const traced = tryTracing(request, slots);

  if (traced instanceof NotCompilable || engine === 'tfjs') {
    const cause = traced instanceof NotCompilable && engine !== 'tfjs' ? traced.message : undefined;
    if (engine === 'compiled') {
      throw new TypeError(
        `The model cannot be compiled: ${cause}. Use \`engine: 'auto'\` or \`engine: 'tfjs'\` to run it on eager tfjs.`,
      );
    }
    const roleOf = traced instanceof NotCompilable ? rolesWithoutTrace(request) : rolesIn(traced.plan);
    const weights = weightSlots(model, (index) => (roleOf(index) === 'sparse' ? 'dense' : roleOf(index)));
    const program = await eagerProgram(request, { ...slots, weights }, cause);
    const describe = (): string => model.layers.map((layer) => `${layer.name}: ${layer.getClassName()}`).join('\n');
    return { program, fallbackReason: cause, describe, ...found };
  }

  const plan = optimise(traced.plan, request.passes);
  const weights = weightSlots(model, rolesIn(plan));
  const program: CompiledProgram = {
    engine: 'compiled',
    signature: { ...slots, weights },
    plan,
    work: workOf(plan),
    draws: traced.draws,
    constraints: traced.constraints,
  };
  const names = weights.map(({ name }) => name);
  return cacheProgram(request, { program, describe: () => describePlan(plan, names), ...found });
}
