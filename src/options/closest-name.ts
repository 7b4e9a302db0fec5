import { closest, distance } from 'fastest-levenshtein';

/** The candidate that a mistyped name most likely meant, if any is close. */
export function closestName(name: string, candidates: readonly string[]): string | undefined {
  if (candidates.length === 0) return undefined;
  const fold = (text: string): string => text.toLowerCase().replace(/[\s_-]/g, '');
  const folded = candidates.map(fold);
  const wanted = fold(name);
  const best = closest(wanted, folded);
  const isClose = distance(wanted, best) <= Math.max(1, Math.floor(Math.max(wanted.length, best.length) / 2.5));
  return isClose ? candidates[folded.indexOf(best)] : undefined;
}
