import { WasmArena } from '../../src/optim/simd/arena.ts';
import { stateSlots, Updater } from '../../src/optim/updater.ts';

/** Two weights, chasing a moving target. test/fixtures/optim/pytorch.py poses the same problem. */
export const WEIGHTS = [
  { name: 'dense/kernel', shape: [6, 7], start: 0, end: 42 },
  { name: 'dense/bias', shape: [5], start: 42, end: 47 },
];
export const initialWeights = () => Array.from({ length: 47 }, (_, index) => Math.cos(index));
export const gradientAt = (value, index, step) => (value - Math.sin(index + 0.3 * step)) * (1 + (index % 3));

export const rateContext = {
  iteration: 0,
  epoch: 0,
  batchSize: 1,
  validations: [],
  higherIsBetter: {},
  epochLosses: [],
};

export const newState = (arena, optimizer, length) =>
  Array.from({ length: stateSlots(optimizer.spec) }, () => arena.floats(length));

/** A `sumAcross` that answers once all the executors have called it. */
export function rendezvous(executors) {
  let waiting = [];
  return (values) =>
    new Promise<Float64Array>((resolve) => {
      waiting.push({ values, resolve });
      if (waiting.length < executors) return;
      const sum = values.map((_, index) => waiting.reduce((total, each) => total + each.values[index], 0));
      for (const each of waiting) each.resolve(sum);
      waiting = [];
    });
}

/** Trains with the flat vector cut at `cuts`, each piece in an arena of its own, and each gradient in two halves. */
export async function train(optimizer, { cuts = [] as number[], steps = 100, measureNorm = false, ...clipping } = {}) {
  const bounds = [0, ...cuts, 47];
  const sumAcross = rendezvous(cuts.length + 1);
  const executors = bounds.slice(1).map(async (to, rank) => {
    const from = bounds[rank];
    const arena = new WasmArena(1024);
    const [values, ...gradients] = [0, 1, 2].map(() => arena.floats(47));
    values.set(initialWeights());
    const state = newState(arena, optimizer, 47);
    const segments = WEIGHTS.map(({ name, shape, start, end }, weight) => {
      const own = (array) => array.subarray(Math.max(start, from), Math.min(end, to));
      const arrays = { values: own(values), state: state.map(own), gradients: gradients.map(own) };
      return { name, shape, weight, ...arrays, sliced: cuts.length > 0 };
    });
    const updater = new Updater({ spec: structuredClone(optimizer.spec), arena, segments, ...clipping });
    for (let iteration = 0; iteration < steps; iteration++) {
      for (const half of gradients) half.set(values.map((value, index) => gradientAt(value, index, iteration) / 2));
      await updater.apply({ iteration, rate: optimizer.rateAt({ ...rateContext, iteration }), measureNorm, sumAcross });
    }
    return [...values.subarray(from, to)];
  });
  return (await Promise.all(executors)).flat();
}

export const largestGap = (a, b) =>
  a.length === b.length ? Math.max(...Array.from(a, (value: number, index) => Math.abs(value - b[index]))) : Infinity;
