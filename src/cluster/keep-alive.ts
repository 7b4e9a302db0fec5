/**
 * A cluster's sockets, timers and children are all unreferenced, so that an idle one lets the process exit. This holds
 * the process open while someone waits for the cluster.
 */
const anchor = setInterval(() => {}, 2 ** 30).unref();
let holders = 0;

export async function keepingAlive<Result>(work: Promise<Result>): Promise<Result> {
  if (holders++ === 0) anchor.ref();
  try {
    return await work;
  } finally {
    if (--holders === 0) anchor.unref();
  }
}
