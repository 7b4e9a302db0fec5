/** The ONNX form of each kind of step in a pipeline, or why it has none. */
import type { KeyType } from '../../../shards/features/columns/key-values.ts';
import type { StoredStep } from '../../../shards/features/pipeline/stages.ts';
import type { ColumnFormat } from '../../../shards/readers/text/format.ts';
import { type ColumnNodes, onnxLiteral } from '../../backends/onnx/columns.ts';
import { ints, type OnnxValue } from '../../backends/onnx/nodes.ts';
import { ROWS, sizeOf } from '../../plan/plan.ts';
import { type ColumnEmitter, cannotExpress, type OnnxTable } from './table.ts';
import { ids, measurements, numberOfKey, standardised } from './values.ts';

function formatOf(type: KeyType): ColumnFormat {
  if (type === 'Utf8') return { type: 'string' };
  return { type: type === 'Float32' ? 'float32' : type === 'Float64' ? 'float64' : 'int64' };
}

function refused(step: StoredStep, column: string, cause: string): ColumnEmitter {
  return () => {
    throw cannotExpress(`the ${step.format.replace('shardfit.', '')} for column "${column}"`, cause);
  };
}

/** Takes images that already have the size that the step resizes to, and crops them at the centre. */
function image(
  nodes: ColumnNodes,
  read: ColumnEmitter,
  { shape, crop, mean, deviation }: StoredStep<'shardfit.ImagePreprocessor'>['steps'],
): OnnxValue {
  const pixels = nodes.as('float32', read({ dtype: 'uint8', shape }));
  const spare = crop.map((length, axis) => shape[axis] - length);
  // Negative padding crops.
  const margins = ints([0, ...spare.map((each) => -(each >> 1)), 0, 0, ...spare.map((each) => (each >> 1) - each), 0]);
  const cropped = nodes.write('Pad', [pixels, margins], { dtype: 'float32', shape: [ROWS, ...crop, shape[2]] });
  const centred = nodes.map('Sub', nodes.map('Div', cropped, 255), onnxLiteral('float32', mean));
  return nodes.reshape(nodes.map('Div', centred, onnxLiteral('float32', deviation)), [ROWS, -sizeOf(cropped.shape)]);
}

function madeBy(table: OnnxTable, step: StoredStep): (readonly [name: string, ColumnEmitter])[] {
  const { nodes } = table;
  switch (step.format) {
    case 'shardfit.StringIndexer':
    case 'shardfit.OneHotEncoder':
      return step.columns.map(({ column, type, vocabulary }) => {
        const read = table.column(column);
        const indexed = (): OnnxValue => ids(nodes, read, { column, vocabulary, format: formatOf(type) });
        return [
          column,
          step.format === 'shardfit.StringIndexer' ? indexed : () => nodes.oneHot(indexed(), vocabulary.length + 1),
        ];
      });
    case 'shardfit.StandardScaler':
    case 'shardfit.MinMaxScaler':
      return step.columns.map(({ column, origin, unit, newOrigin, newUnit }) => {
        const read = table.column(column);
        const scaled = (): OnnxValue => standardised(nodes, measurements(nodes, read, { column }), origin, unit);
        return [column, () => nodes.map('Add', nodes.map('Mul', scaled(), newUnit), newOrigin)];
      });
    case 'shardfit.Imputer':
      return step.columns.flatMap(({ column, type, key, indicatorCol }): [string, ColumnEmitter][] => {
        const read = table.column(column);
        const given = (): OnnxValue =>
          type === 'Utf8' ? read({ dtype: 'string' }) : measurements(nodes, read, { column });
        const filled: ColumnEmitter = () => {
          const x = given();
          return nodes.replace(x, nodes.isMissing(x), x.dtype === 'string' ? key : numberOfKey(key));
        };
        if (indicatorCol === undefined) return [[column, filled]];
        return [
          [column, filled],
          [indicatorCol, () => nodes.isMissing(given())],
        ];
      });
    case 'shardfit.HashedCross':
      return [[step.outputCol, refused(step, step.outputCol, 'no standard operator hashes text')]];
    case 'shardfit.Tokenizer':
      return [
        [step.outputCol, refused(step, step.column, 'no standard operator normalises Unicode and finds its words')],
      ];
    case 'shardfit.ImagePreprocessor': {
      const { column, inputShape, steps } = step;
      if (inputShape && String(inputShape) !== String(steps.shape))
        return [[column, refused(step, column, 'no standard operator resizes as it does')]];
      const read = table.column(column);
      return [[column, () => image(nodes, read, steps)]];
    }
  }
}

/** An unsupported step throws only if the model reads its output. */
export function applySteps(table: OnnxTable, steps: readonly StoredStep[]): void {
  for (const step of steps) for (const [name, column] of madeBy(table, step)) table.set(name, column);
}
