/**
 * tfjs fills random tensors in JavaScript, outside any kernel, using two private generator classes. Intercepting those
 * classes reveals which tensors are random, and their distributions, in built-in and custom layers alike.
 */

import * as tf from '@tensorflow/tfjs';
import type { Draw } from '../plan/random.ts';
import { withOverrides } from './override.ts';

interface Generator {
  readonly min?: number;
  readonly range?: number;
  readonly mean?: number;
  readonly stdDev?: number;
  nextValue(): number;
}

const DISTRIBUTIONS: Readonly<Record<string, Draw['distribution']>> = {
  [`randomUniform${tf.OP_SCOPE_SUFFIX}`]: 'uniform',
  [`randomNormal${tf.OP_SCOPE_SUFFIX}`]: 'normal',
  [`truncatedNormal${tf.OP_SCOPE_SUFFIX}`]: 'truncatedNormal',
};

/** tfjs never exposes a generator, so catch one with an inherited setter for a field that its constructor assigns. */
function prototypeThatSets(field: string, draw: () => tf.Tensor): Generator {
  let prototype: Generator | undefined;
  Object.defineProperty(Object.prototype, field, {
    configurable: true,
    set(this: object, value: unknown) {
      prototype = Object.getPrototypeOf(this);
      Object.defineProperty(this, field, { value, writable: true });
    },
  });
  try {
    draw().dispose();
  } finally {
    Reflect.deleteProperty(Object.prototype, field);
  }
  if (!prototype?.nextValue) throw new Error(`shardfit needs @tensorflow/tfjs 4.22, but found ${tf.version_core}.`);
  return prototype;
}

let prototypes: readonly Generator[] | undefined;

/** Runs `body`, in which each uniform or normal random tensor is what `replace` returns. */
export function withDraws<R>(replace: (draw: Draw) => tf.Tensor, body: () => R, isPaused = (): boolean => false): R {
  prototypes ??= [
    prototypeThatSets('range', () => tf.randomUniform([1], 0, 1, 'float32', 1)),
    prototypeThatSets('stdDev', () => tf.randomNormal([1], 0, 1, 'float32', 1)),
  ];
  const engine = tf.engine();
  const { makeTensor } = engine;
  let drawn: Omit<Draw, 'shape' | 'dtype'> | undefined;

  const watch = ({ nextValue }: Generator): Partial<Generator> => ({
    nextValue(this: Generator) {
      if (drawn) return 0;
      const distribution = DISTRIBUTIONS[engine.state.activeScope?.name];
      if (!distribution || isPaused()) return nextValue.call(this);
      drawn = { distribution, offset: this.min ?? this.mean ?? 0, scale: this.range ?? this.stdDev ?? 1 };
      return 0;
    },
  });
  const makeOrReplace: typeof makeTensor = (values, shape, dtype, backend) => {
    if (!drawn) return makeTensor.call(engine, values, shape, dtype, backend);
    const draw: Draw = { ...drawn, shape, dtype: dtype === 'int32' ? 'int32' : 'float32' };
    drawn = undefined;
    return replace(draw);
  };
  const [uniform, normal] = prototypes;
  return withOverrides(uniform, watch(uniform), () =>
    withOverrides(normal, watch(normal), () => withOverrides(engine, { makeTensor: makeOrReplace }, body)),
  );
}
