/** Runs in the browser, inlined after uPlot. It may import types only. */
import type UPlot from 'uplot';
import type { Chart, Frame, Line } from './frame.ts';

declare const uPlot: typeof UPlot;

const CHART_HEIGHT = 190;
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 4 });
const precise = new Intl.NumberFormat('en', {
  maximumSignificantDigits: 5,
  maximumFractionDigits: 0,
  roundingPriority: 'morePrecision',
} as Intl.NumberFormatOptions);

const plots = new Map<string, { plot: UPlot; labels: string }>();
const shownParts = new Map<string, string>();

function element(id: string): HTMLElement {
  return document.getElementById(id) as HTMLElement;
}

function colour(name: string): () => string {
  return () => getComputedStyle(document.body).getPropertyValue(`--${name}`);
}

function tickLabel(value: number): string {
  return value !== 0 && Math.abs(value) < 1e-3 ? Number(value.toPrecision(3)).toExponential() : compact.format(value);
}

function seriesOf({ label, role }: Line, index: number): UPlot.Series {
  return {
    label,
    stroke: colour(role),
    width: role === 'faint' ? 1 : 2,
    points: {
      size: 5,
      fill: colour(role),
      show: ({ data }) => role !== 'faint' && [...data[index + 1]].filter((value) => value != null).length <= 30,
    },
    value: (plot, value, series, at) => {
      const shown = at === null ? [...plot.data[series]].findLast((known) => known != null) : value;
      return shown == null ? '–' : precise.format(shown);
    },
  };
}

function createPlot(chart: Chart, box: HTMLElement, data: UPlot.AlignedData): UPlot {
  const axis: UPlot.Axis = {
    stroke: colour('quiet'),
    font: '11px Inter, system-ui, sans-serif',
    grid: { stroke: colour('rule'), width: 1 },
    ticks: { show: false },
    values: (_, ticks) => ticks.map(tickLabel),
  };
  const steps: UPlot.Series = {
    label: 'step',
    value: (plot, value) => precise.format(value ?? plot.data[0][plot.data[0].length - 1]),
  };
  const options: UPlot.Options = {
    width: box.clientWidth,
    height: CHART_HEIGHT,
    scales: {
      x: { time: false },
      y: chart.fromZero ? { range: (_, low, high) => [Math.min(0, low), Math.max(0, high * 1.1) || 1] } : {},
    },
    axes: [
      { ...axis, size: 26, grid: { show: false } },
      { ...axis, size: 52 },
    ],
    series: [steps, ...chart.lines.map(seriesOf)],
    legend: { markers: { width: 0, fill: (_, index) => (index ? colour(chart.lines[index - 1].role)() : 'none') } },
    cursor: { y: false },
  };
  return new uPlot(options, data, box);
}

function addChartCard(title: string): HTMLElement {
  const card = Object.assign(document.createElement('section'), { className: 'card' });
  const box = document.createElement('div');
  card.append(Object.assign(document.createElement('h2'), { textContent: title }), box);
  element('charts').append(card);
  new ResizeObserver(() => plots.get(title)?.plot.setSize({ width: box.clientWidth, height: CHART_HEIGHT })).observe(
    box,
  );
  return box;
}

function draw(chart: Chart): void {
  const data = uPlot.join(chart.lines.map(({ steps, values }) => [steps, values]));
  const labels = chart.lines.map(({ label }) => label).join();
  const drawn = plots.get(chart.title);
  if (drawn?.labels === labels) {
    const { plot } = drawn;
    const zoomed =
      plot.data[0].length > 1 &&
      (plot.scales.x.min !== plot.data[0][0] || plot.scales.x.max !== plot.data[0][plot.data[0].length - 1]);
    plot.setData(data, !zoomed);
    if (zoomed) plot.redraw();
    return;
  }
  const box = drawn?.plot.root.parentElement ?? addChartCard(chart.title);
  drawn?.plot.destroy();
  plots.set(chart.title, { plot: createPlot(chart, box, data), labels });
}

function show(frame: Frame): void {
  document.title = frame.title;
  for (const [id, markup] of Object.entries(frame.parts)) {
    if (shownParts.get(id) !== markup) element(id).innerHTML = markup;
    shownParts.set(id, markup);
  }
  frame.charts.forEach(draw);
}

function follow(): void {
  const source = new EventSource('frames');
  source.onmessage = ({ data }) => {
    const frame: Frame = JSON.parse(data);
    show(frame);
    if (frame.final) source.close();
  };
  source.onerror = () => {
    shownParts.clear();
    Object.assign(element('state'), { textContent: 'driver not answering', className: 'badge lost' });
  };
}

const saved = document.getElementById('charted');
if (saved) (JSON.parse(saved.textContent as string) as Chart[]).forEach(draw);
else follow();
matchMedia('(prefers-color-scheme: dark)').onchange = () => {
  for (const { plot } of plots.values()) plot.redraw();
};
