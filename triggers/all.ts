export { And, Or, When, type WhenOptions } from './logic.ts';
export { EveryEpoch, MaxEpoch, MaxIteration, MaxTime, MinLoss, SeveralIteration } from './progress.ts';
export {
  EarlyStopping,
  type EarlyStoppingOptions,
  MaxScore,
  MinScore,
  NewBest,
  type NewBestOptions,
  type ScoreOptions,
} from './scores.ts';
