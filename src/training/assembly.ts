import type { RowTargets } from '../../shards/feed/contract.ts';
import type { RecordLayout, TensorLayout } from '../../shards/feed/layout.ts';
import type { RecordCopier, RecordField, Workspace } from '../backends/contract.ts';
import type { TensorData } from '../plan/signature.ts';

/** The arrays that a batch is read into. With a copier, cursors only record addresses, and `copier.copy` copies. */
export type BatchTargets = Omit<RowTargets, 'copier'> & { readonly copier?: RecordCopier };

/** Adds the back end's copier, if it has one. Images and uint8 tensors need more than a copy, so they get none. */
export function withCopier(
  workspace: Workspace,
  layout: RecordLayout,
  targets: BatchTargets,
  maxRows: number,
): BatchTargets {
  const { words, weightAt, groupsAt } = layout;
  const tensors = [...layout.inputs, ...layout.labels];
  if (tensors.some(({ image, storage }) => image || storage === 'uint8')) return targets;
  const plain = (at: number, width: number, target: TensorData): RecordField => {
    return { at, width, stored: width, hot: 0, storage: target instanceof Int32Array ? 'int32' : 'float32', target };
  };
  const fieldsOf = (list: readonly TensorLayout[], arrays: readonly TensorData[]): RecordField[] =>
    list.map((tensor, index) => ({ ...tensor, target: arrays[index] }) as RecordField);
  const fields = [
    ...fieldsOf(layout.inputs, targets.inputs),
    ...fieldsOf(layout.labels, targets.labels),
    ...(targets.weights && weightAt !== undefined ? [plain(weightAt, 1, targets.weights)] : []),
    ...(targets.groups ?? []).map(({ buffer, byteOffset, length }, index) =>
      plain(groupsAt[index], 2, new Int32Array(buffer, byteOffset, 2 * length)),
    ),
  ];
  return { ...targets, copier: workspace.openCopier?.(words, fields, maxRows) };
}
