export {
  CosineDecay,
  ExponentialDecay,
  InverseTimeDecay,
  MultiStepDecay,
  PolynomialDecay,
  StepDecay,
  Warmup,
} from './curves.ts';
export { Plateau, type PlateauOptions } from './plateau.ts';
export { type SchedulePhase, SequentialSchedule } from './sequence.ts';
