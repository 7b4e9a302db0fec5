/** The ONNX form of each kind of column in a `TabularEncoder`. `shards/features/tabular/encode.ts` is its oracle. */
import { CYCLE_MS } from '../../../shards/features/tabular/encode.ts';
import { type FeatureLayout, featureLayoutOf } from '../../../shards/features/tabular/layout.ts';
import type { TabularState } from '../../../shards/features/tabular/state.ts';
import { onnxLiteral } from '../../backends/onnx/columns.ts';
import { lengths, type OnnxValue } from '../../backends/onnx/nodes.ts';
import { ROWS } from '../../plan/plan.ts';
import { emitSoftClip, position } from './bins.ts';
import { cannotExpress, type OnnxTable } from './table.ts';
import { ids, measurements, standardised } from './values.ts';

type Part = FeatureLayout['numeric' | 'oneHot' | 'embedded' | 'texts'][number];

/** The part's slots, in order. */
function encode(table: OnnxTable, part: Part): OnnxValue[] {
  const { nodes } = table;
  const read = table.column(part.column);
  switch (part.kind) {
    case 'number':
    case 'date': {
      const x = measurements(nodes, read, part);
      const waves = (part.kind === 'date' ? part.cycles : []).flatMap((cycle) => {
        // Float32 cannot hold a time, and older runtimes have no cosine of doubles.
        const angle = nodes.map('Mul', nodes.remainder(x, CYCLE_MS[cycle]), (2 * Math.PI) / CYCLE_MS[cycle]);
        const narrow = nodes.as('float32', angle);
        return [nodes.unary('Sin', narrow), nodes.unary('Cos', narrow)];
      });
      const isMissing = nodes.isMissing(x);
      const value = part.bins ? emitSoftClip(nodes, x, part.bins) : standardised(nodes, x, part.mean, part.deviation);
      return [
        ...[value, ...waves].map((slot) => nodes.replace(slot, isMissing, 0)),
        ...(part.indicator ? [isMissing] : []),
      ];
    }
    case 'list':
      return [read({ dtype: 'float32', shape: [part.width] })];
    case 'blank': {
      const shape = [ROWS, part.width];
      return [nodes.write('Expand', [onnxLiteral('float32', [0]), lengths(shape)], { dtype: 'float32', shape })];
    }
    case 'oneHot':
      return [nodes.oneHot(ids(nodes, read, part), part.vocabulary.length + 1)];
    case 'embedding':
      return [ids(nodes, read, part)];
    case 'text':
      throw cannotExpress(`text column "${part.column}"`, 'no standard operator finds and hashes its words');
  }
}

/** For each model input, the values that lie side by side in it. */
export function tabularInputs(table: OnnxTable, state: TabularState): OnnxValue[][] {
  const { numeric, oneHot, binned, embedded, texts } = featureLayoutOf(state);
  const vector = [...numeric, ...oneHot].flatMap((part) => encode(table, part));
  const positions = binned.flatMap((part) =>
    part.kind === 'blank'
      ? encode(table, { ...part, width: 1 })
      : position(table.nodes, measurements(table.nodes, table.column(part.column), part), part.bins),
  );
  const ofColumns = [...embedded, ...texts].map((part) => encode(table, part));
  return [vector, positions, ...ofColumns].filter(({ length }) => length > 0);
}
