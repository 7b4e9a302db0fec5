/** The confusion card: a matrix for a few classes, or a list of the commonest mistakes for many. */

import { counted, withCommas } from '../../wording/numbers.ts';
import type { Scores } from '../events.ts';
import { percent } from '../wording.ts';
import { card, html, type Markup } from './html.ts';
import type { Confusion } from './view.ts';

const CLASSES_IN_A_MATRIX = 10;
const PAIRS_SHOWN = 12;
/** Class names whose total length exceeds this do not fit above the columns. */
const CHARACTERS_ACROSS = 50;

/** The confusion matrix among a validation's scores, if there is one. */
export function confusionIn(scores: Scores | undefined, classes: readonly string[] | undefined): Confusion | undefined {
  const counts = Object.values(scores ?? {}).find((score) => Array.isArray(score));
  return counts && { counts, classes };
}

export function confusionCard({ counts, classes }: Confusion): Markup {
  const names = counts.map((_, index) => classes?.[index] ?? String(index));
  return counts.length <= CLASSES_IN_A_MATRIX ? matrixCard(counts, names) : pairsCard(counts, names);
}

function matrixCard(counts: Confusion['counts'], names: readonly string[]): Markup {
  const totals = counts.map(sum);
  const isLettered = names.join('').length > CHARACTERS_ACROSS;
  const letter = (index: number): string => String.fromCharCode('A'.charCodeAt(0) + index);
  const cell = (actual: number, predicted: number): Markup => {
    const count = counts[actual][predicted];
    const share = count / (totals[actual] || 1);
    const style = `${actual === predicted ? 'right' : 'wrong'} ${share > 0.6 ? 'dark' : count === 0 ? 'none' : ''}`;
    const hint = `${percent(share)} of ${names[actual]} predicted as ${names[predicted]}`;
    return html`<td class="${style}" style="--share:${percent(share)}" title="${hint}">${withCommas(count)}</td>`;
  };
  const columns = names.map(
    (name, index) => html`<th scope="col" title="${name}">${isLettered ? letter(index) : name}</th>`,
  );
  const rows = names.map(
    (name, actual) => html`<tr>
      <th scope="row">${name}${isLettered && html` <b>${letter(actual)}</b>`}</th>
      ${names.map((_, predicted) => cell(actual, predicted))}
    </tr>`,
  );
  const table = html`<div class="scroll"><table class="confusion" style="--classes:${names.length}">
    <tr><th class="corner">true&nbsp;↓ predicted&nbsp;→</th>${columns}</tr>${rows}
  </table></div>`;
  return card('Confusion matrix', table, counted(sum(totals), 'row'));
}

function pairsCard(counts: Confusion['counts'], names: readonly string[]): Markup {
  const title = 'Most confused classes';
  const totals = counts.map(sum);
  const pairs: { actual: number; predicted: number; count: number }[] = [];
  for (const [actual, row] of counts.entries()) {
    row.forEach((count, predicted) => {
      if (count > 0 && predicted !== actual) pairs.push({ actual, predicted, count });
    });
  }
  if (pairs.length === 0) return card(title, html`<p class="quiet">Every row has the right class.</p>`);
  const shown = pairs.sort((a, b) => b.count - a.count || totals[a.actual] - totals[b.actual]).slice(0, PAIRS_SHOWN);
  const rows = shown.map(
    ({ actual, predicted, count }) => html`<tr>
      <td class="name">${names[actual]}</td><td class="name">${names[predicted]}</td>
      <td class="number">${withCommas(count)}</td><td class="number">${percent(count / totals[actual])}</td>
    </tr>`,
  );
  const table = html`<table>
    <tr><th>true</th><th>predicted</th><th class="number">rows</th><th class="number">of class</th></tr>${rows}
  </table>`;
  const [listed, errors] = [shown, pairs].map((list) => sum(list.map(({ count }) => count)));
  return card(
    title,
    table,
    `${withCommas(listed)} of ${counted(errors, 'error')}, among ${withCommas(names.length)} classes`,
  );
}

function sum(counts: readonly number[]): number {
  return counts.reduce((total, count) => total + count, 0);
}
