import * as launchers from '../../cluster/launchers/all.ts';
import type { Launcher } from '../../cluster/launchers/launcher.ts';
import { listenSchema } from '../../cluster/launchers/listen.ts';
import { Cluster } from '../../index.ts';
import { checkOptions } from '../../options/check.ts';
import { concurrently, stat } from '../../storage/index.ts';
import { EXIT, messageOf, Stopped } from '../failure.ts';
import type { PartSpec } from './format.ts';
import { type Catalogue, type CatalogueEntry, makePart } from './part.ts';

/** Below this, batches are so small that sharing one between processes or threads costs more than it saves. */
const BYTES_FOR_SEVERAL_EXECUTORS = 16 * 2 ** 20;

type Start = () => Promise<Cluster>;

function entryOf(launcher: Launcher<object>, schema = launcher.schema, fixed = {}): CatalogueEntry<Start> {
  return {
    schema,
    make(options: object) {
      checkOptions(launcher.name, schema, options);
      return () => Cluster.launch(launcher, { ...options, ...fixed });
    },
  };
}

export const CLUSTERS: Catalogue<Start> = {
  noun: 'cluster',
  entries: {
    ...Object.fromEntries(Object.values(launchers).map((launcher) => [launcher.name, entryOf(launcher)])),
    // A job is saved with its run, so the token stays in SHARDFIT_TOKEN.
    listen: entryOf(launchers.listen, listenSchema.omit({ token: true, onListening: true }), {
      onListening: (url: string) => console.error(`Waiting for: shardfit executor --driver ${url}`),
    }),
  },
};

/** One executor for small files, and otherwise one for each core. */
export async function localClusterFor(paths: string | readonly string[]): Promise<PartSpec> {
  const sizes = await concurrently([paths].flat(), async (path) => {
    const found = await stat(path);
    return found?.kind === 'file' ? found.size : Infinity;
  });
  return sizes.reduce((sum, size) => sum + size, 0) < BYTES_FOR_SEVERAL_EXECUTORS
    ? { local: { executors: 1, threads: 1 } }
    : 'local';
}

export async function withCluster<Result>(
  part: PartSpec,
  work: (cluster: Cluster) => Promise<Result>,
): Promise<Result> {
  const cluster = await makePart(CLUSTERS, part, ['cluster'])().catch((cause) => {
    throw new Stopped(messageOf(cause), EXIT.failed, { cause });
  });
  try {
    return await work(cluster);
  } finally {
    await cluster.stop();
  }
}
