import type { Curves } from '../curves.ts';
import { epochTag, type SummaryPhase } from '../scalars.ts';
import type { Chart, Line } from './update.ts';

const POINTS_IN_A_LINE = 400;

const TRAINING_TITLES = new Map([
  ['throughput', 'rows a second'],
  ['learningRate', 'learning rate'],
  ['gradientNorm', 'gradient norm'],
]);

/** The loss, each metric with its training and validation lines, then the other training figures. */
export function chartsOf(curves: Curves): Chart[] {
  const line = (label: string, role: Line['role'], phase: SummaryPhase, tag: string): Line[] => {
    const points = curves.points(phase, tag);
    if (points.length === 0) return [];
    const steps: number[] = [];
    const values: (number | null)[] = [];
    const group = Math.ceil(points.length / POINTS_IN_A_LINE);
    for (let from = 0; from < points.length; from += group) {
      const merged = points.slice(from, from + group);
      const mean = merged.reduce((sum, { value }) => sum + value, 0) / merged.length;
      steps.push(merged[merged.length - 1].iteration);
      values.push(Number.isFinite(mean) ? Number(mean.toPrecision(6)) : null);
    }
    return [{ label, role, steps, values }];
  };

  const prefix = epochTag('');
  const trainTags = curves.tags('train');
  const epochMetrics = trainTags.filter((tag) => tag.startsWith(prefix)).map((tag) => tag.slice(prefix.length));
  const scores = [...new Set(['loss', ...epochMetrics, ...curves.tags('validation')])].map((name) => ({
    title: name,
    fromZero: false,
    lines: [
      ...line('batch', 'faint', 'train', name),
      ...line('train', 'train', 'train', epochTag(name)),
      ...line('validation', 'validation', 'validation', name),
    ],
  }));
  const others = trainTags
    .filter((tag) => !tag.startsWith(prefix) && !scores.some(({ title }) => title === tag))
    .map((tag) => ({
      title: TRAINING_TITLES.get(tag) ?? tag,
      fromZero: true,
      lines: line('train', 'train', 'train', tag),
    }));
  return [...scores, ...others].filter(({ lines }) => lines.length > 0).map(inUnits);
}

function inUnits(chart: Omit<Chart, 'unit'>): Chart {
  const largest = Math.max(...chart.lines.flatMap(({ values }) => values.map((value) => Math.abs(value ?? 0))));
  if (largest === 0 || (largest > 1e-6 && largest < 1e9)) return { ...chart, unit: 1 };
  const unit = Number(`1e${Math.floor(Math.log10(largest))}`);
  const lines = chart.lines.map((line) => ({ ...line, values: line.values.map((value) => value && value / unit) }));
  return { ...chart, unit, lines };
}
