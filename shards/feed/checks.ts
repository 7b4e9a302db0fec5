import { INFINITE } from '../features/columns/measurements.ts';
import { missingValues, type ValueFaults } from '../features/faults.ts';
import { missingLabels } from '../features/tabular/encode.ts';
import type { TensorRequirement } from './contract.ts';
import type { Role } from './sources.ts';

const FILL_FEATURES =
  'Fill them with fillNulls() or an Imputer, drop those rows with dropNulls(), or give the estimator a TabularEncoder.';

const FLOAT32_WHOLE = 2 ** 24;

/** Reports to `faults` the values of one column that the model cannot accept. */
export function checkValues(
  values: ArrayLike<number>,
  role: Role,
  column: string,
  demand: TensorRequirement,
  faults: ValueFaults,
): void {
  const subject = `${role} column "${column}"`;
  const { ids, roundedIds, range, dtype } = demand;
  if (!(values instanceof Uint8Array) && !allFinite(values)) {
    const missing = role === 'Label' ? missingLabels(column) : missingValues(subject, FILL_FEATURES);
    faults.addWhere(values, Number.isNaN, missing);
    faults.addWhere(values, (value) => Math.abs(value) === Infinity, { subject, ...INFINITE });
    faults.addWhere(values, (value) => Number.isFinite(value) && !Number.isFinite(Math.fround(value)), {
      subject,
      found: '{value} too large for float32',
      fix: 'Scale the column.',
    });
  }
  const refuse = (accepts: (value: number) => boolean, found: string, fix: string): void =>
    faults.addWhere(values, (value) => Number.isFinite(value) && !accepts(value), { subject, found, fix });
  if (ids) {
    const isId = (value: number): boolean => Number.isInteger(value) && value >= 0 && value < ids.count;
    const allowed = `the whole numbers from 0 to ${ids.count - 1}`;
    if (role === 'Label') {
      const fix = 'Number the classes from 0, give the model more outputs, or give the estimator a TabularEncoder.';
      refuse(isId, `{value} outside the classes of ${ids.owner} (${allowed})`, fix);
    } else {
      const fix = 'Make its inputDim larger than the largest id, or renumber the column with a StringIndexer.';
      refuse(isId, `{value} outside the ids of ${ids.owner} (${allowed})`, fix);
    }
  } else if (dtype === 'int32') {
    refuse(
      (value) => value === (value | 0),
      `{value} that the int32 tensor "${demand.name}" cannot hold`,
      'Round the column, or make the tensor float32.',
    );
  }
  if (roundedIds) {
    const { count, owner, through } = roundedIds;
    refuse(
      (value) => !(Number.isInteger(value) && value < count && Math.fround(value) !== value),
      `{id} above 2^24 that "${through}" would round, as float32, to another row of ${owner}`,
      "Feed that layer directly from tf.input({ shape, dtype: 'int32' }), or from an inputLayer with that dtype in a sequential model.",
    );
  }
  if (ids && ids.count > FLOAT32_WHOLE + 1 && values instanceof Float32Array) {
    refuse(
      (value) => value < FLOAT32_WHOLE,
      `float32 {id} from 2^24 up, where that type cannot tell a row of ${ids.owner} from its neighbour`,
      'Store the ids as integers from the start.',
    );
  }
  if (range) {
    const [low, high] = range;
    const fix = 'Convert the column to that range, choose another loss, or give the estimator a TabularEncoder.';
    refuse(
      (value) => value >= low && value <= high,
      `{value} outside the range that the loss takes (${low} to ${high})`,
      fix,
    );
  }
}

function allFinite(values: ArrayLike<number>): boolean {
  for (let i = 0; i < values.length; i++) if (!Number.isFinite(Math.fround(values[i]))) return false;
  return true;
}
