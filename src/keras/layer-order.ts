/**
 * Keras finds a layer's weights by the layer's index in the model, and recomputes that order from the graph on loading:
 * layers farthest from the outputs come first, with ties in depth-first order from the outputs.
 */

export interface GraphCall<Layer> {
  readonly layer: Layer;
  readonly inputs: readonly { readonly call: GraphCall<Layer> }[];
}

export function inKerasOrder<Layer>(outputs: readonly GraphCall<Layer>[]): Layer[] {
  const met = new Set<Layer>();
  const finished = new Set<GraphCall<Layer>>();
  const visit = (call: GraphCall<Layer>): void => {
    if (finished.has(call)) return;
    met.add(call.layer);
    for (const input of call.inputs) visit(input.call);
    finished.add(call);
  };
  outputs.forEach(visit);

  const callDepths = new Map<GraphCall<Layer>, number>();
  const layerDepths = new Map<Layer, number>();
  for (const call of [...finished].reverse()) {
    // A shared layer's call is at least as deep as its calls that this loop has already visited.
    const depth = Math.max(callDepths.get(call) ?? 0, layerDepths.get(call.layer) ?? 0);
    layerDepths.set(call.layer, depth);
    for (const input of call.inputs) callDepths.set(input.call, Math.max(depth + 1, callDepths.get(input.call) ?? 0));
  }
  return [...met].sort((a, b) => (layerDepths.get(b) as number) - (layerDepths.get(a) as number));
}
