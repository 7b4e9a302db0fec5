import { listed, printResult } from '../output.ts';
import { type RunFolderFlags, refuseEarlierFile } from '../run-folder.ts';
import { openRun, type TrainedRunFlags } from '../trained-run.ts';

type ExportFlags = TrainedRunFlags & RunFolderFlags & { onnx?: string; keras?: string; includeEncoder?: boolean };

export async function exportRun(dir: string, flags: ExportFlags): Promise<void> {
  const { onnx, keras } = flags;
  if (onnx !== undefined && keras === undefined) return exportOnnx(dir, { ...flags, onnx });
  if (keras !== undefined && onnx === undefined) return exportKeras(dir, keras, flags);
  throw new Error('Give the file to write, with either --onnx <file> or --keras <file>.');
}

async function exportKeras(dir: string, file: string, flags: ExportFlags): Promise<void> {
  if (flags.includeEncoder)
    throw new Error('A Keras file cannot hold the encoder. Leave out --include-encoder, or use --onnx.');
  await refuseEarlierFile(file, flags);
  const { estimator, encoder } = await openRun(dir, flags);
  await estimator.exportKeras(file);
  const { inputNames: inputs, outputNames: outputs } = estimator.getModel();
  printResult(flags, { file, inputs, outputs, featureNames: encoder?.featureNames, classes: encoder?.classes }, [
    `Wrote ${file}, with the inputs ${listed(inputs)}.`,
    ...(estimator.encoder
      ? ["They take encoded rows, not the table's own values. --json lists the features in order."]
      : []),
  ]);
}

async function exportOnnx(dir: string, flags: ExportFlags & { onnx: string }): Promise<void> {
  await refuseEarlierFile(flags.onnx, flags);
  const { estimator, encoder } = await openRun(dir, flags);
  const { includeEncoder } = flags;
  if (includeEncoder && !estimator.encoder)
    throw new Error(`The model in ${dir} has no encoder. Leave out --include-encoder.`);
  const { inputs, outputs } = await estimator.writeOnnx(flags.onnx, { includeEncoder });
  printResult(
    flags,
    { file: flags.onnx, inputs, outputs, featureNames: encoder?.featureNames, classes: encoder?.classes },
    [
      `Wrote ${flags.onnx}, with the inputs ${listed(inputs)}.`,
      ...(estimator.encoder && !includeEncoder
        ? ["They take encoded rows, not the table's own values. For a file that takes those, give --include-encoder."]
        : []),
    ],
  );
}
