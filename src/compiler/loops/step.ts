/** Dependency analysis of one loop's step, forward and backward. */
import { type AnyNode, nodesFor, type Value } from '../../plan/plan.ts';
import { canBatch, isProduct } from './batching.ts';
import type { MarkedSweep } from './markers.ts';

/** Quicker to compute again than to store and load. */
const CHEAP: ReadonlySet<string> = new Set(['Add', 'Sub', 'Mul', 'Neg', 'Clip', 'Relu', 'Cast', 'Reshape', 'Expand']);

export class LoopStep {
  /** The nodes whose outputs differ from step to step. */
  readonly nodes: AnyNode[] = [];
  readonly #producers = new Map<Value, AnyNode>();
  readonly #varying = new Set<Value>();
  readonly #forward: ReadonlySet<Value>;
  readonly #precomputable = new Set<Value>();
  readonly #deferrable = new Set<Value>();
  readonly #recomputable = new Set<Value>();

  /** `sweeps` are the forward one and, in training, its gradient. */
  constructor(nodes: readonly AnyNode[], sweeps: readonly MarkedSweep[]) {
    for (const { enter } of sweeps) for (const value of enter.outputs) this.#varying.add(value);
    for (const node of nodes) {
      if (!node.inputs.some(this.varies) || sweeps.some(({ exit }) => exit === node)) continue;
      this.nodes.push(node);
      for (const output of node.outputs) {
        this.#varying.add(output);
        this.#producers.set(output, node);
      }
    }
    const ancestorsOf = (values: readonly Value[]): Value[] =>
      nodesFor(this.nodes, values).flatMap((node) => node.outputs);
    const [forward] = sweeps;
    this.#forward = new Set([...forward.enter.outputs, ...ancestorsOf(forward.exit.inputs)]);
    const recurrent = new Set(ancestorsOf(sweeps.flatMap(({ nextStates }) => nextStates)));
    const saved = new Set(this.nodes.flatMap(({ inputs, outputs }) => (this.isForward(outputs[0]) ? [] : inputs)));

    for (const slice of sweeps.flatMap(({ slices }) => slices)) this.#precomputable.add(slice);
    const isAvailable = (value: Value): boolean =>
      saved.has(value) || forward.slices.includes(value) || this.isRecomputable(value);
    for (const node of this.nodes) {
      const operands = node.inputs.filter(this.varies);
      const [output] = node.outputs;
      if (CHEAP.has(node.op) && operands.every(isAvailable)) this.#recomputable.add(output);
      if (!canBatch(node, this.varies)) continue;
      if (operands.every(this.isPrecomputable)) this.#precomputable.add(output);
      if (!recurrent.has(output) && (isProduct(node) || operands.some(this.isDeferrable))) {
        this.#deferrable.add(output);
      }
    }
  }

  /** Undefined for a state, a slice or a loop-invariant value. */
  producer(value: Value): AnyNode | undefined {
    return this.#producers.get(value);
  }

  readonly varies = (value: Value): boolean => this.#varying.has(value);

  readonly isForward = (value: Value): boolean => this.#forward.has(value);

  /** The value depends on no state, so it can be computed for all steps before the loop. */
  readonly isPrecomputable = (value: Value): boolean => this.#precomputable.has(value);

  /** The value is or derives from a product that feeds no state, so it can be computed after the loop. */
  readonly isDeferrable = (value: Value): boolean => this.#deferrable.has(value);

  /** The backward step can cheaply recompute the value from others that it reads anyway. */
  readonly isRecomputable = (value: Value): boolean => this.#recomputable.has(value);
}
