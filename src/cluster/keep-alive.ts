/**
 * A cluster's sockets, timers and child processes are all unreferenced, so that an idle cluster lets the process exit.
 * This timer keeps the process alive while a caller waits for the cluster.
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
