/** The cards about the finished model: its errors, and the columns that it relies on. */

import { counted, withCommas } from '../../wording/numbers.ts';
import { figure, percent } from '../wording.ts';
import { confusionCard } from './confusion.ts';
import { card, type HtmlContent, html, type Markup } from './html.ts';
import { tickLabels, ticksBetween } from './ticks.ts';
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

interface PlotAxis {
  readonly title: string;
  readonly low: number;
  readonly high: number;
}

interface Marks {
  /** A dashed line to compare with. */
  readonly reference: readonly Point[];
  readonly line?: readonly Point[];
  readonly dots?: readonly Point[];
}

const CHARACTER_PIXELS = 7;
/** How many characters fit along the x axis on a phone. */
const CHARACTERS_ACROSS = 36;
const DOTS_IN_A_CLOUD = 50;

/** An SVG plot that needs no script. Coordinates are percentages of its box, so text keeps its size at any width. */
function plot(x: PlotAxis, y: PlotAxis, { reference, line = [], dots = [] }: Marks): Markup {
  const across = (value: number): string => ((100 * (value - x.low)) / (x.high - x.low)).toFixed(2);
  const down = (value: number): string => ((100 * (y.high - value)) / (y.high - y.low)).toFixed(2);
  const path = (points: readonly Point[]): string => points.map(([a, b]) => `${across(a)},${down(b)}`).join(' ');
  const [xTicks, yTicks] = [x, y].map(({ low, high }) => ticksBetween(low, high));
  const [xLabels, yLabels] = [xTicks, yTicks].map(tickLabels);
  const stride = Math.ceil((xLabels.length * (longest(xLabels) + 1)) / CHARACTERS_ACROSS);
  return html`<figure class="plot" style="--gutter:${CHARACTER_PIXELS * longest(yLabels) + 10}px">
    <figcaption>${y.title}</figcaption>
    <div><svg role="img" aria-label="${y.title} against ${x.title}">
      ${yTicks.map(
        (tick, index) => html`<line class="rule" x2="100%" y1="${down(tick)}%" y2="${down(tick)}%"/>
          <text x="-8" y="${down(tick)}%" dy="4" text-anchor="end">${yLabels[index]}</text>`,
      )}
      ${xTicks.map(
        (tick, index) =>
          index % stride === 0 &&
          html`<text x="${across(tick)}%" y="100%" dy="18" text-anchor="middle">${xLabels[index]}</text>`,
      )}
      <svg viewBox="0 0 100 100" preserveAspectRatio="none">
        <polyline class="reference" points="${path(reference)}"/><polyline points="${path(line)}"/>
      </svg>
      <g class="${dots.length > DOTS_IN_A_CLOUD && 'cloud'}">
        ${dots.map(([a, b]) => html`<circle cx="${across(a)}%" cy="${down(b)}%" r="2.8"/>`)}
      </g>
    </svg></div>
    <figcaption>${x.title}</figcaption>
  </figure>`;
}

function longest(labels: readonly string[]): number {
  return Math.max(...labels.map(({ length }) => length));
}
