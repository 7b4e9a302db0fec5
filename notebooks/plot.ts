import { parse, View } from 'vega';
import { compile, type TopLevelSpec } from 'vega-lite';

/** Draws a Vega-Lite chart as the value of a cell. It is stored as SVG, which any viewer shows without scripts. */
export async function plot(chart: TopLevelSpec): Promise<object> {
  const { spec } = compile({ config: { view: { continuousWidth: 340, continuousHeight: 220 } }, ...chart });
  const svg = await new View(parse(spec), { renderer: 'none' }).toSVG();
  return { [Symbol.for('Jupyter.display')]: () => ({ 'image/svg+xml': svg }) };
}
