/** Propagates layouts along the links between axes, in both directions. */

import { type Node, ROWS, sizeOf, type Value } from '../../plan/plan.ts';
import { type AxisLayout, cut, type Domain, merged, mergedRuns, plain, sameLayout, unmerged } from './layout.ts';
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
    if (hasDomain(all)) return parts.map((part, i) => [part, cut(all, starts[i], axisLength(part))]);
    if (!parts.some((part) => hasDomain(layouts.get(part)))) return [];
    const runs = parts.flatMap((part) => layouts.get(part) ?? plain(axisLength(part)));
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
    return known.map((i) => [link.whole, merged(layouts.get(link.factors[i]) as AxisLayout, ...around(i))]);
  }
  if (!hasDomain(all)) return [];
  const options = lengths.map((length, i) => unmerged(all, around(i)[0], length, around(i)[1]));
  const found = options.findIndex((layout, i) => layout !== undefined && lengths[i] > 1);
  return [[link.factors[Math.max(found, 0)], options[found]]];
}

function axesIn(link: AxisLink): readonly ValueAxis[] {
  return link.kind === 'same' ? link.axes : [link.whole, ...(link.kind === 'parts' ? link.parts : link.factors)];
}

export function spread(links: readonly AxisLink[], layouts: Layouts): void {
  const thereAndBack = [...links, ...links.toReversed()];
  for (let before = -1; before !== layouts.changes; ) {
    before = layouts.changes;
    for (const link of thereAndBack) for (const [axis, layout] of implied(link, layouts)) layouts.offer(axis, layout);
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
