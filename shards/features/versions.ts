export function formatVersionOf(kind: string): number {
  return kind === 'TabularEncoder' ? 2 : 1;
}

/** `source` is the subject of the error message: a path, or a description of the JSON. */
export function refuseNewerVersion(kind: string, version: number, source: string): void {
  if (version <= formatVersionOf(kind)) return;
  throw new RangeError(
    `${source} has version ${version} of the ${kind} format, and this shardfit reads up to ${formatVersionOf(kind)}. Upgrade shardfit.`,
  );
}
