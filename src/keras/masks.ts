/**
 * tfjs and Keras propagate masks differently. tfjs keeps the last mask it saw in the kwargs that all layers share, so
 * the mask leaks to layers that get none in Keras. Its merge layers change a mask's shape, and its pooling ignores
 * masks. This file simulates both sets of rules on a model, and rejects the model if the results would differ.
 */
import * as tf from '@tensorflow/tfjs';
import { layersOf } from '../model/layers.ts';
import { Unsupported } from './format.ts';
import { kerasClassOf } from './weight-locations.ts';

type Layer = tf.layers.Layer;

interface Mask {
  /** Equal only for masks that are certain to be equal. A symbol marks a mask of unknown content. */
  readonly source: string | symbol;
  /** Whether a tfjs merge has added axes to the mask, which a recurrent layer misreads. */
  readonly hasExtraAxes?: boolean;
  /** Whether the mask came through an attention layer's input, from which Keras 3 deletes it when that layer runs. */
  readonly isDeleted?: boolean;
}

export interface MaskRules {
  readonly kerasMajor: number;
  /** Layers that replace a Keras operation or layer with different masking rules. */
  readonly notFollowed: ReadonlySet<Layer>;
}

interface Flow {
  readonly id: number;
  readonly keras?: Mask;
  readonly tfjs?: Mask;
  /** The layer after which Keras and tfjs hold different values at padded steps. */
  readonly divergedAt?: string;
}

const RECURRENT = /^(Bidirectional|RNN|SimpleRNN|GRU|LSTM|ConvLSTM2D)$/;
const MERGING = /^(Add|Average|Concatenate|Maximum|Minimum|Multiply)$/;
const STEPWISE =
  /^(Dense|Activation|.*Dropout.*|GaussianNoise|.*Normalization|.*ELU|.*ReLU|Rescaling|PositionEmbedding)$/;
/** In Keras 3 these put zeros or ones at padded steps. */
const FILLS_PADDING = /^(Bidirectional|MultiHeadAttention|Maximum|Minimum|Multiply)$/;

const unknownMask = (): Mask => ({ source: Symbol() });
const startsMask = (layer: Layer): boolean => Reflect.get(layer, 'maskZero') || kerasClassOf(layer) === 'Masking';
const readsMask = (layer: Layer): boolean =>
  RECURRENT.test(kerasClassOf(layer)) ||
  /^(MultiHeadAttention|MaskedAveragePooling|Softmax)$/.test(kerasClassOf(layer));

/** The order of tfjs's executor, which decides where a mask leaks to. */
function inExecutionOrder(outputs: readonly tf.SymbolicTensor[]): tf.SymbolicTensor[] {
  const order = new Set<tf.SymbolicTensor>();
  const visit = (tensor: tf.SymbolicTensor): void => {
    if (order.has(tensor)) return;
    tensor.inputs.toReversed().forEach(visit);
    order.add(tensor);
  };
  outputs.forEach(visit);
  return [...order];
}

function merged(layer: Layer, rank: number, given: readonly Flow[], side: 'keras' | 'tfjs'): Mask | undefined {
  const masks = given.map((flow) => flow[side]);
  if (!masks.some(Boolean)) return undefined;
  const [first] = masks;
  // With two inputs, tfjs ignores the mask of the second.
  if (side === 'tfjs' && masks.length === 2 && kerasClassOf(layer) !== 'Concatenate')
    return first && { ...first, hasExtraAxes: true };
  if (!first || masks.some((mask) => mask?.source !== first.source)) return unknownMask();
  const joined = { ...first, isDeleted: masks.some((mask) => mask?.isDeleted) };
  if (kerasClassOf(layer) !== 'Concatenate') return { ...joined, hasExtraAxes: side === 'tfjs' };
  const joinsFeatures = [-1, rank - 1].includes(Reflect.get(layer, 'axis'));
  return joinsFeatures && !masks.some((mask) => mask?.hasExtraAxes) ? joined : unknownMask();
}

class Comparison {
  /** The first is the root cause; later ones may only be its consequences. */
  readonly differences: Unsupported[] = [];
  readonly #rules: MaskRules;
  #flows = 0;
  #lastMask: Mask | undefined;
  #lastGivenState: Layer | undefined;
  #sharesOptions = false;

  constructor(rules: MaskRules) {
    this.#rules = rules;
  }

  flowsAt(outputs: readonly tf.SymbolicTensor[], known = new Map<tf.SymbolicTensor, Flow>()): Flow[] {
    for (const tensor of inExecutionOrder(outputs)) {
      if (known.has(tensor)) continue;
      const { sourceLayer: layer, nodeIndex } = tensor;
      const given = tensor.inputs.map((input) => this.#asSeenBy(layer, input, known.get(input) as Flow));
      if (given.some(({ tfjs }) => tfjs)) [this.#lastMask, this.#sharesOptions] = [given[0].tfjs, true];
      const siblings = given.length === 0 ? [tensor] : layer.inboundNodes[nodeIndex].outputTensors;
      const flows = given.length === 0 ? [{ id: this.#flows++ }] : this.#call(layer, given, siblings);
      for (const [i, sibling] of siblings.entries()) known.set(sibling, flows[i]);
    }
    return outputs.map((tensor) => known.get(tensor) as Flow);
  }

  #asSeenBy(layer: Layer, input: tf.SymbolicTensor, flow: Flow): Flow {
    const feedsAttention = input.sourceLayer.outboundNodes.some(
      ({ outboundLayer: other, inputTensors }) =>
        other !== layer && kerasClassOf(other) === 'MultiHeadAttention' && inputTensors.includes(input),
    );
    const isDeleted = feedsAttention && this.#rules.kerasMajor >= 3;
    return isDeleted && flow.keras ? { ...flow, keras: { ...flow.keras, isDeleted } } : flow;
  }

  #call(layer: Layer, given: readonly Flow[], outputs: readonly tf.SymbolicTensor[]): Flow[] {
    if (layer instanceof tf.LayersModel) return this.#callModel(layer, given);
    this.#compare(layer, given);
    const [{ id, keras, tfjs }] = given;
    const kind = kerasClassOf(layer);
    const { rank } = outputs[0];
    const isMasked = given.some((flow) => flow.keras);
    const isRecurrent = RECURRENT.test(kind);
    const keepsSteps =
      MERGING.test(kind) || STEPWISE.test(kind) || kind === 'TimeDistributed' || (readsMask(layer) && rank > 2);

    const diverged = given.find((flow) => flow.divergedAt)?.divergedAt;
    const skipsPadding = readsMask(layer) && keras && (isRecurrent || given.length === 1);
    if (diverged && !keepsSteps && !skipsPadding) {
      this.#differ(layer, `reads padded steps, which Keras and tfjs fill differently in layer "${diverged}"`);
    }
    const fillsPadding = isMasked && (FILLS_PADDING.test(kind) || (isRecurrent && given.length > 1));
    const divergedAt = keepsSteps ? (fillsPadding ? layer.name : skipsPadding ? undefined : diverged) : undefined;

    let masks: Pick<Flow, 'keras' | 'tfjs'> = {};
    if (startsMask(layer)) {
      const source = (): Mask => (rank === 3 ? { source: `${id} ${Reflect.get(layer, 'maskValue')}` } : unknownMask());
      masks = { keras: source(), tfjs: source() };
    } else if (MERGING.test(kind)) {
      masks = { keras: merged(layer, rank, given, 'keras'), tfjs: merged(layer, rank, given, 'tfjs') };
    } else if (keepsSteps) {
      masks = { keras, tfjs: layer.supportsMasking ? tfjs : undefined };
    }
    if (isMasked && this.#rules.notFollowed.has(layer)) masks = { ...masks, keras: unknownMask() };
    // A recurrent layer's states have no steps, though tfjs gives them the mask as well.
    return outputs.map((output) =>
      output.rank === rank ? { id: this.#flows++, ...masks, divergedAt } : { id: this.#flows++, tfjs: masks.tfjs },
    );
  }

  /** In tfjs a mask enters and leaves a nested model only through the shared options. */
  #callModel(model: tf.LayersModel, given: readonly Flow[]): Flow[] {
    const [wasShared, maskBefore] = [this.#sharesOptions, this.#lastMask];
    this.#sharesOptions = true;
    const inputs = new Map(model.inputs.map((input, i) => [input, { ...given[i], tfjs: undefined }]));
    const flows = this.flowsAt(model.outputs, inputs).map((flow) => ({ ...flow, tfjs: undefined }));
    // Training shares the options from the start, and `predict` from the first mask on.
    if (!wasShared && this.#lastMask !== maskBefore) this.#lastMask = unknownMask();
    return flows;
  }

  #compare(layer: Layer, given: readonly Flow[]): void {
    const kind = kerasClassOf(layer);
    const [{ keras }] = given;
    const tfjs = this.#lastMask;
    if (kind === 'TimeDistributed') {
      const inner = layersOf(layer);
      if (inner.some(startsMask) || ((keras || tfjs) && inner.some(readsMask))) {
        this.#differ(layer, 'makes or reads a mask for each step, which tfjs does not pass on as Keras does');
      }
    } else if (kind === 'GlobalAveragePooling1D' && keras) {
      this.#differ(layer, 'leaves padding out in Keras, but counts it in tfjs');
    } else if (kind === 'MultiHeadAttention' && given.length > 1) {
      if (given.slice(1).some((flow) => flow.keras || flow.divergedAt)) {
        this.#differ(layer, 'attends to another sequence, whose mask Keras applies and tfjs does not pass on');
      }
    } else if (kind === 'MultiHeadAttention' && keras?.isDeleted) {
      this.#differ(
        layer,
        'has a mask in tfjs, but not in Keras 3, which loses it on the path around an earlier attention layer',
      );
    } else if (kind === 'Softmax') {
      if (tfjs) this.#differ(layer, "adds the mask to its input in tfjs, unlike activation: 'softmax'");
    } else if (readsMask(layer) && (keras?.source !== tfjs?.source || (tfjs?.hasExtraAxes && RECURRENT.test(kind)))) {
      this.#differ(layer, keras ? 'gets another mask in tfjs than in Keras' : 'gets a mask in tfjs, but none in Keras');
    }
    if (!RECURRENT.test(kind)) return;
    if (this.#lastGivenState) {
      const cause = `would start in tfjs from the initial state of layer "${this.#lastGivenState.name}".`;
      this.differences.push(new Unsupported(layer.name, `${cause} Put the two in models of their own.`));
    }
    if (given.length > 1 && this.#sharesOptions) this.#lastGivenState = layer;
  }

  #differ(layer: Layer, how: string): void {
    this.differences.push(
      new Unsupported(layer.name, `${how}. Build the model without mask_zero, maskZero or Masking.`),
    );
  }
}

/** Whether Keras would give this tensor a mask. */
export function hasKerasMask(tensor: tf.SymbolicTensor, rules: MaskRules): boolean {
  return new Comparison(rules).flowsAt([tensor])[0].keras !== undefined;
}

/** Whether any prediction of tfjs can depend on a mask. */
export function dependsOnMasks(model: tf.LayersModel): boolean {
  return layersOf(model).some((layer) => readsMask(layer) || kerasClassOf(layer) === 'Masking');
}

/** Throws where a real step would differ, and returns warnings for outputs that differ only at padded steps. */
export function compareMasks(model: tf.LayersModel, rules: MaskRules): string[] {
  const comparison = new Comparison(rules);
  const flows = comparison.flowsAt(model.outputs);
  if (comparison.differences.length > 0) throw comparison.differences[0];
  return flows.flatMap(({ divergedAt }, i) =>
    divergedAt
      ? `Output "${model.outputs[i].sourceLayer.name}" agrees with Keras at real steps only, ` +
        `because layer "${divergedAt}" fills padded ones differently.`
      : [],
  );
}
