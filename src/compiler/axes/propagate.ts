/** Propagates layouts along the links between axes, in both directions. */

import { type Node, ROWS, sizeOf, type Value } from '../../plan/plan.ts';
import { type AxisLayout, type Domain, fillerRun, lengthOfRun, mergedRuns, sameLayout } from './layout.ts';
import { type AxisLink, axesOf, axisLength, type ValueAxis } from './links.ts';

/** The layouts found so far. An axis that grows with the batch has the layout of one row's part of it. */
export class Layouts {
  readonly #byValue = new Map<Value, (AxisLayout | undefined)[]>();
  changes = 0;

  get([value, axis]: ValueAxis): AxisLayout | undefined {
    return this.#byValue.get(value)?.[axis];
  }

  domainsOf(axis: ValueAxis): Domain[] {
    return this.get(axis)?.flatMap(({ domain }) => domain ?? []) ?? [];
  }

  /** Keeps the first layout offered for an axis. Literals get none, since unrelated nodes may share a literal. */
  offer([value, axis]: ValueAxis, layout: AxisLayout | undefined): void {
    if (!layout || value.data || value.shape[axis] === ROWS || this.get([value, axis])) return;
    const layouts = this.#byValue.get(value) ?? [];
    layouts[axis] = layout;
    this.#byValue.set(value, layouts);
    this.changes++;
  }
}

export const hasDomain = (layout: AxisLayout | undefined): layout is AxisLayout =>
  layout?.some(({ domain }) => domain) === true;

/** Undefined if the slice would split the positions of one member. */
function sliceLayout(layout: AxisLayout, start: number, length: number): AxisLayout | undefined {
  let end = 0;
  const runs = layout.map((run) => {
    const begin = end;
    end += lengthOfRun(run);
    const [first, last] = [Math.max(start, begin), Math.min(start + length, end)];
    return { ...run, from: run.from + (first - begin) / run.repeat, count: Math.max(0, last - first) / run.repeat };
  });
  const kept = runs.filter(({ count }) => count > 0);
  return kept.every(({ from, count }) => Number.isInteger(from) && Number.isInteger(count))
    ? mergedRuns(kept)
    : undefined;
}

/** The layout after a reshape has flattened the axis with outer axes of size `outer` and inner ones of `inner`. */
function flattenedLayout(layout: AxisLayout, outer: number, inner: number): AxisLayout {
  const once = layout.map((run) => ({ ...run, repeat: run.repeat * inner }));
  return mergedRuns(Array<AxisLayout>(outer).fill(once).flat());
}

/** The inverse of `flattenedLayout`, for an axis of `length` positions. Undefined if there is none. */
function unflattenedLayout(layout: AxisLayout, outer: number, length: number, inner: number): AxisLayout | undefined {
  const runs = sliceLayout(layout, 0, length * inner)?.map((run) =>
    run.domain ? { ...run, repeat: run.repeat / inner } : fillerRun(run.count / inner),
  );
  const isWhole = runs?.every(({ count, repeat }) => Number.isInteger(count) && Number.isInteger(repeat));
  return runs && isWhole && sameLayout(flattenedLayout(runs, outer, inner), layout) ? runs : undefined;
}

/** The layouts that a link implies, given those found so far. Undefined marks one that cannot be expressed. */
function implied(link: AxisLink, layouts: Layouts): [ValueAxis, AxisLayout | undefined][] {
  if (link.kind === 'same') {
    const known = link.axes.map((axis) => layouts.get(axis)).find(hasDomain);
    return known ? link.axes.map((axis) => [axis, known]) : [];
  }
  const all = layouts.get(link.whole);
  if (link.kind === 'parts') {
    const { parts, starts } = link;
    if (axisLength(link.whole) < 0)
      return axesIn(link).some((axis) => hasDomain(layouts.get(axis))) ? [[link.whole, undefined]] : [];
    if (hasDomain(all)) return parts.map((part, i) => [part, sliceLayout(all, starts[i], axisLength(part))]);
    if (!parts.some((part) => hasDomain(layouts.get(part)))) return [];
    const runs = parts.flatMap((part) => layouts.get(part) ?? fillerRun(axisLength(part)));
    const covers = parts.reduce((total, part) => total + axisLength(part), 0) === axisLength(link.whole);
    return [[link.whole, covers ? mergedRuns(runs) : undefined]];
  }
  const lengths = link.factors.map((factor) => Math.abs(axisLength(factor)));
  const around = (i: number): [outer: number, inner: number] => [
    sizeOf(lengths.slice(0, i)),
    sizeOf(lengths.slice(i + 1)),
  ];
  const known = [...lengths.keys()].filter((i) => hasDomain(layouts.get(link.factors[i])));
  const hasRowsWithin = link.factors.slice(1).some((factor) => axisLength(factor) < 0);
  if (hasRowsWithin) return known.length > 0 || hasDomain(all) ? [[link.whole, undefined]] : [];
  if (known.length > 0) {
    return known.map((i) => [link.whole, flattenedLayout(layouts.get(link.factors[i]) as AxisLayout, ...around(i))]);
  }
  if (!hasDomain(all)) return [];
  const options = lengths.map((length, i) => unflattenedLayout(all, around(i)[0], length, around(i)[1]));
  const found = options.findIndex((layout, i) => layout !== undefined && lengths[i] > 1);
  return [[link.factors[Math.max(found, 0)], options[found]]];
}

function axesIn(link: AxisLink): readonly ValueAxis[] {
  return link.kind === 'same' ? link.axes : [link.whole, ...(link.kind === 'parts' ? link.parts : link.factors)];
}

export function propagateLayouts(links: readonly AxisLink[], layouts: Layouts): void {
  const bothDirections = [...links, ...links.toReversed()];
  for (let before = -1; before !== layouts.changes; ) {
    before = layouts.changes;
    for (const link of bothDirections) for (const [axis, layout] of implied(link, layouts)) layouts.offer(axis, layout);
  }
}

/** The axes of a node whose layouts cannot be propagated through it. */
export function brokenAxes(
  node: Node,
  links: readonly AxisLink[],
  linked: readonly ValueAxis[],
  layouts: Layouts,
): ValueAxis[] {
  const holds = ([axis, layout]: [ValueAxis, AxisLayout | undefined]): boolean =>
    layout !== undefined && sameLayout(layout, layouts.get(axis) ?? layout);
  const covered = [...links.flatMap(axesIn), ...linked];
  return [
    ...links.filter((link) => !implied(link, layouts).every(holds)).flatMap(axesIn),
    ...[...node.inputs, ...node.outputs]
      .flatMap(axesOf)
      .filter(([value, axis]) => !covered.some((other) => other[0] === value && other[1] === axis)),
  ];
}
