/** The top of the page: the fit's status, alerts and scores. */

import { counted, withCommas } from '../../wording/numbers.ts';
import type { FitStatus } from '../fit-status.ts';
import { describeThreshold, duration, figure, scalarScores } from '../wording.ts';
import { html, type Markup } from './html.ts';
import type { Findings, RunView } from './view.ts';

const ALERTS_SHOWN = 2;

export function heading({ title, status, findings, resumeAdvice }: RunView): Markup {
  const { end, pace, start } = status;
  const state = !end ? 'training' : end.failed ? 'failed' : end.interrupted ? 'stopped' : 'finished';
  const place = [
    epochPlace(status),
    `step ${withCommas(status.iteration)}`,
    counted(start.rows, 'training row'),
    ...(end && !end.failed ? [end.explanation ?? end.reason] : []),
  ];
  const alerts = [end?.failed && end.reason, end?.interrupted && resumeAdvice, ...status.alerts.slice(-ALERTS_SHOWN)];
  return html`<h1>${title} <span id="state" class="badge ${state}">${state}</span></h1>
    <p class="quiet">${place.join(' · ')}</p>
    ${!end && html`<progress value="${pace.share ?? status.epochShare}"></progress>`}
    ${alerts.map((text) => text && html`<p class="alert" role="alert">${text}</p>`)}
    ${findings && scoredRows(findings)}`;
}

function epochPlace({ end, epoch, pace }: FitStatus): string {
  const last = pace.lastEpoch && withCommas(pace.lastEpoch);
  if (!end)
    return `Epoch ${withCommas(epoch)}${last ? ` of ${pace.mayEndBeforeLastEpoch ? 'at most ' : ''}${last}` : ''}`;
  if (!end.interrupted && !end.failed) return `Epoch ${withCommas(epoch)}`;
  return `${end.failed ? 'Failed' : 'Stopped'} at epoch ${withCommas(epoch)}${last ? ` of ${last}` : ''}`;
}

function scoredRows({ scores, description, file, label, baseline, decision }: Findings): Markup {
  return html`<p class="scored">Scores${label !== undefined && html` for <b>${label}</b>`}${file && html` in <b>${file}</b>`}
    on ${counted(Number(scores.rows), 'row')}${description && ` ${description}`}. ${baseline?.description}
    ${decision && describeThreshold(decision.threshold, decision.positiveClass)}</p>`;
}

export function tiles(view: RunView): Markup {
  const { status, elapsed, target, reached } = view;
  const { end, pace, totals, loss } = status;
  const rate = end && totals.seconds > 0 ? totals.rows / totals.seconds : pace.rowsPerSecond;
  const { secondsLeft } = pace;
  return html`${[
    scoreTiles(view),
    loss !== undefined && tile('training loss', figure(loss), end && 'last epoch'),
    !!rate && tile('rows a second', withCommas(rate)),
    tile('elapsed', duration(elapsed)),
    !end &&
      secondsLeft !== undefined &&
      tile(pace.mayEndSooner ? 'time left, at most' : 'time left', duration(Math.ceil(secondsLeft))),
    !!target && tile(`time to ${target}`, reached ? duration(reached.elapsed) : 'not reached'),
  ]}`;
}

function scoreTiles({ status: { end, validation }, findings }: RunView): Markup[] {
  if (!findings) {
    const note = end && (end.scores ? 'weights kept' : 'last validation');
    return scalarScores(end?.scores ?? validation ?? {}).map(([name, value]) =>
      tile(`validation ${name}`, figure(value), note),
    );
  }
  const baseline = scalarScores(findings.baseline?.scores ?? {}).filter(([, value]) => !Number.isNaN(value));
  const notes = new Map(baseline.map(([name, value]) => [name, `baseline ${figure(value)}`]));
  return scalarScores(findings.scores).map(([name, value]) => tile(name, figure(value), notes.get(name)));
}

function tile(name: string, value: string, note?: string): Markup {
  return html`<div class="card"><dt>${name}</dt><dd>${value}</dd>${note && html`<dd>${note}</dd>`}</div>`;
}
