/** The scenario of faults for one fit, as plain data that depends on its seed alone. */
import fc from 'fast-check';
import { CAN_MOUNT } from './disks.ts';
import { BLOCK, EPOCHS, STEPS_PER_EPOCH } from './workload.mjs';

/** How often each kind is drawn. Those that cost most time are rarer, and those that suit few fits commoner. */
const SHARES = {
  kill: 6,
  freeze: 3,
  pause: 4,
  leave: 5,
  join: 14,
  'driver link cut': 3,
  'driver link silent': 3,
  'peer link cut': 6,
  'driver kill': 2,
  'checkpoint disk full': 4,
  'spill disk full': 5,
};
export type Kind = keyof typeof SHARES;
export const KINDS = (Object.keys(SHARES) as Kind[]).filter((kind) => CAN_MOUNT || !kind.includes('disk'));

export const TRANSPORTS = ['shared memory', 'one hop', 'slices', 'mixed hosts'] as const;
export type Transport = (typeof TRANSPORTS)[number];

/** Where the program waits for the test: before it reads, at each epoch's start, as the fit ends, and after it. */
export type Gate = 'read' | number | 'end' | 'predict';

export interface Fault {
  readonly kind: Kind;
  /** Picks the victim, and whatever else the kind leaves open. */
  readonly choice: number;
  readonly delayMs: number;
  /** For a fault that follows another: whether its delay starts only once the lost executors are replaced. */
  readonly awaitsReplacement?: boolean;
}

/** A fault some blocks of steps after a gate, and those that follow it at once, to land in its recovery. */
export interface Episode {
  readonly gate: Gate;
  readonly blocks: number;
  readonly faults: readonly Fault[];
}

export interface Scenario {
  readonly name: string;
  readonly model: 'tables' | 'lazy' | 'wide' | 'large table' | 'encoded';
  readonly transport: Transport;
  readonly launcher: 'local' | 'listen';
  readonly executors: number;
  /** The fewest that may go on training. Without it, work waits for each replacement. */
  readonly shrinksTo?: number;
  /** The most that may join. */
  readonly growsTo?: number;
  readonly spares?: number;
  /** Whether the executors have too little memory for their partitions. */
  readonly spills?: boolean;
  readonly episodes: readonly Episode[];
}

export function randomScenario(seed: number): Scenario {
  const draws = fc.sample(fc.noBias(fc.nat()), { seed, numRuns: 1000 });
  const below = (limit: number) => (draws.pop() as number) % limit;
  const oneOf = <Item>(items: readonly Item[]) => items[below(items.length)];

  const transport = TRANSPORTS[seed % TRANSPORTS.length];
  const launcher = transport === 'shared memory' && below(3) === 0 ? 'local' : 'listen';
  const isElastic = launcher === 'listen' && below(3) === 0;
  const small = ['tables', 'tables', 'lazy', 'encoded'] as const;
  // Sockets take one hop up to three executors, unless the model is wide.
  const isWide = transport === 'slices' ? isElastic || below(2) === 0 : transport !== 'one hop' && below(6) === 0;
  const sizes = {
    'shared memory': [2, 3, 4],
    'one hop': [2, 3],
    slices: isWide ? [2, 3, 4] : [4],
    'mixed hosts': [3, 4],
  }[transport];
  const spills = below(2) === 0;

  const suits = (kind: Kind) =>
    kind === 'join' ? isElastic : kind === 'spill disk full' ? spills : launcher === 'listen' || !kind.includes('link');
  const kinds = KINDS.filter(suits).flatMap((kind) => Array<Kind>(SHARES[kind]).fill(kind));
  const episodeAt = (gate: Gate): Episode => {
    const isInFit = typeof gate === 'number';
    const choices = isInFit ? kinds : kinds.filter((kind) => !/disk|driver kill/.test(kind));
    const faults: Fault[] = [{ kind: oneOf(choices), choice: below(1e6), delayMs: below(isInFit ? 12 : 300) }];
    // Executors spill when they rebuild what another has lost.
    if (faults[0].kind === 'spill disk full') faults.push({ kind: 'kill', choice: below(1e6), delayMs: 0 });
    while (faults.length < 4 && below(3) === 0) {
      const awaitsReplacement = below(3) > 0;
      const delayMs = below(awaitsReplacement ? 600 : 40);
      faults.push({ kind: oneOf(choices), choice: below(1e6), delayMs, awaitsReplacement });
    }
    return { gate, blocks: isInFit ? below(STEPS_PER_EPOCH / BLOCK + 1) : 0, faults };
  };
  const around = (['read', 'predict'] as const).filter(() => below(3) === 0);

  return {
    name: `fit ${seed}`,
    model: isWide ? 'wide' : transport !== 'shared memory' && below(8) === 0 ? 'large table' : oneOf(small),
    transport,
    launcher,
    executors: oneOf(sizes),
    shrinksTo: isElastic ? 1 : undefined,
    growsTo: isElastic ? sizes.at(-1) : undefined,
    spares: launcher === 'listen' && !isElastic ? below(2) : 0,
    spills,
    episodes: [...around, ...Array(EPOCHS).keys()].map(episodeAt),
  };
}

/** Episodes of these kinds, one for each epoch. The kinds of one episode strike together. */
function scripted(...episodes: Kind[][]): Episode[] {
  return episodes.map((kinds, gate) => ({
    gate,
    blocks: 1,
    faults: kinds.filter((kind) => KINDS.includes(kind)).map((kind, at) => ({ kind, choice: gate + at, delayMs: 0 })),
  }));
}

/** Every kind of fault in little time, for CI. */
export const SHORT_SCENARIOS: Scenario[] = [
  {
    name: 'a local cluster',
    model: 'tables',
    transport: 'shared memory',
    launcher: 'local',
    executors: 2,
    spills: true,
    episodes: scripted(['checkpoint disk full'], [], ['spill disk full', 'kill'], ['driver kill']),
  },
  {
    name: 'separate hosts',
    model: 'tables',
    transport: 'one hop',
    launcher: 'listen',
    executors: 2,
    growsTo: 3,
    // Losing both executors before the first snapshot leaves no way but a replay.
    episodes: scripted(
      ['freeze', 'driver link silent'],
      ['peer link cut'],
      ['pause'],
      ['leave', 'driver link cut'],
      ['join'],
    ),
  },
];
