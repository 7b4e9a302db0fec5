/** The ONNX form of each kind of column in a `TabularEncoder`. It must match `shards/features/tabular/encode.ts`. */

import { distance, FAR_OUT, SOFT_LIMIT } from '../../../shards/features/tabular/bins.ts';
import { CYCLE_MS } from '../../../shards/features/tabular/encode.ts';
import { type FeatureLayout, featureLayoutOf } from '../../../shards/features/tabular/layout.ts';
import type { Bins, TabularState } from '../../../shards/features/tabular/state.ts';
import { type ColumnNodes, onnxLiteral } from '../../backends/onnx/columns.ts';
import { ints, lengths, type OnnxValue } from '../../backends/onnx/nodes.ts';
import { ROWS } from '../../plan/plan.ts';
import { cannotExpress, type OnnxTable } from './table.ts';
import { ids, measurements, standardised } from './values.ts';

function clipped(nodes: ColumnNodes, x: OnnxValue, low: number, high: number): OnnxValue {
  const bounds = [low, high].map((bound): OnnxValue => ({ ...onnxLiteral(x.dtype, [bound]), shape: [] }));
  return nodes.write('Clip', [x, ...bounds], { dtype: x.dtype, shape: x.shape });
}

/** This and `position` mirror `shards/features/tabular/bins.ts`, in doubles, since float32 cannot hold a timestamp. */
function softClip(nodes: ColumnNodes, x: OnnxValue, { median, spread }: Bins): OnnxValue {
  const z = clipped(nodes, standardised(nodes, x, median, spread), -FAR_OUT, FAR_OUT);
  const square = nodes.map('Add', nodes.map('Div', nodes.map('Mul', z, z), SOFT_LIMIT ** 2), 1);
  return nodes.map('Div', z, nodes.write('Sqrt', [square], { dtype: z.dtype, shape: z.shape }));
}

/** A position is the sum, over the bins, of the share of each that lies below the value. */
function position(nodes: ColumnNodes, x: OnnxValue, { median, edges }: Bins): OnnxValue {
  const starts = edges.slice(0, -1);
  const widths = starts.map((start, bin) => distance(start, edges[bin + 1]));
  const filled = nodes.reshape(nodes.replace(x, nodes.isMissing(x), median), [ROWS, 1]);
  const offsets = nodes.map('Sub', filled, onnxLiteral('float64', starts));
  const shares = nodes.map('Div', offsets, onnxLiteral('float64', widths));
  return nodes.write('ReduceSum', [clipped(nodes, shares, 0, 1), ints([1])], { dtype: 'float64', shape: [ROWS, 1] });
}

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
        // Reduce in doubles, since float32 cannot hold a timestamp. Then narrow: older runtimes have no Cos of doubles.
        const angle = nodes.map('Mul', nodes.remainder(x, CYCLE_MS[cycle]), (2 * Math.PI) / CYCLE_MS[cycle]);
        const narrow = nodes.as('float32', angle);
        return [nodes.unary('Sin', narrow), nodes.unary('Cos', narrow)];
      });
      const isMissing = nodes.isMissing(x);
      const value = part.bins ? softClip(nodes, x, part.bins) : standardised(nodes, x, part.mean, part.deviation);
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

/** For each model input, the values to concatenate. */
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
