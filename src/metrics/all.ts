export {
  Accuracy,
  BinaryAccuracy,
  CategoricalAccuracy,
  type ThresholdOptions,
  Top5Accuracy,
  TopKAccuracy,
} from './accuracy.ts';
export {
  type ClassScoreOptions,
  ConfusionMatrix,
  F1,
  MatthewsCorrelation,
  type Outcomes,
  Precision,
  Recall,
} from './confusion.ts';
export { PearsonCorrelation, R2 } from './correlation.ts';
export { AUC, type CurveOptions, PrecisionRecallAUC } from './curves.ts';
export { CrossEntropy, Loss, MAE, MAPE, MSE, RMSE } from './errors.ts';
export { HitRatio, NDCG, type RankingOptions } from './ranking.ts';
