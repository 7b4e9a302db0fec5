/** Runs in the browser, inlined after the scripts that define the globals below. It may import types only. */
import type UPlot from 'uplot';
import type { Chart, Line, PageUpdate } from './update.ts';

declare const uPlot: typeof UPlot;
declare const morphdom: (node: Node, markup: string, options: object) => void;
declare const tickLabels: typeof import('./ticks.ts').tickLabels;

const CHART_HEIGHT = 190;
const EPOCHS_FOR_AN_AXIS = 5;
const RETRY_MILLISECONDS = 1000;

const plots = new Map<string, { plot: UPlot; layout: string }>();
let shown: PageUpdate | undefined;

function element(id: string): HTMLElement {
  return document.getElementById(id) as HTMLElement;
}

function colour(name: string): () => string {
  return () => getComputedStyle(document.body).getPropertyValue(`--${name}`);
}

function legendValue(value: number): string {
  const size = Math.abs(value);
  if (size >= 1e9 || (size > 0 && size < 1e-4)) return Number(value.toPrecision(5)).toExponential();
  return value.toLocaleString('en', size >= 1e5 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 5 });
}

/** Early batch losses are large and would flatten the epoch lines. After a few epochs, only those set the y range. */
function hasEpochsToShow({ lines }: Chart): boolean {
  return lines.some(({ role, steps }) => role === 'train' && steps.length >= EPOCHS_FOR_AN_AXIS);
}

function seriesOf({ label, role }: Line, index: number, chart: Chart): UPlot.Series {
  return {
    label,
    auto: role !== 'faint' || !hasEpochsToShow(chart),
    stroke: colour(role),
    width: role === 'faint' ? 1 : 2,
    points: {
      size: 5,
      fill: colour(role),
      show: ({ data }) => role !== 'faint' && [...data[index + 1]].filter((value) => value != null).length <= 30,
    },
    value: (plot, value, series, at) => {
      const known = at === null ? [...plot.data[series]].findLast((each) => each != null) : value;
      return known == null ? '–' : legendValue(known * chart.unit);
    },
  };
}

function createPlot(chart: Chart, box: HTMLElement, data: UPlot.AlignedData): UPlot {
  const axis: UPlot.Axis = {
    stroke: colour('quiet'),
    font: '11px Inter, system-ui, sans-serif',
    grid: { stroke: colour('rule'), width: 1 },
    ticks: { show: false },
  };
  const steps: UPlot.Series = {
    label: 'step',
    value: (plot, value) => legendValue(value ?? plot.data[0][plot.data[0].length - 1]),
  };
  const options: UPlot.Options = {
    width: box.clientWidth,
    height: CHART_HEIGHT,
    scales: {
      x: { time: false },
      y: chart.fromZero ? { range: (_, low, high) => [Math.min(0, low), Math.max(0, high * 1.1) || 1] } : {},
    },
    axes: [
      { ...axis, size: 26, grid: { show: false }, values: (_, ticks) => tickLabels(ticks) },
      {
        ...axis,
        size: (_, labels) => 14 + 7 * Math.max(4, ...(labels ?? []).map(({ length }) => length)),
        values: (_, ticks) => tickLabels(ticks.map((tick) => tick * chart.unit)),
      },
    ],
    series: [steps, ...chart.lines.map((line, index) => seriesOf(line, index, chart))],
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
  const layout = [chart.unit, hasEpochsToShow(chart), ...chart.lines.map(({ label }) => label)].join();
  const drawn = plots.get(chart.title);
  if (drawn?.layout === layout) {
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
  plots.set(chart.title, { plot: createPlot(chart, box, data), layout });
}

function show(update: PageUpdate): void {
  if (update.fitId !== shown?.fitId) {
    for (const { plot } of plots.values()) plot.destroy();
    plots.clear();
    element('charts').replaceChildren();
  }
  shown = update;
  document.title = update.title;
  // Patching nodes in place, matched by position, preserves the reader's scroll position and selection.
  for (const [id, markup] of Object.entries(update.parts)) {
    morphdom(element(id), `<div>${markup}</div>`, { childrenOnly: true, getNodeKey: () => undefined });
  }
  update.charts.forEach(draw);
}

/** Keeps reconnecting after a fit ends, since a resumed or new fit may serve on the same port. */
function follow(): void {
  const source = new EventSource('frames');
  source.onmessage = ({ data }) => show(JSON.parse(data));
  source.onerror = () => {
    // Browsers differ in when they give up retrying by themselves.
    source.close();
    setTimeout(follow, RETRY_MILLISECONDS);
    if (shown?.final) return;
    Object.assign(element('state'), { textContent: 'driver not answering', className: 'badge lost' });
  };
}

const saved = document.getElementById('charted');
if (saved) (JSON.parse(saved.textContent as string) as Chart[]).forEach(draw);
else follow();
matchMedia('(prefers-color-scheme: dark)').onchange = () => {
  for (const { plot } of plots.values()) plot.redraw();
};
