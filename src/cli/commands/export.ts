import type { LayersModel } from '@tensorflow/tfjs';
import { listed, printResult } from '../output.ts';
import { type RunFolderFlags, refuseEarlierFile } from '../run-folder.ts';
import { openRun, type TrainedRunFlags } from '../trained-run.ts';

type ExportFlags = TrainedRunFlags & RunFolderFlags & { onnx?: string; keras?: string; includeEncoder?: boolean };

export async function exportRun(dir: string, flags: ExportFlags): Promise<void> {
  const { onnx, keras, includeEncoder } = flags;
  const file = onnx ?? keras;
  if (file === undefined || (onnx !== undefined && keras !== undefined))
    throw new Error('Give the file to write, with either --onnx <file> or --keras <file>.');
  const isOnnx = onnx !== undefined;
  if (includeEncoder && !isOnnx)
    throw new Error('A Keras file cannot hold the encoder. Leave out --include-encoder, or use --onnx.');
  await refuseEarlierFile(file, flags);
  const { estimator, encoder } = await openRun(dir, flags);
  if (includeEncoder && !estimator.encoder)
    throw new Error(`The model in ${dir} has no encoder. Leave out --include-encoder.`);

  const { inputs, outputs } = isOnnx
    ? await estimator.writeOnnx(file, { includeEncoder })
    : await estimator.exportKeras(file).then(() => namesOf(estimator.getModel()));
  const advice = isOnnx
    ? 'For a file that takes those, give --include-encoder.'
    : '--json lists the features in order.';
  printResult(flags, { file, inputs, outputs, featureNames: encoder?.featureNames, classes: encoder?.classes }, [
    `Wrote ${file}, with the inputs ${listed(inputs)}.`,
    ...(estimator.encoder && !includeEncoder ? [`They take encoded rows, not the table's own values. ${advice}`] : []),
  ]);
}

const namesOf = (model: LayersModel) => ({ inputs: model.inputNames, outputs: model.outputNames });
