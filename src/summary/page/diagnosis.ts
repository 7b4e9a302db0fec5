/** Where a model errs: which classes it confuses, or how far its numbers are off. */
import type { Scores } from '../events.ts';
import { counted, figure, whole } from '../wording.ts';
import { card, html, type Markup } from './html.ts';

export interface Confusion {
  readonly kind: 'confusion';
  /** A row for each true class, a column for each predicted one. */
  readonly counts: readonly (readonly number[])[];
  readonly classes?: readonly string[];
}

export interface Residuals {
  readonly kind: 'residuals';
  readonly label: string;
  readonly points: readonly { readonly actual: number; readonly predicted: number }[];
}

export type Diagnosis = Confusion | Residuals;

const CLASSES_SHOWN = 20;

/** The confusion matrix among a validation's scores, if there is one. */
export function confusionIn(scores: Scores | undefined, classes: readonly string[] | undefined): Confusion | undefined {
  const counts = Object.values(scores ?? {}).find((score) => Array.isArray(score));
  return counts && { kind: 'confusion', counts, classes };
}

export function diagnosisCard(diagnosis: Diagnosis): Markup {
  return diagnosis.kind === 'confusion' ? confusionCard(diagnosis) : residualCard(diagnosis);
}

function confusionCard({ counts, classes }: Confusion): Markup {
  const totals = counts.map((row) => row.reduce((sum, count) => sum + count, 0));
  const errors = (index: number): number => totals[index] - counts[index][index];
  const shown = [...counts.keys()]
    .sort((a, b) => errors(b) - errors(a))
    .slice(0, CLASSES_SHOWN)
    .sort((a, b) => a - b);
  const name = (index: number): string => classes?.[index] ?? String(index);
  const cell = (actual: number, predicted: number): Markup => {
    const count = counts[actual][predicted];
    const share = count / (totals[actual] || 1);
    const style = `${actual === predicted ? 'right' : 'wrong'} ${share > 0.6 ? 'dark' : count === 0 ? 'none' : ''}`;
    const hint = `${(share * 100).toFixed(1)}% of ${name(actual)} predicted as ${name(predicted)}`;
    return html`<td class="${style}" style="--share:${(share * 100).toFixed(1)}%" title="${hint}">${whole(count)}</td>`;
  };
  const heading = (index: number, scope: string): Markup =>
    html`<th scope="${scope}" title="${name(index)}">${name(index)}</th>`;
  const rows = shown.map(
    (actual) => html`<tr>${heading(actual, 'row')}${shown.map((column) => cell(actual, column))}</tr>`,
  );
  const table = html`<div class="scroll"><table class="confusion" style="--classes:${shown.length}">
    <tr><th class="corner">true ↓ predicted →</th>${shown.map((index) => heading(index, 'col'))}</tr>${rows}
  </table></div>`;
  const remark =
    shown.length < counts.length
      ? `the ${shown.length} of ${whole(counts.length)} classes with most errors`
      : counted(
          totals.reduce((sum, total) => sum + total, 0),
          'row',
        );
  return card('Confusion matrix', table, remark);
}

const PLOT = { width: 560, height: 260, left: 64, right: 12, top: 8, bottom: 38 };

function residualCard({ label, points: all }: Residuals): Markup {
  const points = all
    .map(({ actual, predicted }) => ({ predicted, residual: actual - predicted }))
    .filter(({ residual }) => Number.isFinite(residual));
  if (points.length === 0) return card('Residuals', html`<p class="quiet">No prediction is a finite number.</p>`);
  const low = points.reduce((least, { predicted }) => Math.min(least, predicted), Infinity);
  const high = points.reduce((most, { predicted }) => Math.max(most, predicted), -Infinity);
  const reach = points.reduce((most, { residual }) => Math.max(most, Math.abs(residual)), 0) * 1.05 || 1;
  const margin = (high - low) * 0.03 || 1;
  const { width, height, left, right, top, bottom } = PLOT;
  const x = scale(low - margin, high + margin, left, width - right);
  const y = scale(-reach, reach, height - bottom, top);
  const plot = html`<svg class="residuals" viewBox="0 0 ${width} ${height}" role="img" aria-label="Residuals of ${label}">
    ${ticks(-reach, reach).map(
      (tick) => html`<path class="${tick === 0 ? 'zero' : 'rule'}" d="M${left} ${y(tick)}H${width - right}"/>
        <text x="${left - 8}" y="${y(tick)}" dy="4" text-anchor="end">${tick}</text>`,
    )}
    ${ticks(low - margin, high + margin).map(
      (tick) => html`<text x="${x(tick)}" y="${height - bottom + 15}" text-anchor="middle">${tick}</text>`,
    )}
    ${points.map(({ predicted, residual }) => html`<circle cx="${x(predicted)}" cy="${y(residual)}" r="2.2"/>`)}
    <text x="${(left + width) / 2}" y="${height - 3}" text-anchor="middle">predicted ${label}</text>
  </svg>`;
  const bias = points.reduce((sum, { residual }) => sum + residual, 0) / points.length;
  return card('Residuals', plot, `true minus predicted, ${counted(points.length, 'row')}, mean ${figure(bias)}`);
}

function scale(low: number, high: number, from: number, to: number): (value: number) => string {
  return (value) => (from + ((value - low) / (high - low)) * (to - from)).toFixed(1);
}

/** Up to six round numbers between the two. */
function ticks(low: number, high: number): number[] {
  const magnitude = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = magnitude * ([1, 2, 5].find((factor) => (high - low) / (magnitude * factor) <= 6) ?? 10);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(12)));
}
