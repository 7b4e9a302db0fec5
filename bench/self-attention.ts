import type * as tfjs from '@tensorflow/tfjs';

/** Multi-head self-attention, which tfjs lacks, as a user would write it: a custom layer of plain operations. */
export function selfAttention(tf: typeof tfjs, heads: number): tfjs.layers.Layer {
  type Projection = (x: tfjs.Tensor) => tfjs.Tensor;

  class SelfAttention extends tf.layers.Layer {
    static className = 'SelfAttention';
    private project!: Projection;
    private merge!: Projection;

    override build(shape: tfjs.Shape): void {
      const width = shape[2] as number;
      this.project = this.projection('project', width, 3 * width);
      this.merge = this.projection('merge', width, width);
    }

    override call(inputs: tfjs.Tensor | tfjs.Tensor[]): tfjs.Tensor {
      return tf.tidy(() => {
        const [x] = [inputs].flat();
        const [rows, steps, width] = x.shape;
        const [query, key, value] = tf
          .split(this.project(x.reshape([-1, width])), 3, 1)
          .map((part) => part.reshape([rows, steps, heads, -1]).transpose([0, 2, 1, 3]));
        const scores = tf.matMul(query, key, false, true).div(Math.sqrt(width / heads));
        const mixed = tf.matMul(tf.softmax(scores), value).transpose([0, 2, 1, 3]);
        return this.merge(mixed.reshape([-1, width])).reshape(x.shape);
      });
    }

    private projection(name: string, from: number, to: number): Projection {
      const kernel = this.addWeight(`${name}_kernel`, [from, to], 'float32', tf.initializers.glorotUniform({}));
      const bias = this.addWeight(`${name}_bias`, [to], 'float32', tf.initializers.zeros());
      return (x) => x.matMul(kernel.read()).add(bias.read());
    }
  }
  return new SelfAttention({});
}
