/** Who holds and updates what, once executors know their neighbours. Every rank can work it out for every other. */
import { stateSlots } from '../optim/updater.ts';
import { aggregationFor } from './aggregation/choose.ts';
import { type Holdings, holdingsOf } from './aggregation/holdings.ts';
import { fetchableTables, type TableLookups } from './aggregation/lookups.ts';
import { type SlicePlan, slicePlanFor } from './aggregation/slices.ts';
import { type Neighbourhoods, Team, withoutNeighbours } from './aggregation/team.ts';
import type { ReplicaStart } from './protocol.ts';

export interface ReplicaLayout {
  readonly team: Team;
  readonly plan: SlicePlan;
  /** The tables whose rows hosts fetch from each other. */
  readonly fetched: readonly TableLookups[];
  holdingsOf(rank: number): Holdings;
}

export function layoutOf({ setup, rank, keepsWholeTables }: ReplicaStart, found: Neighbourhoods): ReplicaLayout {
  const { program, optimizer } = setup;
  const { stepsTogether } = aggregationFor(setup.aggregation);
  const neighbourhoods = stepsTogether ? found : withoutNeighbours(1);
  const team = new Team(stepsTogether ? rank : 0, neighbourhoods);
  const plan = slicePlanFor(setup, team.size, team.sharesMemory);
  const savesState = neighbourhoods.length > 1 && stateSlots(optimizer) > 0 && !keepsWholeTables;
  const fetched = savesState ? fetchableTables(program) : [];
  return { team, plan, fetched, holdingsOf: (of) => holdingsOf(program, plan, new Team(of, neighbourhoods), fetched) };
}
