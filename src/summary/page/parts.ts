/** The page's text and tables. They are rendered on the driver, so the browser needs code only for the curves. */

import { withCommas } from '../../wording/numbers.ts';
import { type ExecutorStatus, type FitStatus, type Moment, STEP_PHASES } from '../fit-status.ts';
import { duration, percent } from '../wording.ts';
import { chartsOf } from './charts.ts';
import { confusionCard, confusionIn } from './confusion.ts';
import { findingCards } from './diagnosis.ts';
import { heading, tiles } from './headline.ts';
import { card, html, type Markup } from './html.ts';
import type { PageUpdate } from './update.ts';
import type { RunView } from './view.ts';

const CHECKPOINTS_SHOWN = 6;

export function pageUpdateOf(view: RunView): PageUpdate {
  const { status, findings } = view;
  const confusion = !findings && confusionIn(status.end?.scores ?? status.validation, view.classes);
  const details = [
    confusion && confusionCard(confusion),
    executorsCard(status),
    incidentsCard(status),
    checkpointsCard(status),
    settingsCard(status),
  ];
  return {
    fitId: view.fitId,
    title: `${view.title} · shardfit`,
    parts: {
      heading: heading(view).text,
      tiles: tiles(view).text,
      findings: html`${findings && findingCards(findings)}`.text,
      // An absent card leaves a placeholder, so that a live page need not move the others when it appears.
      details: html`${details.map((each) => each || html`<section hidden></section>`)}`.text,
    },
    charts: chartsOf(view.curves),
    final: status.end !== undefined,
  };
}

function executorsCard({ executors }: FitStatus): Markup {
  const row = ({ name, state, steps, rows, time }: ExecutorStatus): Markup => {
    const total = STEP_PHASES.reduce((sum, phase) => sum + time[phase], 0);
    const bar = STEP_PHASES.map((phase) => {
      const share = percent(time[phase] / total);
      return html`<i class="${phase}" style="width:${share}" title="${phase}: ${duration(time[phase] / steps)}, ${share}"></i>`;
    });
    return html`<tr>
      <td>${name.id}</td><td>${name.host} <span class="quiet pid">pid ${name.pid}</span></td>
      <td>${state !== 'live' && html`<span class="badge ${state}">${state}</span>`}</td>
      <td class="number">${withCommas(rows)}</td><td class="number">${total > 0 && duration(total / steps)}</td>
      <td class="wide">${total > 0 && html`<div class="bar">${bar}</div>`}</td>
    </tr>`;
  };
  const table = html`<div class="scroll"><table>
      <tr><th>id</th><th>host</th><th></th><th class="number">rows</th><th class="number">a step</th><th>where it goes</th></tr>
      ${[...executors.values()].map(row)}
    </table></div>
    <p class="key">${STEP_PHASES.map((phase) => html`<span><i class="${phase}"></i>${phase}</span>`)}</p>`;
  return card('Executors', table, 'exchange includes waiting for peers');
}

function incidentsCard({ incidents }: FitStatus): Markup | undefined {
  if (incidents.length === 0) return undefined;
  const rows = incidents
    .toReversed()
    .map((incident) => html`<tr>${moment(incident)}<td class="prose">${incident.text}</td></tr>`);
  return card('Events', html`<table>${rows}</table>`);
}

function checkpointsCard({ checkpoints, bestCheckpoint }: FitStatus): Markup | undefined {
  if (checkpoints.length === 0) return undefined;
  const latest = checkpoints.slice(-CHECKPOINTS_SHOWN).reverse();
  if (bestCheckpoint && !latest.includes(bestCheckpoint)) latest.push(bestCheckpoint);
  const rows = latest.map((checkpoint) => {
    const badge = checkpoint === bestCheckpoint && html`<span class="badge finished">best</span>`;
    return html`<tr>${moment(checkpoint)}<td class="prose">${badge}</td></tr>`;
  });
  return card('Checkpoints', html`<table>${rows}</table>`, 'the latest written');
}

function moment({ iteration, elapsed }: Moment): Markup {
  return html`<td>step ${withCommas(iteration)}</td><td class="number quiet">${duration(elapsed)}</td>`;
}

function settingsCard({ start }: FitStatus): Markup {
  const settings = Object.entries(start.hyperparameters).map(
    ([name, value]) => html`<div><dt>${name}</dt><dd>${String(value)}</dd></div>`,
  );
  return card('Hyperparameters', html`<dl class="settings">${settings}</dl>`);
}
