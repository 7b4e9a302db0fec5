/** The page's text and tables. They are made here, on the driver, so the browser needs code only for the curves. */
import { type ExecutorStatus, type FitStatus, STEP_PHASES } from '../fit-status.ts';
import { counted, duration, figure, scalarScores, whole } from '../wording.ts';
import { chartsOf } from './charts.ts';
import { confusionIn, diagnosisCard } from './diagnosis.ts';
import type { Frame } from './frame.ts';
import { card, html, type Markup } from './html.ts';
import type { RunView } from './view.ts';

const CHECKPOINTS_SHOWN = 6;

export function frameOf(view: RunView): Frame {
  const { status } = view;
  const diagnosis = view.diagnosis ?? confusionIn(status.validation, view.classes);
  const details = [
    diagnosis && diagnosisCard(diagnosis),
    executorsCard(status),
    incidentsCard(status),
    checkpointsCard(status),
    settingsCard(status),
  ];
  return {
    title: `${view.title} · shardfit`,
    parts: { heading: heading(view).text, tiles: tiles(view).text, details: html`${details}`.text },
    charts: chartsOf(view.curves),
    final: status.end !== undefined,
  };
}

function heading({ title, status }: RunView): Markup {
  const { end, pace, epoch, start } = status;
  const state = !end ? 'training' : end.failed ? 'failed' : 'finished';
  const place = [
    `Epoch ${whole(epoch)}${!end && pace.lastEpoch ? ` of ${whole(pace.lastEpoch)}` : ''}`,
    `step ${whole(pace.iteration)}`,
    counted(start.rows, 'row'),
    ...(end ? [end.reason] : []),
  ];
  return html`<h1>${title} <span id="state" class="badge ${state}">${state}</span></h1>
    <p class="quiet">${place.join(' · ')}</p>
    ${!end && html`<progress value="${pace.share ?? status.epochShare}"></progress>`}`;
}

function tiles({ status, scores, elapsed, target, reached }: RunView): Markup {
  const { end, pace, totals, loss, validation } = status;
  const rate = end ? totals.rows / totals.seconds : pace.rowsPerSecond;
  const { secondsLeft } = pace;
  const tile = (name: string, value: string): Markup => html`<div class="card"><dt>${name}</dt><dd>${value}</dd></div>`;
  return html`${[
    loss !== undefined && tile('training loss', figure(loss)),
    scalarScores(scores ?? validation ?? {}).map(([name, value]) =>
      tile(scores ? `final ${name}` : `validation ${name}`, figure(value)),
    ),
    !!rate && tile('rows a second', whole(rate)),
    tile('elapsed', duration(elapsed)),
    !end && secondsLeft !== undefined && tile('time left', duration(Math.ceil(secondsLeft))),
    !!target && tile(`time to ${target}`, reached ? duration(reached.elapsed) : 'not reached'),
  ]}`;
}

function executorsCard({ executors }: FitStatus): Markup {
  const row = ({ name, state, steps, rows, time }: ExecutorStatus): Markup => {
    const total = STEP_PHASES.reduce((sum, phase) => sum + time[phase], 0);
    const bar = STEP_PHASES.map((phase) => {
      const share = `${((100 * time[phase]) / total).toFixed(1)}%`;
      return html`<i class="${phase}" style="width:${share}" title="${phase}: ${duration(time[phase] / steps)}, ${share}"></i>`;
    });
    return html`<tr>
      <td>${name.id}</td><td>${name.host} <span class="quiet">pid ${name.pid}</span></td>
      <td>${state !== 'live' && html`<span class="badge ${state}">${state}</span>`}</td>
      <td class="number">${whole(rows)}</td><td class="number">${total > 0 && duration(total / steps)}</td>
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
    .map(({ iteration, elapsed, text }) => html`<tr>${moment(iteration, elapsed)}<td class="prose">${text}</td></tr>`);
  return card('Events', html`<table>${rows}</table>`);
}

function checkpointsCard({ checkpoints, bestCheckpoint }: FitStatus): Markup | undefined {
  if (checkpoints.length === 0) return undefined;
  const latest = checkpoints.slice(-CHECKPOINTS_SHOWN).reverse();
  if (bestCheckpoint && !latest.includes(bestCheckpoint)) latest.push(bestCheckpoint);
  const rows = latest.map((checkpoint) => {
    const badge = checkpoint === bestCheckpoint && html`<span class="badge finished">best</span>`;
    return html`<tr>${moment(checkpoint.iteration, checkpoint.elapsed)}<td class="prose">${badge}</td></tr>`;
  });
  return card('Checkpoints', html`<table>${rows}</table>`, 'the latest written');
}

function moment(iteration: number, elapsed: number): Markup {
  return html`<td>step ${whole(iteration)}</td><td class="number quiet">${duration(elapsed)}</td>`;
}

function settingsCard({ start }: FitStatus): Markup {
  const settings = Object.entries(start.hyperparameters).map(
    ([name, value]) => html`<div><dt>${name}</dt><dd>${String(value)}</dd></div>`,
  );
  return card('Hyperparameters', html`<dl class="settings">${settings}</dl>`);
}
