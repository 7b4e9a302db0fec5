/** Which rank holds and updates which weights, once neighbours are known. Any rank can compute this for any other. */
import { stateSlots } from '../optim/updater.ts';
import { aggregationFor } from './aggregation/choose.ts';
import { type Holdings, holdingsOf } from './aggregation/holdings.ts';
import { fetchableTables, type TableLookups } from './aggregation/lookups.ts';
import { flatSize, type Slicing, sizeOfRole, slicingFor, totalLength } from './aggregation/slices.ts';
import { type Neighbourhoods, Team, withoutNeighbours } from './aggregation/team.ts';
import { vectorLengths } from './pieces.ts';
import type { ReplicaStart } from './protocol.ts';

export interface ReplicaLayout {
  readonly team: Team;
  readonly plan: Slicing;
  /** The tables whose rows hosts fetch from each other. */
  readonly fetched: readonly TableLookups[];
  holdingsOf(rank: number): Holdings;
}

export function replicaLayoutOf({ setup, rank, keepsWholeTables }: ReplicaStart, found: Neighbourhoods): ReplicaLayout {
  const { program, optimizer } = setup;
  const { stepsTogether } = aggregationFor(setup.aggregation);
  const neighbourhoods = stepsTogether ? found : withoutNeighbours(1);
  const team = new Team(stepsTogether ? rank : 0, neighbourhoods);
  const plan = slicingFor(setup, team.size, team.sharesMemory);
  const savesState = neighbourhoods.length > 1 && stateSlots(optimizer) > 0 && !keepsWholeTables;
  const fetched = savesState ? fetchableTables(program) : [];
  return { team, plan, fetched, holdingsOf: (of) => holdingsOf(program, plan, new Team(of, neighbourhoods), fetched) };
}

/** The bytes that a rank will write to. Omits buffers that a step only partly touches, like a table's gradient. */
export function bytesHeld(start: ReplicaStart, { team, plan, holdingsOf }: ReplicaLayout): number {
  const { program, microBatches } = start.setup;
  const { own, mirrored } = holdingsOf(team.rank);
  const floats = [
    team.leads ? flatSize(program.signature) : 0,
    (microBatches > 1 ? 2 : 1) * sizeOfRole(program.signature, 'dense'),
    team.remote.length * totalLength(plan.pieces[team.rank]),
    ...vectorLengths(start, [...own, ...mirrored]),
  ];
  return 4 * floats.reduce((total, each) => total + each);
}
