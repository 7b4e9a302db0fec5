export { ExportBest, RestoreBestWeights } from './best.ts';
export { MovingAverage } from './moving-average.ts';
export { CheckpointOnSignal } from './on-signal.ts';
export { Prune } from './prune.ts';
export { RecoverFromDivergence } from './recover.ts';
