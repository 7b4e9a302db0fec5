/** The ROC, precision-recall and calibration curves of a classifier with two classes. */
import type { Point, TwoClassCurves } from '../../summary/page/view.ts';

export interface Outcome {
  readonly actual: number;
  readonly predicted: number;
}

/** Points of a curve that are closer than this cannot be told apart in a plot. */
const RESOLUTION = 0.004;
const MAX_CALIBRATION_GROUPS = 10;
const ROWS_IN_A_GROUP = 15;

/** `actual` is 1 for the positive class, else 0. Undefined if a class is absent or a prediction is NaN. */
export function twoClassCurves(outcomes: readonly Outcome[], positiveClass: string): TwoClassCurves | undefined {
  const rows = outcomes.length;
  const positives = outcomes.reduce((count, { actual }) => count + actual, 0);
  if (positives === 0 || positives === rows || outcomes.some(({ predicted }) => Number.isNaN(predicted))) {
    return undefined;
  }
  const ranked = outcomes.toSorted((a, b) => b.predicted - a.predicted);
  const roc: Point[] = [[0, 0]];
  const precisionRecall: Point[] = [];
  let [found, auc, averagePrecision] = [0, 0, 0];
  for (const [index, { actual, predicted }] of ranked.entries()) {
    found += actual;
    // No threshold separates rows with equal scores.
    if (ranked[index + 1]?.predicted === predicted) continue;
    const [lastRate, lastRecall] = roc[roc.length - 1];
    const rate = (index + 1 - found) / (rows - positives);
    const recall = found / positives;
    const precision = found / (index + 1);
    auc += ((rate - lastRate) * (recall + lastRecall)) / 2;
    averagePrecision += (recall - lastRecall) * precision;
    roc.push([rate, recall]);
    // Drawn as steps: interpolating between two thresholds would show a precision that none achieves.
    precisionRecall.push([lastRecall, precision], [recall, precision]);
  }
  const areProbabilities = ranked[0].predicted <= 1 && ranked[rows - 1].predicted >= 0;
  return {
    positiveClass,
    rows,
    positiveShare: positives / rows,
    roc: thinned(roc),
    auc,
    precisionRecall: thinned(precisionRecall),
    averagePrecision,
    calibration: areProbabilities ? calibrationOf(ranked.reverse()) : [],
  };
}

/** Groups have equal counts, not equal widths, so that no point rests on a few rows. Equal scores share a group. */
function calibrationOf(rising: readonly Outcome[]): Point[] {
  const groups = Math.max(2, Math.min(MAX_CALIBRATION_GROUPS, Math.floor(rising.length / ROWS_IN_A_GROUP)));
  const points: Point[] = [];
  let group = { rows: 0, predicted: 0, actual: 0 };
  let end = rising.length / groups;
  for (const [index, { actual, predicted }] of rising.entries()) {
    group = { rows: group.rows + 1, predicted: group.predicted + predicted, actual: group.actual + actual };
    if (index + 1 < end || rising[index + 1]?.predicted === predicted) continue;
    points.push([group.predicted / group.rows, group.actual / group.rows]);
    group = { rows: 0, predicted: 0, actual: 0 };
    end = ((Math.floor(((index + 1) * groups) / rising.length) + 1) * rising.length) / groups;
  }
  return points;
}

function thinned(points: readonly Point[]): Point[] {
  const kept = [points[0]];
  for (const [x, y] of points.slice(1, -1)) {
    const [lastX, lastY] = kept[kept.length - 1];
    if (Math.hypot(x - lastX, y - lastY) >= RESOLUTION) kept.push([x, y]);
  }
  return [...kept, points[points.length - 1]];
}
