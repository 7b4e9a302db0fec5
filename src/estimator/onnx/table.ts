/** A table's columns inside an ONNX graph. A column gets nodes, or becomes an input, only when something reads it. */
import { ColumnNodes } from '../../backends/onnx/columns.ts';
import type { NamedValue, OnnxValue } from '../../backends/onnx/nodes.ts';
import { ROWS } from '../../plan/plan.ts';

/** The type that a reader wants. The first reader of a raw column thus decides the type of its graph input. */
export interface InputType {
  readonly dtype: 'float64' | 'float32' | 'int64' | 'uint8' | 'string';
  /** The shape of one row, for a list or an image. */
  readonly shape?: readonly number[];
}

export type ColumnEmitter = (reading: InputType) => OnnxValue;

export function cannotExpress(what: string, cause: string): TypeError {
  return new TypeError(
    `An ONNX file cannot include ${what}: ${cause}. Export the model without its encoder, or serve it with shardfit/serve.`,
  );
}

export class OnnxTable {
  readonly nodes = new ColumnNodes();
  /** The raw columns that have been read. */
  readonly inputs: NamedValue[] = [];
  readonly #columns = new Map<string, ColumnEmitter>();

  /** The column's current definition. Later steps that replace the column do not affect it. */
  column(name: string): ColumnEmitter {
    if (!this.#columns.has(name)) this.set(name, (reading) => this.#input(name, reading));
    return this.#columns.get(name) as ColumnEmitter;
  }

  set(name: string, make: ColumnEmitter): void {
    let value: OnnxValue | undefined;
    this.#columns.set(name, (reading) => {
      value ??= make(reading);
      return value;
    });
  }

  #input(name: string, { dtype, shape = [] }: InputType): OnnxValue {
    if (name === '') throw cannotExpress('the column without a name', 'an ONNX input needs one');
    const value = { dtype, shape: [ROWS, ...shape] };
    this.inputs.push({ name, value });
    return value;
  }
}
