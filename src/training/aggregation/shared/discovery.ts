/** Executors find out which of them can share memory by trying it. All reach the same answer. */
import type { Signature } from '../../../plan/signature.ts';
import type { Group } from '../../collectives.ts';
import type { Neighbourhoods } from '../team.ts';
import type { SharedFileAddress } from './file.ts';
import type { SharedMemory } from './memory.ts';

export interface Discovery {
  readonly neighbourhoods: Neighbourhoods;
  /** Absent on an executor without neighbours. */
  readonly shared?: SharedMemory;
}

interface Candidate {
  readonly signature: Signature;
  /** Only a first filter: executors with different host names do not try each other's files. */
  readonly host: string;
  /** Whether this executor's kernels can work on mapped memory. */
  readonly usesAnyMemory: boolean;
}

interface Offer {
  readonly host: string;
  readonly address?: SharedFileAddress;
}

/** Every rank must call this. Each offers a file, and uses the file of the lowest rank that it can open. */
export async function findNeighbours(group: Group, { signature, host, usesAnyMemory }: Candidate): Promise<Discovery> {
  const own = usesAnyMemory ? await createOwnFile(signature, group.size) : undefined;
  let chosen = { rank: group.rank, file: own?.file };
  let shared: SharedMemory | undefined;
  try {
    const offers = await group.gather<Offer>({ host, address: own?.file.address });
    for (let rank = 0; rank < chosen.rank; rank++) {
      const { address, host: theirHost } = offers[rank];
      const file = address && theirHost === host ? own?.SharedFile.open(address) : undefined;
      if (file) chosen = { rank, file };
    }
    const choices = await group.gather(chosen.rank);
    const choosing = (owner: number): number[] => [...choices.keys()].filter((rank) => choices[rank] === owner);
    const parties = choosing(chosen.rank).length;
    if (own && chosen.file && parties > 1) shared = new own.SharedMemory(chosen.file, signature, parties);
    return { neighbourhoods: [...new Set(choices)].map(choosing), shared };
  } finally {
    if (chosen.file !== own?.file) own?.file.close();
    if (!shared) chosen.file?.close();
  }
}

/** Undefined where the system refuses, as a sandbox may. Sockets then give the same result. */
async function createOwnFile(signature: Signature, ranks: number) {
  try {
    const [{ SharedFile }, { SharedMemory }] = await Promise.all([import('./file.ts'), import('./memory.ts')]);
    return { file: SharedFile.create(SharedMemory.regionsFor(signature, ranks)), SharedFile, SharedMemory };
  } catch {
    return undefined;
  }
}
