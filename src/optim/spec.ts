/** Optimizers and schedules as plain JSON, with every default filled in: what executors get and what is saved. */

export type Unit = 'iteration' | 'epoch';

export type ScheduleSpec =
  | { name: 'step'; unit: Unit; every: number; factor: number }
  | { name: 'multiStep'; unit: Unit; at: number[]; factor: number }
  | { name: 'inverseTime'; unit: Unit; decay: number }
  | { name: 'exponential'; unit: Unit; every: number; factor: number }
  | { name: 'polynomial'; unit: Unit; length: number; power: number; minRate: number }
  | { name: 'cosine'; unit: Unit; length: number; minRate: number }
  | { name: 'warmup'; unit: Unit; length: number; startFactor: number }
  | PlateauSpec
  | { name: 'sequence'; unit: Unit; phases: { schedule: ScheduleSpec; length?: number }[] };

export interface PlateauSpec {
  name: 'plateau';
  metric?: string;
  factor: number;
  patience: number;
  minDelta: number;
  cooldown: number;
  minRate: number;
}

/** A name or part of one, or a regular expression. */
export type NamePattern = string | { source: string; flags: string };

export interface GroupSpec {
  match: NamePattern[];
  learningRate?: number;
  weightDecay?: number;
  frozen?: boolean;
}

export interface CommonSettings {
  learningRate: number;
  weightDecay: number;
  schedule?: ScheduleSpec;
  referenceBatchSize?: number;
  groups?: GroupSpec[];
  lazy?: boolean;
}

export interface MomentSettings {
  beta1: number;
  beta2: number;
  epsilon: number;
}

/** What each optimizer has beside the common settings. */
export interface OwnSettings {
  sgd: { momentum: number; dampening: number; nesterov: boolean };
  adam: MomentSettings;
  adamw: MomentSettings & { biasCorrection: boolean };
  adagrad: { initialAccumulator: number; epsilon: number };
  adadelta: { rho: number; epsilon: number };
  adamax: MomentSettings;
  rmsprop: { rho: number; momentum: number; centered: boolean; epsilon: number; epsilonInRoot: boolean };
  ftrl: { learningRatePower: number; initialAccumulator: number; l1: number; l2: number; l2Shrinkage: number };
  lars: { momentum: number; trust: number };
  lamb: MomentSettings;
}

export type OptimizerName = keyof OwnSettings;

export type OptimizerSpec<Name extends OptimizerName = OptimizerName> = {
  [N in Name]: { name: N } & CommonSettings & OwnSettings[N];
}[Name];
