/** Lowers a plan's nodes in their order, and decides which values are stored. */
import type { Op } from '../../../plan/operators.ts';
import type { Node, Value } from '../../../plan/plan.ts';
import type { KernelBuilder } from '../graph/builder.ts';
import { type Expr, isLeaf, subexpressionsOf } from '../graph/kernel.ts';
import type { Tensor, View } from '../graph/tensor.ts';
import { convolutionLowerings } from './convolution.ts';
import { elementwiseLowerings } from './elementwise.ts';
import type { OpCall, OpLowerings } from './lowering.ts';
import { movementLowerings } from './movement.ts';
import { poolingLowerings } from './pooling.ts';
import { productLowerings } from './products.ts';
import { reductionLowerings } from './reductions.ts';
import { lowerScan } from './scan.ts';

const LOWERINGS: OpLowerings<Op> = {
  ...elementwiseLowerings,
  ...movementLowerings,
  ...convolutionLowerings,
  ...poolingLowerings,
  ...productLowerings,
  ...reductionLowerings,
  Scan: (call) => lowerScan(call, (nodes, results) => new Scope(call.builder, call.rows, nodes, results)),
};

/** A longer expression would run out of registers. */
const MAX_PARTS = 64;

/** Arithmetic on one stored value and a constant. */
function isCheaperThanLoading(expr: Expr): boolean {
  if (expr.op !== 'add' && expr.op !== 'sub' && expr.op !== 'mul' && expr.op !== 'div') return false;
  return (
    expr.operands.some(({ op }) => op === 'constant') &&
    expr.operands.some((operand) => isLeaf(operand) && !operand.lookup)
  );
}

/** Maps the values of a plan, or of a loop's body, to their tensors. */
export class Scope {
  readonly #builder: KernelBuilder;
  readonly #rows: Tensor;
  readonly #readers = new Map<Value, number>();
  readonly #tensors = new Map<Value, Tensor>();
  readonly #nodes: readonly Node[];
  /** Values with a required destination. Storing them there directly saves a copy. */
  readonly places = new Map<Value, View>();

  constructor(builder: KernelBuilder, rows: Tensor, nodes: readonly Node[], results: readonly Value[]) {
    this.#builder = builder;
    this.#rows = rows;
    this.#nodes = nodes;
    for (const value of [...nodes.flatMap(({ inputs }) => [...new Set(inputs)]), ...results]) {
      this.#readers.set(value, (this.#readers.get(value) ?? 0) + 1);
    }
  }

  isRead(value: Value): boolean {
    return this.#readers.has(value);
  }

  /** A value with one reader is computed inside that reader's kernel. */
  define(value: Value, tensor: Tensor): void {
    const place = this.places.get(value);
    const isKept =
      ((this.#readers.get(value) ?? 0) > 1 && !isCheaperThanLoading(tensor.expr)) ||
      subexpressionsOf([tensor.expr]).size > MAX_PARTS;
    if (place) this.#tensors.set(value, this.#builder.store(place, tensor.expr));
    else this.#tensors.set(value, isKept ? this.#builder.reusable(tensor) : tensor);
  }

  tensorOf(value: Value): Tensor {
    const { data, shape } = value;
    if (data && !this.#tensors.has(value)) {
      const words =
        data instanceof Uint8Array
          ? Int32Array.from(data, (truth) => truth && -1)
          : new Int32Array(data.slice().buffer);
      this.#tensors.set(value, this.#builder.literal(words, shape));
    }
    return this.#tensors.get(value) as Tensor;
  }

  lower(): void {
    const builder = this.#builder;
    for (const { op, inputs, outputs, attributes, origin } of this.#nodes) {
      builder.origin = origin;
      const operands = inputs.map((input) => this.tensorOf(input));
      const call = { builder, operands, attributes, inputs, outputs, shape: outputs[0].shape, rows: this.#rows };
      const lowering = LOWERINGS[op] as (call: OpCall<Op>) => Tensor | readonly Tensor[];
      for (const [index, tensor] of [lowering(call)].flat().entries()) this.define(outputs[index], tensor);
    }
    builder.origin = undefined;
  }
}
