import type { Lowerings } from './lowering.ts';

/** Sums its inputs over all executors. tfjs has no such kernel, so it can only be traced. */
export const SUM_ACROSS = 'SumAcross';

export const sumAcross: Lowerings = {
  [SUM_ACROSS]: (b, inputs) => {
    const terms = Object.values(inputs);
    const sums = terms.map(({ dtype, shape }) => ({ dtype, shape }));
    return b.emitMany('SumAcross', terms, sums, {});
  },
};
