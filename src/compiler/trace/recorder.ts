import * as tf from '@tensorflow/tfjs';
import { withDraws } from '../../model/draws.ts';
import { withOverrides } from '../../model/override.ts';
import { tensorValues } from '../../model/values.ts';
import { Builder } from '../../plan/builder.ts';
import {
  type ConstantData,
  type DType,
  type InputKind,
  type Port,
  type Shape,
  sizeOf,
  type Value,
} from '../../plan/plan.ts';
import type { Draw } from '../../plan/random.ts';
import { supportedType } from '../lowerings/elementwise.ts';
import { lowerings } from '../lowerings/index.ts';
import { NotCompilable } from '../lowerings/lowering.ts';

type Engine = ReturnType<typeof tf.engine>;
type KernelInputs = Record<string, tf.Tensor>;
type Gradient = (dys: tf.Tensor[]) => tf.NamedTensorMap;

/** The private members through which the engine puts a kernel call on its tape. */
interface TapeAccess {
  isTapeOn(): boolean;
  getTensorsForGradient(kernel: string, inputs: KernelInputs, outputs: tf.Tensor[]): tf.Tensor[];
  addTapeNode(
    kernel: string,
    inputs: KernelInputs,
    outputs: tf.Tensor[],
    gradient: unknown,
    saved: tf.Tensor[],
    attrs: unknown,
  ): void;
}

function refuseRead(): never {
  throw new NotCompilable("reads a tensor's values in JavaScript (dataSync, arraySync or the like)");
}

/** The tfjs backend of placeholders: tensors that have a shape but no values. */
const PLACEHOLDER_BACKEND = {
  disposeData: () => true,
  readSync: refuseRead,
  read: refuseRead,
} as unknown as tf.KernelBackend;

/**
 * Runs tfjs code and records its kernel calls as nodes. Tensors that depend on a batch, a weight or a random draw are
 * placeholders and cost no arithmetic. All others are evaluated on the user's backend, so code may read or cache them.
 */
export class Recorder {
  readonly builder = new Builder();
  readonly inputs: Port<InputKind>[] = [];
  readonly draws: Draw[] = [];
  /** The values of the node outputs that were evaluated. */
  readonly computed = new Map<Value, ConstantData>();
  /** Set once the backward pass has begun. */
  differentiating = false;
  /** How many tensor elements tfjs had to evaluate, as a measure of the trace's cost. */
  evaluatedElements = 0;

  readonly #engine = tf.engine() as Engine;
  readonly #tape = tf.engine() as unknown as TapeAccess;
  readonly #runKernel = tf.engine().runKernel;
  readonly #valuesByTensorId = new Map<number, Value>();
  readonly #weights = new Set<tf.Tensor>();
  readonly #placeholders: tf.Tensor[] = [];
  #paused = false;

  input(kind: InputKind, index: number, dtype: DType, shape: Shape): tf.Tensor {
    const value = { dtype, shape };
    this.inputs.push({ kind, index, value });
    return this.placeholder(value);
  }

  weight(index: number, variable: tf.Variable): void {
    const value: Value = { dtype: 'float32', shape: variable.shape };
    this.inputs.push({ kind: 'weight', index, value });
    this.#weights.add(variable);
    this.#valuesByTensorId.set(variable.id, this.builder.cast(value, supportedType(variable.dtype)));
  }

  /** For a weight, its latest value. A tensor that no recorded kernel made is a literal. */
  valueOf(tensor: tf.Tensor): Value {
    const known = this.#valuesByTensorId.get(tensor.id);
    if (known) return known;
    if (this.#engine.state.tensorInfo.get(tensor.dataId)?.backend === PLACEHOLDER_BACKEND) {
      throw new NotCompilable('keeps a tensor from one call for the next, other than in a weight');
    }
    this.evaluatedElements += tensor.size;
    const dtype = supportedType(tensor.dtype);
    const value = { dtype, shape: tensor.shape, data: tensorValues(tensor, dtype) };
    this.#valuesByTensorId.set(tensor.id, value);
    return value;
  }

  /** Runs `body` and records its tfjs calls. If it throws, `builder.origin` names the layer that failed. */
  record<R>(body: () => R): R {
    const draw = (spec: Draw): tf.Tensor => {
      this.evaluatedElements += sizeOf(spec.shape);
      return this.input('random', this.draws.push(spec) - 1, spec.dtype, spec.shape);
    };
    const observers = [
      (inner: () => R): R => withDraws(draw, inner, () => this.#paused),
      (inner: () => R): R => withOverrides(this.#engine, { runKernel: this.#onKernel as Engine['runKernel'] }, inner),
      (inner: () => R): R => withOverrides(this.#tape, this.#tapeObserver(), inner),
      (inner: () => R): R => withOverrides(tf.Variable.prototype, this.#variableObserver(), inner),
      (inner: () => R): R => withOverrides(tf.layers.Layer.prototype, this.#layerObserver(), inner),
    ];
    this.#engine.startScope();
    try {
      return observers.reduce<() => R>((inner, observe) => () => observe(inner), body)();
    } finally {
      this.#engine.endScope();
    }
  }

  /** Frees the placeholders, including those that the traced code passed to `tf.keep`. */
  dispose(): void {
    for (const tensor of this.#placeholders) tensor.dispose();
  }

  placeholder(value: Value): tf.Tensor {
    const info = { dataId: {}, shape: value.shape as number[], dtype: value.dtype as tf.DataType };
    const tensor = this.#engine.makeTensorFromTensorInfo(info, PLACEHOLDER_BACKEND);
    this.#valuesByTensorId.set(tensor.id, value);
    this.#placeholders.push(tensor);
    return tensor;
  }

  /** Runs tfjs code normally, without recording it or putting it on the gradient tape. */
  #unrecorded<R>(body: () => R): R {
    const wasPaused = this.#paused;
    this.#paused = true;
    this.#engine.state.kernelDepth++;
    try {
      return body();
    } finally {
      this.#engine.state.kernelDepth--;
      this.#paused = wasPaused;
    }
  }

  readonly #onKernel = (kernel: string, inputs: KernelInputs, attrs: tf.NamedAttrMap): tf.Tensor | tf.Tensor[] => {
    if (this.#paused) return this.#runKernel.call(this.#engine, kernel, inputs, attrs);
    const result = this.#apply(kernel, inputs, attrs);
    if (this.#tape.isTapeOn()) {
      const absent = Object.keys(inputs).filter((name) => !inputs[name]);
      if (absent.length > 0) throw new Error(`In training, the kernel ${kernel} needs its ${absent.join(' and ')}.`);
      const outputs = Array.isArray(result) ? result : [result];
      const saved = this.#tape
        .getTensorsForGradient(kernel, inputs, outputs)
        .map((tensor) => tf.keep(this.#apply(tf.Identity, { x: tensor }, {}) as tf.Tensor));
      this.#tape.addTapeNode(kernel, inputs, outputs, undefined, saved, attrs);
    }
    return result;
  };

  #apply(kernel: string, inputs: KernelInputs, attrs: tf.NamedAttrMap): tf.Tensor | tf.Tensor[] {
    const operands: Record<string, Value> = {};
    let isConstant = true;
    for (const name in inputs) {
      if (!inputs[name]) continue;
      const value = this.valueOf(inputs[name]);
      operands[name] = value;
      isConstant &&= value.data !== undefined || this.computed.has(value);
    }
    const lowered = lowerings[kernel]?.(this.builder, operands, attrs as never);
    if (isConstant && tf.getKernel(kernel, tf.getBackend())) {
      const result = this.#unrecorded(() => this.#runKernel.call(this.#engine, kernel, inputs, attrs));
      for (const [i, value] of [lowered ?? []].flat().entries()) {
        const tensor = Array.isArray(result) ? result[i] : result;
        this.evaluatedElements += tensor.size;
        this.#valuesByTensorId.set(tensor.id, value);
        if (!value.data) this.computed.set(value, tensorValues(tensor, supportedType(tensor.dtype)));
      }
      return result;
    }
    if (!lowered) throw new NotCompilable(`uses the tfjs kernel ${kernel}, which has no lowering`);
    return Array.isArray(lowered) ? lowered.map((value) => this.placeholder(value)) : this.placeholder(lowered);
  }

  /** Attributes the nodes of each gradient to the layer whose forward pass they differentiate. */
  #tapeObserver(): Partial<TapeAccess> {
    const { addTapeNode } = this.#tape;
    return {
      addTapeNode: (kernel, ...rest) => {
        addTapeNode.call(this.#engine, kernel, ...rest);
        const { activeTape } = this.#engine.state;
        const node = activeTape[activeTape.length - 1] as unknown as { gradient?: Gradient };
        const { gradient } = node;
        const { origin } = this.builder;
        node.gradient = (dys) => {
          this.differentiating = true;
          this.builder.origin = origin;
          if (!gradient) throw new Error(`The kernel ${kernel} has no gradient.`);
          return gradient(dys);
        };
      },
    };
  }

  #variableObserver(): Partial<tf.Variable> {
    const recorder = this;
    const { assign, data, dataSync } = tf.Variable.prototype;
    const guarded = <F extends () => unknown>(read: F): F =>
      function (this: tf.Variable) {
        return recorder.#weights.has(this) ? refuseRead() : read.call(this);
      } as F;
    return {
      data: guarded(data),
      dataSync: guarded(dataSync),
      assign(this: tf.Variable, tensor: tf.Tensor) {
        if (recorder.#weights.has(this)) recorder.#valuesByTensorId.set(this.id, recorder.valueOf(tensor));
        else if (recorder.#paused) assign.call(this, tensor);
        else throw new NotCompilable("assigns to a variable that is not among the model's weights");
      },
    };
  }

  #layerObserver(): Partial<tf.layers.Layer> {
    const recorder = this;
    const { builder } = this;
    const layers = tf.layers.Layer.prototype as unknown as Record<string, (...args: unknown[]) => never>;
    const { apply, addWeight } = layers;
    return {
      apply(this: tf.layers.Layer, ...args: unknown[]) {
        const outer = builder.origin;
        builder.origin = this.name;
        const result = apply.apply(this, args);
        builder.origin = outer;
        return result;
      },
      // A layer that is built by its first call needs real initial weights.
      addWeight(this: tf.layers.Layer, ...args: unknown[]) {
        return recorder.#unrecorded(() => addWeight.apply(this, args));
      },
    } as Partial<tf.layers.Layer>;
  }
}
