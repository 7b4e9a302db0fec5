import type { ColumnSource } from '../features/columns/source.ts';
import type { ValueFaults } from '../features/faults.ts';
import { encodeBins, encodeFeatures, encodeIds, type SparseRows } from '../features/tabular/encode.ts';
import { encodeText } from '../features/tabular/text.ts';
import type { EncodedSource } from './sources.ts';

/** The rows of one encoded input, for a partition in training and for a record in a predictor alike. */
export function encodedRows(columns: ColumnSource, source: EncodedSource, faults: ValueFaults): SparseRows {
  switch (source.from) {
    case 'encodedFeatures':
      return encodeFeatures(columns, source.layout, faults);
    case 'encodedBins':
      return encodeBins(columns, source.layout);
    case 'encodedText':
      return { dense: [{ width: source.feature.length, values: encodeText(columns, source.feature) }], hot: [] };
    case 'encodedIds':
      return { dense: [{ width: 1, values: encodeIds(columns, source.feature, faults) }], hot: [] };
  }
}
