/**
 * Finds the positions in each weight that correspond to an input's slots, a column's ids or the classes. It follows
 * axes through the traced plan, operator by operator, so custom layers need no special support.
 */

import type * as tf from '@tensorflow/tfjs';
import { ensureBuilt } from '../../model/layers.ts';
import { describeOrigin } from '../../plan/describe.ts';
import { withBodies } from '../../plan/loops.ts';
import type { Node, Value } from '../../plan/plan.ts';
import { optimise } from '../passes/index.ts';
import type { CompileRequest } from '../request.ts';
import { tensorSlots } from '../signature.ts';
import { traceForward } from '../trace/trace.ts';
import { DATA_MOVEMENT, findIdUses, originalsIn } from './ids.ts';
import { type AxisLayout, type Domain, sameLayout, wholeRun } from './layout.ts';
import { type AxisLink, axesOf, axisLength, linksOf, type ValueAxis } from './links.ts';
import { brokenAxes, hasDomain, Layouts, propagateLayouts } from './propagate.ts';

export interface WeightAxis {
  readonly layout: AxisLayout;
  /** The axis indexes the rows of an embedding table, whose last rows may be unused. */
  readonly isTable: boolean;
  /** The axis multiplies values that may be nonzero for a zero slot, so new positions would change every result. */
  readonly meetsOffset: boolean;
}

export interface Followed {
  /** Keyed by the weight's index in `weightsOf`, with one entry for each axis. */
  readonly weights: ReadonlyMap<number, readonly (WeightAxis | undefined)[]>;
  /** For each domain that could not be followed, the layer that depends on its order. */
  readonly lost: ReadonlyMap<Domain, string>;
}

/** The axes on which a product sums over input slots, where a slot that was 0 in the input may have become nonzero. */
function summedWithOffsets(
  nodes: readonly Node[],
  links: readonly AxisLink[],
  sources: ReadonlyMap<Value, Domain>,
  layouts: Layouts,
): ValueAxis[] {
  const domains = new Set(sources.values());
  const holdsSlots = (axis: ValueAxis): boolean => layouts.domainsOf(axis).some((domain) => domains.has(domain));
  const keepingZeros = new Set(sources.keys());
  for (const { op, inputs, outputs } of nodes) {
    const kept = inputs.filter((value) => axesOf(value).some(holdsSlots)).map((value) => keepingZeros.has(value));
    const keeps = kept.includes(true) && (op === 'Mul' || (DATA_MOVEMENT.has(op) && !kept.includes(false)));
    if (keeps) for (const output of outputs) keepingZeros.add(output);
  }
  return links
    .flatMap((link) =>
      link.kind === 'same' && link.sums && !link.axes.some(([value]) => keepingZeros.has(value)) ? link.axes : [],
    )
    .filter(holdsSlots);
}

function weightAxes(
  nodes: readonly Node[],
  layouts: Layouts,
  tableRows: readonly ValueAxis[],
  withOffsets: readonly ValueAxis[],
): (axis: ValueAxis) => WeightAxis | undefined {
  const originalOf = originalsIn(nodes);
  return (axis) => {
    const [layout, domains] = [layouts.get(axis), layouts.domainsOf(axis)];
    if (!hasDomain(layout)) return undefined;
    // A weight may be reshaped or transposed before a node reads it, so axes are matched by their domains.
    const isSame = (other: ValueAxis): boolean =>
      originalOf(other[0]) === axis[0] && layouts.domainsOf(other).some((domain) => domains.includes(domain));
    return { layout, isTable: tableRows.some(isSame), meetsOffset: withOffsets.some(isSame) };
  };
}

/**
 * `inputs` holds the domain of each input's slots, and `outputs` that of the classes on each output's last axis, if
 * any. Throws `NotCompilable` for a model that cannot be traced.
 */
export function followAxes(
  model: tf.LayersModel,
  inputs: readonly Domain[],
  outputs: readonly (Domain | undefined)[],
  inputShapes?: CompileRequest['inputShapes'],
): Followed {
  ensureBuilt(model);
  // Run no passes: they would share one value between two layers that happen to compute the same thing.
  const plan = optimise(traceForward({ model, losses: [] }, tensorSlots({ model, inputShapes })).plan, {});
  const nodes = withBodies(plan.nodes);
  const linksByNode = new Map(nodes.map((node) => [node, linksOf(node)]));
  const links = [...linksByNode.values()].flat();
  const layouts = new Layouts();
  const lost = new Map<Domain, string>();
  const lose = (domains: readonly (Domain | undefined)[], where: string): void => {
    for (const domain of domains) if (domain && !lost.has(domain)) lost.set(domain, where);
  };

  const sources = new Map<Value, Domain>();
  for (const { kind, index, value } of plan.inputs) {
    const domain = kind === 'input' ? inputs[index] : undefined;
    if (!domain) continue;
    sources.set(value, domain);
    const axis = axesOf(value)
      .slice(1)
      .find((each) => axisLength(each) === domain.size);
    if (axis) layouts.offer(axis, [wholeRun(domain)]);
    else lose([domain], `input "${model.inputNames[index]}"`);
  }
  propagateLayouts(links, layouts);
  const idUses = findIdUses(nodes, sources, (axis) => layouts.get(axis));
  for (const { axis, layout } of idUses) if (axis) layouts.offer(axis, layout);
  for (const { index, value } of plan.results) {
    const [classes, scores] = [outputs[index], axesOf(value).at(-1) as ValueAxis];
    if (classes?.size === axisLength(scores) && !hasDomain(layouts.get(scores)))
      layouts.offer(scores, [wholeRun(classes)]);
    else lose([classes], `output "${model.outputNames[index]}"`);
  }
  propagateLayouts(links, layouts);

  for (const { axis, layout, domains, node } of idUses) {
    if (axis && layout && sameLayout(layout, layouts.get(axis) ?? [])) continue;
    lose([...domains, ...(axis ? layouts.domainsOf(axis) : [])], describeOrigin(node.origin));
  }
  for (const [node, own] of linksByNode) {
    const picked = idUses.flatMap((use) => (use.node === node && use.axis ? [use.axis] : []));
    const broken = brokenAxes(node, own, picked, layouts).flatMap((axis) => layouts.domainsOf(axis));
    lose(broken, describeOrigin(node.origin));
  }

  const tableRows = idUses.flatMap(({ axis }) => (axis ? [axis] : []));
  const describe = weightAxes(nodes, layouts, tableRows, summedWithOffsets(nodes, links, sources, layouts));
  const weights = plan.inputs.filter(({ kind }) => kind === 'weight');
  return { weights: new Map(weights.map(({ index, value }) => [index, axesOf(value).map(describe)])), lost };
}
