/** Runs a saved model on plain records, with either the Node or the browser build of ONNX Runtime. */

import type * as Runtime from 'onnxruntime-common';
import { valueOfKey } from '../../shards/features/columns/key-values.ts';
import { classesOf, stepsOfEncoder } from '../../shards/features/pipeline/encoding.ts';
import { predictedClasses } from '../../shards/features/tabular/classes.ts';
import { refuseNewerVersion } from '../../shards/features/versions.ts';
import { valuesPerRow } from '../../shards/feed/sources.ts';
import type { ForwardSignature, ServedModel, ServingHeader } from '../estimator/model-format.ts';
import type { Prediction, Predictor } from './contract.ts';
import { inputSchemaOf } from './raw-columns.ts';
import { recordEncoder } from './record-encoder.ts';
import { RecordError } from './record-source.ts';

/** Bounds the memory that a long array of records needs. */
const BATCH_ROWS = 256;

const SESSION_OPTIONS: Runtime.InferenceSession.SessionOptions = {
  // Threads that spin between calls would take cores from the rest of the service.
  intraOpNumThreads: 1,
  interOpNumThreads: 1,
  // The compiler has optimised the graph, and ONNX Runtime would spend seconds on an unrolled recurrent layer.
  graphOptimizationLevel: 'disabled',
  // In ONNX Runtime 1.17, memory patterns let an unused output overwrite a live value.
  enableMemPattern: false,
  logSeverityLevel: 3,
};

/** `place` is the folder or URL, for error messages. */
export function requireForward({ forward }: ServingHeader, place: string): ForwardSignature {
  if (forward && 'inputs' in forward) return forward;
  throw new Error(
    forward
      ? `The model in ${place} cannot be served, since it could not be compiled. ${forward.refusal} Estimator.load still opens it.`
      : `The model in ${place} was saved without its compiled form. Open it with Estimator.load, and save it again.`,
  );
}

export async function openPredictor(
  runtime: typeof Runtime,
  { header, onnx }: ServedModel,
  place: string,
): Promise<Predictor> {
  const { inputs, outputs } = requireForward(header, place);
  const { encoder: stored, columns, fromLogits = false } = header;
  const encoding = { ...stepsOfEncoder(stored), featureCols: columns.featureCols, labelCols: columns.labelCols };
  for (const part of [stored, ...encoding.steps, encoding.tabular as typeof stored]) {
    if (part) refuseNewerVersion(part.format.replace('shardfit.', ''), part.version, `The encoder in ${place}`);
  }
  const encoder = recordEncoder(encoding, inputs, columns.reading);
  const [inputWidths, outputWidths] = [inputs.map(valuesPerRow), outputs.map(valuesPerRow)];
  const label = classesOf(encoding, outputWidths, header.threshold);
  const classes = label?.classes.map((key) => (key === null ? null : valueOfKey(key, label.type))) ?? [];
  const session = await runtime.InferenceSession.create(onnx as Uint8Array, SESSION_OPTIONS);

  // Runs are queued, because in a browser a session rejects a second run while one is under way.
  let queue: Promise<unknown> = Promise.resolve();
  let closing: Promise<void> | undefined;
  function enqueue<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = queue.then(work);
    queue = result.catch(() => {});
    return result;
  }

  function feedsFor(records: readonly unknown[], first?: number): Runtime.InferenceSession.FeedsType {
    const rows = records.length;
    const tensors = inputs.map(
      ({ dtype }, input) => new (dtype === 'int32' ? Int32Array : Float32Array)(rows * inputWidths[input]),
    );
    for (let row = 0; row < rows; row++) {
      const places = tensors.map((tensor, input) =>
        tensor.subarray(row * inputWidths[input], (row + 1) * inputWidths[input]),
      );
      try {
        encoder.encode(records[row], places);
      } catch (error) {
        const isInArray = error instanceof RecordError && first !== undefined;
        throw isInArray ? new RecordError(`At index ${first + row}: ${error.message}`) : error;
      }
    }
    return Object.fromEntries(
      inputs.map(({ dtype, shape }, input) => [
        session.inputNames[input],
        new runtime.Tensor(dtype, tensors[input], [rows, ...shape]),
      ]),
    );
  }

  async function answersTo(feeds: Runtime.InferenceSession.FeedsType, rows: number): Promise<Prediction[]> {
    const results = await session.run(feeds);
    const values = session.outputNames.map((name) => results[name].data as Float32Array);
    const indices = label && predictedClasses(label, values[0], outputWidths[0], fromLogits);
    const answers: Prediction[] = [];
    for (let row = 0; row < rows; row++) {
      const parts = outputWidths.map((width, output) =>
        width === 1
          ? Number(values[output][row])
          : Array.from(values[output].subarray(row * width, (row + 1) * width), Number),
      );
      const prediction =
        parts.length === 1 ? parts[0] : Object.fromEntries(outputs.map(({ name }, output) => [name, parts[output]]));
      answers.push(indices ? { prediction, predictedLabel: classes[indices[row]] } : { prediction });
    }
    return answers;
  }

  async function predict(given: unknown): Promise<Prediction | Prediction[]> {
    if (closing) throw new Error('This predictor is closed. Load another with loadPredictor.');
    if (!Array.isArray(given)) {
      const feeds = feedsFor([given]);
      return (await enqueue(() => answersTo(feeds, 1)))[0];
    }
    return enqueue(async () => {
      const answers: Prediction[] = [];
      for (let first = 0; first < given.length; first += BATCH_ROWS) {
        const batch = given.slice(first, first + BATCH_ROWS);
        answers.push(...(await answersTo(feedsFor(batch, first), batch.length)));
      }
      return answers;
    });
  }

  return {
    predict: predict as Predictor['predict'],
    classes: Object.freeze(classes),
    inputSchema: inputSchemaOf(encoder.columns),
    close() {
      closing ??= enqueue(() => session.release());
      return closing;
    },
  };
}
