/**
 * Large embedding tables across hosts. Each rank updates only its own rows, so their optimizer state is held once. A
 * host's copy of the other rows goes stale, and before each pass a rank fetches those that its batch looks up.
 */
import type { ForwardRunner, Program, Workspace } from '../../backends/contract.ts';
import type { CompiledProgram } from '../../backends/programs.ts';
import { isOneOf, nodesFor, type Plan, type Value } from '../../plan/plan.ts';
import type { TensorData } from '../../plan/signature.ts';
import type { Group } from '../collectives.ts';
import { concatenateAs } from './parts.ts';
import { evenCut, type Table, tablesOf } from './slices.ts';
import type { Team } from './team.ts';

/** 32 MiB. Every host repeats the update of a smaller table, which saves two hops in each step. */
const MIN_VALUES_TO_SLICE = 2 ** 23;

export interface TableLookups extends Table {
  /** The values of the plan that hold the ids. */
  readonly ids: readonly Value[];
}

/** The large tables whose rows can be prefetched: a step reads them only by ids computed from its inputs alone. */
export function fetchableTables(program: Program): TableLookups[] {
  return tablesOf(program.signature).flatMap((table) => {
    const { plan, constraints } = program as CompiledProgram;
    const isConstrained = constraints?.results.some(({ index }) => index === table.weight);
    const ids = table.size >= MIN_VALUES_TO_SLICE && !isConstrained ? idsInto(plan, table.weight) : undefined;
    return ids && portsBehind(plan, ids).every(({ kind }) => kind === 'input') ? [{ ...table, ids }] : [];
  });
}

/** Undefined if the plan reads the weight in any other way than by rows. */
function idsInto({ inputs, nodes, results }: Plan, weight: number): Value[] | undefined {
  const table = inputs.find(({ kind, index }) => kind === 'weight' && index === weight)?.value;
  if (!table || results.some(({ value }) => value === table)) return undefined;
  const readers = nodes.filter((node) => node.inputs.includes(table));
  const areLookups = readers.every(
    (node) => isOneOf(node, ['Gather']) && node.attributes.axis === 0 && node.inputs[1] !== table,
  );
  return areLookups ? [...new Set(readers.map(({ inputs: [, ids] }) => ids))] : undefined;
}

function portsBehind({ inputs, nodes }: Plan, values: readonly Value[]): Plan['inputs'] {
  const read = new Set([...values, ...nodesFor(nodes, values).flatMap((node) => node.inputs)]);
  return inputs.filter(({ value }) => read.has(value));
}

/** The part of a step that works out the ids, with one output for each of them. */
function programOfIds(program: CompiledProgram, tables: readonly TableLookups[]): CompiledProgram {
  const ids = tables.flatMap((table) => table.ids);
  const plan: Plan = {
    inputs: portsBehind(program.plan, ids),
    nodes: nodesFor(program.plan.nodes, ids),
    results: ids.map((value, index) => ({ kind: 'output', index, value })),
  };
  return { ...program, plan, draws: [], constraints: undefined };
}

export class RowFetcher {
  readonly #tables: readonly TableLookups[];
  readonly #team: Team;
  readonly #weights: Float32Array;
  readonly #runner: ForwardRunner;

  static async open(
    program: Program,
    tables: readonly TableLookups[],
    { team, workspace, weights, maxRows }: { team: Team; workspace: Workspace; weights: Float32Array; maxRows: number },
  ): Promise<RowFetcher> {
    const runner = await workspace.openForward(programOfIds(program as CompiledProgram, tables), { maxRows, weights });
    return new RowFetcher(tables, team, weights, runner);
  }

  private constructor(tables: readonly TableLookups[], team: Team, weights: Float32Array, runner: ForwardRunner) {
    this.#tables = tables;
    this.#team = team;
    this.#weights = weights;
    this.#runner = runner;
  }

  /**
   * Refreshes the table rows that the first `rows` input rows look up. All ranks must call this together, even with no
   * rows. Neighbours may write the same table row at once, which is harmless, since they write the same values.
   */
  async fetch(group: Group, inputs: readonly TensorData[], rows: number): Promise<void> {
    const wanted = await this.#idsOf(inputs, rows);
    const { remote, size } = this.#team;
    const swap = async (peer: number): Promise<void> => {
      const asked = this.#tables.map(({ height }, table) => within(wanted[table], evenCut(height, size, peer)));
      const counts = Int32Array.from(asked, ({ length }) => length);
      const [request] = await Promise.all([group.receive(peer), group.send(peer, [counts, ...asked])]);
      const answer = this.#allocateRows(asked);
      await Promise.all([group.receiveInto(peer, answer), group.send(peer, this.#rowsOf(this.#idsIn(request)))]);
      for (const [table, ids] of asked.entries()) this.#store(this.#tables[table], ids, answer[table]);
    };
    await Promise.all(remote.map(swap));
  }

  dispose(): Promise<void> {
    return this.#runner.dispose();
  }

  /** For each table, its distinct ids in rising order. */
  async #idsOf(inputs: readonly TensorData[], rows: number): Promise<Int32Array[]> {
    if (rows === 0) return this.#tables.map(() => new Int32Array(0));
    for (const [index, input] of inputs.entries()) this.#runner.inputs[index].set(input);
    const outputs = [...(await this.#runner.run(rows)).outputs];
    return this.#tables.map(({ ids }) => {
      const all = concatenateAs(Int32Array, outputs.splice(0, ids.length));
      return all.sort().filter((id, index) => index === 0 || id !== all[index - 1]);
    });
  }

  /** A request has the number of ids for each table, and then the ids. */
  #idsIn(request: Uint8Array): Int32Array[] {
    const words = new Int32Array(new Uint8Array(request).buffer);
    let end = this.#tables.length;
    return this.#tables.map((_, table) => {
      end += words[table];
      return words.subarray(end - words[table], end);
    });
  }

  #allocateRows(ids: readonly Int32Array[]): Float32Array[] {
    return this.#tables.map(({ width }, table) => new Float32Array(ids[table].length * width));
  }

  #rowsOf(ids: readonly Int32Array[]): Float32Array[] {
    const weights = this.#weights;
    return this.#allocateRows(ids).map((rows, table) => {
      const { offset, width } = this.#tables[table];
      for (let row = 0; row < ids[table].length; row++) {
        const start = offset + ids[table][row] * width;
        rows.set(weights.subarray(start, start + width), row * width);
      }
      return rows;
    });
  }

  #store({ offset, width }: Table, ids: Int32Array, rows: Float32Array): void {
    for (let row = 0; row < ids.length; row++) {
      this.#weights.set(rows.subarray(row * width, (row + 1) * width), offset + ids[row] * width);
    }
  }
}

/** An id outside the table belongs to no rank, and is not fetched. The step itself then rejects it. */
function within(ids: Int32Array, [first, end]: readonly [number, number]): Int32Array {
  return ids.filter((id) => id >= first && id < end);
}
