/**
 * Moves rows to their target partitions. Cutting every partition for every target would make sources × targets pieces,
 * and the overhead of sending a small piece exceeds the cost of its rows. So small partitions are bundled and cut
 * together. If the pieces would still be many and small, rows first go to a span of targets and are cut again there.
 */
import type { Table } from 'apache-arrow';
import type { Driver, TaskContext } from '../../../src/cluster/contract.ts';
import { concatTables } from '../../arrow/concat.ts';
import { encodeSchema } from '../../arrow/ipc.ts';
import { tableBytes, tableOf } from '../../arrow/table.ts';
import { takeRows } from '../../arrow/take.ts';
import { numberData } from '../../arrow/tensor.ts';
import type { BuildJob, PartitionInfo, TaskCall } from '../../core/contract.ts';
import { type Input, Lineage, REPEATABLE } from '../../core/lineage.ts';
import { withPartitions } from '../../core/partition.ts';
import { evenRanges } from '../../core/partitioning.ts';
import { remote } from '../../core/remote.ts';
import { partitionsOn } from '../../core/store.ts';
import type { Temporary } from '../../core/temporaries.ts';
import { indicesOf } from './query.ts';

/** Gives the inputs of each partition after a shuffle. Concatenated, they have their rows in the source's order. */
export type Shuffled = (partition: number) => Input[];

/** Divides the targets from `from` up to `to` into `count` parts. */
export interface Cut {
  readonly from: number;
  readonly to: number;
  readonly count: number;
}

export interface CutResult {
  readonly info: PartitionInfo;
  /** The non-empty parts, in the order in which their pieces are stored. */
  readonly parts: readonly { readonly part: number; readonly rows: number; readonly bytes: number }[];
}

type Sized = Input & { readonly bytes: number };

/** Rows on their way to these targets, in the source's order. */
interface Span {
  readonly from: number;
  readonly to: number;
  readonly inputs: Sized[];
}

/** What one task cuts. */
interface Bundle {
  readonly inputs: readonly Input[];
  readonly cut: Cut;
}

/** Adjacent partitions are bundled up to this size. */
const BUNDLE_BYTES = 4 * 2 ** 20;
/** A task may always make this many pieces, and more if each gets `PIECE_BYTES`. */
const PIECES = 16;
const PIECE_BYTES = 2 ** 17;
/** With at most this many bundles, each is cut directly for every target: another round would not save pieces. */
const FEW_BUNDLES = 2;

const isLast = ({ from, to, count }: Cut): boolean => count === to - from;

function spansOf({ from, to, count }: Cut): Span[] {
  return evenRanges(to - from, count).map(([start, end]) => ({ from: from + start, to: from + end, inputs: [] }));
}

/** Cuts a table on an executor. Unless this is the last round, each piece is followed by one with its rows' targets. */
export function storePieces(
  job: BuildJob,
  table: Table,
  targets: Uint32Array,
  cut: Cut,
  context: TaskContext,
): CutResult {
  const spans = spansOf(cut);
  const partOf = new Uint32Array(cut.to - cut.from);
  for (const [part, { from, to }] of spans.entries()) partOf.fill(part, from - cut.from, to - cut.from);
  const routes = spans.map((): number[] => []);
  for (let row = 0; row < table.numRows; row++) routes[partOf[targets[row] - cut.from]].push(row);

  const filled = [...routes.keys()].filter((part) => routes[part].length > 0);
  // The targets go in a separate table, because the data may already have the maximum number of columns.
  const tables = isLast(cut) ? [table] : [table, tableOf([['target', numberData(targets)]])];
  const pieces = filled.map((part) => {
    const rows = Uint32Array.from(routes[part]);
    return tables.map((each) => takeRows(each, rows));
  });
  partitionsOn(context).putPieces(job.output, pieces.flat());
  return {
    info: { rows: table.numRows, bytes: tableBytes(table), schema: encodeSchema(table.schema) },
    parts: filled.map((part, at) => ({ part, rows: routes[part].length, bytes: tableBytes(pieces[at][0]) })),
  };
}

export const cutAgain = remote('cutAgain', (job: BuildJob, cut: Cut, context) =>
  withPartitions(job.inputs, context, (inputs) => {
    const [table, targets] = [0, 1].map((kind) => concatTables(inputs.filter((_, at) => at % 2 === kind)));
    return storePieces(job, table, indicesOf(targets)[0], cut, context);
  }),
);

function bundlesOf({ from, to, inputs }: Span, bundleBytes: number): Bundle[] {
  const groups: Sized[][] = [];
  let [total, room] = [0, -1];
  for (const input of inputs) {
    if (input.bytes > room) {
      groups.push([]);
      room = bundleBytes;
    }
    groups[groups.length - 1].push(input);
    room -= input.bytes;
    total += input.bytes;
  }
  const targets = to - from;
  const most = groups.length <= FEW_BUNDLES ? targets : Math.max(PIECES, total / groups.length / PIECE_BYTES);
  // Use the same fan-out in each of the remaining rounds.
  const count = targets <= most ? targets : Math.ceil(targets ** (1 / Math.ceil(Math.log(targets) / Math.log(most))));
  const cut = { from, to, count };
  return groups.map((group) => ({ inputs: group, cut }));
}

/** Runs one round, and returns the narrower spans that have rows. */
async function cutBundles(
  driver: Driver,
  bundles: readonly Bundle[],
  extraInputs: readonly Input[],
  call: TaskCall<BuildJob, CutResult>,
  temporary: Temporary,
): Promise<Span[]> {
  const partsOf: CutResult['parts'][] = [];
  const parent = await temporary(
    Lineage.build(driver, {
      partitions: bundles.length,
      inPieces: true,
      inputs: (bundle) => [...extraInputs, ...bundles[bundle].inputs],
      build: async (job, executorId, options) => {
        const { parts, info } = await call(job, executorId, options);
        partsOf[job.partition] ??= parts;
        const [before, now] = [partsOf[job.partition], parts].map((each) =>
          String(each.map(({ part, rows }) => [part, rows])),
        );
        if (before !== now) {
          throw new Error(`Partition ${job.partition} has other keys now that it was computed again. ${REPEATABLE}`);
        }
        return info;
      },
    }),
  );
  const spansByCut = new Map([...new Set(bundles.map(({ cut }) => cut))].map((cut) => [cut, spansOf(cut)]));
  for (const [partition, { cut }] of bundles.entries()) {
    const spans = spansByCut.get(cut) as Span[];
    for (const [at, { part, bytes }] of partsOf[partition].entries()) {
      spans[part].inputs.push({ parent, partition, piece: isLast(cut) ? at : 2 * at, bytes });
    }
  }
  return [...spansByCut.values()].flat().filter(({ inputs }) => inputs.length > 0);
}

export interface Router {
  readonly targets: number;
  /** Inputs that every task of the first round receives before its bundle. */
  readonly extraInputs: readonly Input[];
  /** The first round's task, which finds each row's target and calls `storePieces`. */
  firstCut(cutOf: (bundle: number) => { cut: Cut; firstPartition: number }): TaskCall<BuildJob, CutResult>;
}

export async function exchange(source: Lineage, router: Router, temporary: Temporary): Promise<Shuffled> {
  const { driver, byteSizes } = source;
  const whole = byteSizes.map((bytes, partition) => ({ parent: source, partition, bytes }));
  const first = bundlesOf({ from: 0, to: router.targets, inputs: whole }, BUNDLE_BYTES);
  const call = router.firstCut((at) => ({ cut: first[at].cut, firstPartition: first[at].inputs[0].partition }));
  let spans = await cutBundles(driver, first, router.extraInputs, call, temporary);

  // Later bundles are as large as the first round's. Otherwise large partitions would yield many tasks of small pieces.
  const later = Math.max(BUNDLE_BYTES, source.bytes / first.length);
  const arrived = new Map<number, Input[]>();
  for (;;) {
    for (const { from, to, inputs } of spans) if (to - from === 1) arrived.set(from, inputs);
    const bundles = spans.filter(({ from, to }) => to - from > 1).flatMap((span) => bundlesOf(span, later));
    if (bundles.length === 0)
      return (target) => arrived.get(target) ?? [{ parent: source, partition: 0, rows: [0, 0] }];
    const withTargets = bundles.map(({ cut, inputs }) => ({
      cut,
      inputs: inputs.flatMap((input) => [input, { ...input, piece: (input.piece as number) + 1 }]),
    }));
    spans = await cutBundles(
      driver,
      withTargets,
      [],
      cutAgain.on(driver, (at) => bundles[at].cut),
      temporary,
    );
  }
}
