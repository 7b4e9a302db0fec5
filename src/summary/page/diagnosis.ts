/** The cards about the finished model: its errors, and the columns that it relies on. */

import { counted, withCommas } from '../../wording/numbers.ts';
import { figure, percent } from '../wording.ts';
import { confusionCard } from './confusion.ts';
import { card, type HtmlContent, html, type Markup } from './html.ts';
import { type PlotAxis, plot } from './plot.ts';
import type { Findings, Importance, Point, Residuals, TwoClassCurves } from './view.ts';

const COLUMNS_SHOWN = 12;
const DIAGONAL: Point[] = [
  [0, 0],
  [1, 1],
];

export function findingCards({ scores, confusion, residuals, curves, importance }: Findings): HtmlContent {
  return [
    curves && curveCards(curves, curves.rows !== scores.rows),
    confusion && confusionCard(confusion),
    residuals && residualCard(residuals),
    importance && importanceCard(importance),
  ];
}

function curveCards(curves: TwoClassCurves, isSample: boolean): HtmlContent {
  const { positiveClass, positiveShare, roc, precisionRecall, calibration } = curves;
  const share = (title: string): PlotAxis => ({ title, low: 0, high: 1 });
  const sample = isSample ? `, on a sample of ${withCommas(curves.rows)}` : '';
  const chance: Point[] = [0, 1].map((recall) => [recall, positiveShare]);
  return [
    card(
      'ROC curve',
      plot(share('false positive rate'), share(`true positive rate of "${positiveClass}"`), {
        reference: DIAGONAL,
        line: roc,
      }),
      `area ${figure(curves.auc)}${sample}`,
    ),
    card(
      'Precision and recall',
      plot(share('recall'), share(`precision of "${positiveClass}"`), { reference: chance, line: precisionRecall }),
      `average precision ${figure(curves.averagePrecision)}`,
    ),
    calibration.length > 0 &&
      card(
        'Calibration',
        plot(share('predicted probability'), share(`share that is "${positiveClass}"`), {
          reference: DIAGONAL,
          line: calibration,
          dots: calibration,
        }),
        'best on the dashed line',
      ),
  ];
}

function residualCard({ label, points }: Residuals): Markup {
  const dots = points
    .map(({ actual, predicted }): Point => [predicted, actual - predicted])
    .filter(([, residual]) => Number.isFinite(residual));
  if (dots.length === 0) return card('Residuals', html`<p class="quiet">No prediction is a finite number.</p>`);
  const predictions = dots.map(([predicted]) => predicted);
  const [low, high] = [Math.min(...predictions), Math.max(...predictions)];
  const margin = (high - low || Math.abs(high)) * 0.03 || 1;
  const reach = Math.max(...dots.map(([, residual]) => Math.abs(residual))) * 1.05 || 1;
  const x = { title: `predicted ${label}`, low: low - margin, high: high + margin };
  const y = { title: 'true minus predicted', low: -reach, high: reach };
  const reference = [x.low, x.high].map((end): Point => [end, 0]);
  const bias = dots.reduce((sum, [, residual]) => sum + residual, 0) / dots.length;
  return card('Residuals', plot(x, y, { reference, dots }), `${counted(dots.length, 'row')}, mean ${figure(bias)}`);
}

function importanceCard({ metric, rows, columns }: Importance): Markup {
  const title = 'Importance of columns';
  if (columns.length === 0) {
    return card(
      title,
      html`<p class="quiet">The rows are too wide to measure it here. Call estimator.importance(data).</p>`,
    );
  }
  const shown = columns.toSorted((a, b) => b.importance - a.importance).slice(0, COLUMNS_SHOWN);
  const reach = Math.max(...shown.map(({ importance, standardError }) => importance + standardError));
  const place = (value: number): string => percent(value > 0 ? value / reach : 0);
  const lines = shown.map(
    ({ column, importance, standardError }) => html`<tr>
      <td class="name">${column}</td>
      <td class="meter"><svg aria-hidden="true">
        <rect width="${place(importance)}" height="14" rx="3"/>
        <line x1="${place(importance - standardError)}" x2="${place(importance + standardError)}" y1="7" y2="7"/>
      </svg></td>
      <td class="number" title="± ${figure(standardError)}">${figure(importance)}</td>
    </tr>`,
  );
  const top = shown.length < columns.length ? `; the top ${shown.length} of ${withCommas(columns.length)}` : '';
  const remark = `how much worse ${metric} gets when one is shuffled, on ${counted(rows, 'row')}${top}`;
  return card(title, html`<table>${lines}</table>`, remark);
}
