/** An SVG plot that needs no script. Coordinates are percentages of its box, so text keeps its size at any width. */
import { html, type Markup } from './html.ts';
import { tickLabels, ticksBetween } from './ticks.ts';
import type { Point } from './view.ts';

export interface PlotAxis {
  readonly title: string;
  readonly low: number;
  readonly high: number;
}

export interface Marks {
  /** A dashed line to compare with. */
  readonly reference: readonly Point[];
  readonly line?: readonly Point[];
  readonly dots?: readonly Point[];
}

const CHARACTER_PIXELS = 7;
/** How many characters fit along the x axis on a phone. */
const CHARACTERS_ACROSS = 36;
const DOTS_IN_A_CLOUD = 50;

export function plot(x: PlotAxis, y: PlotAxis, { reference, line = [], dots = [] }: Marks): Markup {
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
