/** Traces a model's training step, its forward pass or its constraints into a plan. */

import type * as tf from '@tensorflow/tfjs';
import { layersOf, variableOf, weightsOf } from '../../model/layers.ts';
import { differentiate, type Objective, runForward, type TensorBatch } from '../../model/objective.ts';
import { describeOrigin } from '../../plan/describe.ts';
import type { Plan, Port, ResultKind } from '../../plan/plan.ts';
import type { Draw } from '../../plan/random.ts';
import type { TensorSlot } from '../../plan/signature.ts';
import { NotCompilable } from '../lowerings/lowering.ts';
import type { TensorSlots } from '../signature.ts';
import { withGlobalBatchNormalisation } from './batch-normalisation.ts';
import { Recorder } from './recorder.ts';
import { NotALoop, withLoops } from './recurrent.ts';
import { type Trace, unify } from './unify.ts';

export interface Traced {
  /** May contain loop markers, which `optimise` replaces. */
  readonly plan: Plan;
  readonly draws: readonly Draw[];
}

/**
 * The two traces use coprime row counts, one odd and one even, so that `rows / 2` or `rows % 2` is not mistaken for a
 * fixed or proportional length. The second is as large as is cheap, to expose code that branches on the row count.
 */
const FIRST_ROWS = 5;
const SECOND_ROWS = [1032, 132, 18];
const MIN_SECOND_ROWS = 8;
const MAX_EVALUATED_ELEMENTS = 2 ** 21;

type Body = (recorder: Recorder, rows: number) => Port<ResultKind>[];

function explain(error: unknown, recorder: Recorder): Error {
  if (error instanceof NotALoop) return error;
  const where = describeOrigin(recorder.builder.origin);
  if (error instanceof NotCompilable) return new NotCompilable(`${where} ${error.message}`);
  const detail = error instanceof Error ? error.message : String(error);
  const message = recorder.differentiating
    ? `TensorFlow.js has no gradient for ${where}, so no engine can train through it. ` +
      `Replace it, or freeze it and the layers before it. tfjs says: ${detail}`
    : `TensorFlow.js cannot run ${where}: ${detail}`;
  return new Error(message, { cause: error });
}

/** A layer that caches a tensor would be left holding a placeholder. Returns a function that restores such fields. */
function snapshotFields(model: tf.LayersModel): () => void {
  const snapshots = layersOf(model).map((layer) => [layer, { ...layer }] as [object, Record<string, unknown>]);
  return () => {
    for (const [layer, before] of snapshots) {
      for (const [key, field] of Object.entries(layer)) {
        const isPlaceholder = (item: tf.Tensor | undefined): boolean => item?.isDisposed === true;
        if (field !== before[key] && [field].flat().some(isPlaceholder)) Object.assign(layer, { [key]: before[key] });
      }
    }
  };
}

function traceAt(model: tf.LayersModel, recorder: Recorder, rows: number, body: Body): Trace {
  try {
    for (const [index, weight] of weightsOf(model).entries()) recorder.weight(index, variableOf(weight));
    recorder.builder.origin = 'loss';
    const results = recorder.record(() => body(recorder, rows));
    const { inputs, draws, computed } = recorder;
    return { rows, inputs, nodes: recorder.builder.nodes, results, draws, computed };
  } catch (error) {
    throw explain(error, recorder);
  }
}

function traceTwice(model: tf.LayersModel, body: Body): Traced {
  const [first, second] = [new Recorder(), new Recorder()];
  const restoreFields = snapshotFields(model);
  try {
    const few = traceAt(model, first, FIRST_ROWS, body);
    const affordable = (MAX_EVALUATED_ELEMENTS * FIRST_ROWS) / first.evaluatedElements;
    const rows = SECOND_ROWS.find((count) => count <= affordable) ?? MIN_SECOND_ROWS;
    return unify(few, traceAt(model, second, rows, body));
  } finally {
    first.dispose();
    second.dispose();
    restoreFields();
  }
}

function trace(model: tf.LayersModel, body: Body, unrolled = new Set<tf.layers.Layer>()): Traced {
  try {
    return traceTwice(model, (recorder, rows) => withLoops(recorder, model, unrolled, () => body(recorder, rows)));
  } catch (error) {
    if (!(error instanceof NotALoop)) throw error;
    return trace(model, body, unrolled.add(error.layer));
  }
}

function batchOf(recorder: Recorder, slots: TensorSlots, rows: number): TensorBatch {
  const tensorsOf = (kind: 'input' | 'label', list: readonly TensorSlot[]): tf.Tensor[] =>
    list.map(({ dtype, shape }, index) => recorder.input(kind, index, dtype, [rows, ...shape]));
  return { inputs: tensorsOf('input', slots.inputs), labels: tensorsOf('label', slots.labels) };
}

function ports(recorder: Recorder, kind: ResultKind, tensors: readonly tf.Tensor[]): Port<ResultKind>[] {
  return tensors.map((tensor, index) => ({ kind, index, value: recorder.valueOf(tensor) }));
}

export function traceForward(objective: Objective, slots: TensorSlots): Traced {
  return trace(objective.model, (recorder, rows) => {
    const batch = batchOf(recorder, slots, rows);
    const { outputs, losses } = runForward(objective, batch, false);
    return [...ports(recorder, 'output', outputs), ...ports(recorder, 'losses', losses ? [losses] : [])];
  });
}

/** `trained` and `assignable` are indices into `weightsOf`. Assignments to any other weight are dropped. */
export function traceTraining(
  objective: Objective,
  slots: TensorSlots,
  trained: number[],
  assignable: number[],
): Traced {
  const variables = weightsOf(objective.model).map(variableOf);
  return trace(objective.model, (recorder, rows) => {
    const batch = {
      ...batchOf(recorder, slots, rows),
      rowWeights: recorder.input('rowWeights', 0, 'float32', [rows]),
      penaltyScale: recorder.input('penaltyScale', 0, 'float32', []),
    };
    const before = variables.map((variable) => recorder.valueOf(variable));
    const results: Port<ResultKind>[] = [];
    const differentiated = trained.map((index) => variables[index]);
    const { value, grads } = withGlobalBatchNormalisation(() =>
      differentiate(objective, batch, differentiated, (outputs) => {
        results.push(...ports(recorder, 'output', outputs));
      }),
    );
    results.push(...ports(recorder, 'objective', [value]));
    for (const index of assignable) {
      const after = recorder.valueOf(variables[index]);
      if (after !== before[index])
        results.push({ kind: 'assigned', index, value: recorder.builder.cast(after, 'float32') });
    }
    for (const [i, gradient] of grads.entries()) {
      if (gradient) results.push({ kind: 'gradient', index: trained[i], value: recorder.valueOf(gradient) });
    }
    return results;
  });
}

/** Undefined if none of the `trained` weights has a constraint. */
export function traceConstraints(model: tf.LayersModel, trained: readonly number[]): Plan | undefined {
  const weights = weightsOf(model);
  const constrained = trained.filter((index) => weights[index].constraint);
  if (constrained.length === 0) return undefined;
  const { plan, draws } = trace(model, (recorder) =>
    constrained.map((index) => {
      const weight = weights[index];
      recorder.builder.origin = weight.originalName;
      return { kind: 'assigned', index, value: recorder.valueOf(weight.constraint.apply(weight.read())) };
    }),
  );
  if (draws.length > 0) throw new NotCompilable('a constraint draws random numbers');
  return plan;
}
