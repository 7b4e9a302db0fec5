/**
 * Keras's default GRU (`reset_after=True`), which tfjs rejects. The reset gate applies after the recurrent product, so
 * there is a second bias, and the weights cannot be converted to those of tfjs's GRU.
 */
import * as tf from '@tensorflow/tfjs';
import { prototypeOfLayer } from '../built-in-classes.ts';
import { shapesIn } from './layer-options.ts';

type GruOptions = Parameters<typeof tf.layers.gru>[0];
type Cell = InstanceType<typeof tf.layers.RNNCell>;

interface GruCell extends Cell {
  stateSize: number;
  readonly units: number;
  readonly useBias: boolean;
  readonly dropout: number;
  readonly recurrentDropout: number;
  readonly activation: { apply(x: tf.Tensor): tf.Tensor };
  readonly recurrentActivation: { apply(x: tf.Tensor): tf.Tensor };
  kernel: tf.LayerVariable;
  recurrentKernel: tf.LayerVariable;
  bias: tf.LayerVariable | null;
}

const GruCell = prototypeOfLayer<object>('GRUCell').constructor as Pick<typeof tf.layers.Layer, 'fromConfig'> &
  (new (
    options: GruOptions,
  ) => GruCell);

export class ResetAfterGruCell extends GruCell {
  static readonly className = 'ShardfitResetAfterGRUCell';

  override build(inputShape: tf.Shape | tf.Shape[]): void {
    const add = (name: string, kind: string, height: number): tf.LayerVariable => {
      const [initializer, regularizer, constraint] = ['Initializer', 'Regularizer', 'Constraint'].map((part) =>
        Reflect.get(this as object, kind + part),
      );
      return this.addWeight(name, [height, 3 * this.units], 'float32', initializer, regularizer, true, constraint);
    };
    this.kernel = add('kernel', 'kernel', shapesIn(inputShape)[0].at(-1) as number);
    this.recurrentKernel = add('recurrent_kernel', 'recurrent', this.units);
    this.bias = this.useBias ? add('bias', 'bias', 2) : null;
    this.built = true;
  }

  override call(inputs: tf.Tensor | tf.Tensor[], { training }: { training?: boolean }): tf.Tensor[] {
    return tf.tidy(() => {
      const [input, state] = inputs as tf.Tensor[];
      const dropped = (x: tf.Tensor, rate: number, field: 'dropoutMask' | 'recurrentDropoutMask'): tf.Tensor => {
        if (!training || rate === 0) return x;
        // One mask serves every step of a sequence.
        this[field] ??= tf.keep(tf.dropout(tf.ones(x.shape), rate));
        return tf.mul(x, this[field] as tf.Tensor);
      };
      const biases = this.bias ? tf.unstack(this.bias.read()) : [];
      const gates = (x: tf.Tensor, kernel: tf.LayerVariable, bias?: tf.Tensor): tf.Tensor[] => {
        const product = tf.matMul(x, kernel.read());
        return tf.split(bias ? tf.add(product, bias) : product, 3, 1);
      };
      const droppedInput = dropped(input, this.dropout, 'dropoutMask');
      const droppedState = dropped(state, this.recurrentDropout, 'recurrentDropoutMask');
      const fromInput = gates(droppedInput, this.kernel, biases[0]);
      const fromState = gates(droppedState, this.recurrentKernel, biases[1]);
      const [update, reset] = [0, 1].map((i) => this.recurrentActivation.apply(tf.add(fromInput[i], fromState[i])));
      const candidate = this.activation.apply(tf.add(fromInput[2], tf.mul(reset, fromState[2])));
      const next = tf.add(tf.mul(update, state), tf.mul(tf.sub(1, update), candidate));
      return [next, next];
    });
  }
}

/** A class of its own, because `bidirectional` cannot copy a `tf.layers.rnn`. */
export class ResetAfterGru extends tf.layers.RNN {
  static override readonly className = 'ShardfitResetAfterGRU';

  constructor(options: GruOptions) {
    super({ ...options, cell: new ResetAfterGruCell(options) });
  }

  static override fromConfig<T extends tf.serialization.Serializable>(
    layerClass: tf.serialization.SerializableConstructor<T>,
    config: tf.serialization.ConfigDict,
  ): T {
    return new layerClass(config);
  }

  override call(inputs: tf.Tensor | tf.Tensor[], options: object): tf.Tensor | tf.Tensor[] {
    tf.dispose([this.cell.dropoutMask, this.cell.recurrentDropoutMask]);
    Object.assign(this.cell, { dropoutMask: null, recurrentDropoutMask: null });
    return super.call(inputs, options);
  }
}
