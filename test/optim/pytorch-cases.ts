/** Our counterparts of the cases in test/fixtures/optim/pytorch.json. */
import { Adadelta, Adagrad, Adam, Adamax, AdamW, RMSprop, SGD } from '../../src/optim/optimizers/all.ts';
import {
  CosineDecay,
  ExponentialDecay,
  InverseTimeDecay,
  MultiStepDecay,
  PolynomialDecay,
  SequentialSchedule,
  StepDecay,
  Warmup,
} from '../../src/optim/schedules/all.ts';

export const OPTIMIZERS = {
  sgd: new SGD({ learningRate: 0.05 }),
  momentum: new SGD({ learningRate: 0.02, momentum: 0.9, weightDecay: 0.1 }),
  dampening: new SGD({ learningRate: 0.02, momentum: 0.9, dampening: 0.3 }),
  nesterov: new SGD({ learningRate: 0.02, momentum: 0.9, nesterov: true, weightDecay: 0.1 }),
  adam: new Adam(),
  adamTuned: new Adam({ learningRate: 0.02, beta1: 0.8, beta2: 0.95, epsilon: 1e-2, weightDecay: 0.1 }),
  adamw: new AdamW({ learningRate: 0.02 }),
  adagrad: new Adagrad({ learningRate: 0.1 }),
  adagradTuned: new Adagrad({ learningRate: 0.1, weightDecay: 0.1, initialAccumulator: 0.5, epsilon: 1e-2 }),
  adadelta: new Adadelta({ epsilon: 1e-4, weightDecay: 0.1 }),
  adamax: new Adamax(),
  rmsprop: new RMSprop(),
  rmspropCentered: new RMSprop({ rho: 0.9, epsilon: 1e-3, weightDecay: 0.1, momentum: 0.5, centered: true }),
};

export const SCHEDULES = {
  step: (unit) => new StepDecay({ every: 30, factor: 0.5, unit }),
  multiStep: (unit) => new MultiStepDecay({ at: [45, 10, 80], unit }),
  inverseTime: (unit) => new InverseTimeDecay({ decay: 0.05, unit }),
  exponential: (unit) => new ExponentialDecay({ factor: 0.5, every: 20, unit }),
  polynomial: (unit) => new PolynomialDecay({ length: 80, power: 2, unit }),
  cosine: (unit) => new CosineDecay({ length: 100, minRate: 0.01, unit }),
  warmup: (unit) => new Warmup({ length: 20, startFactor: 0.1, unit }),
  sequence: (unit) => new SequentialSchedule([new Warmup({ length: 10, unit }), new CosineDecay({ length: 90, unit })]),
};
