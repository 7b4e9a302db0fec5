/** Kubernetes accepts a Job whose Pods it will never run, retries for ever, and gives the reason only in events. */

interface Event {
  readonly involvedObject: { readonly name?: string };
  readonly reason?: string;
  readonly message?: string;
}

/** For each event reason, the messages that mean a permanent failure. */
const FINAL = new Map([
  ['FailedCreate', /is forbidden|is invalid|denied the request/],
  ['InspectFailed', /invalid reference format|couldn't parse image/],
  ['ErrImageNeverPull', /./],
  ['Failed', /runAsNonRoot|^Failed to pull image.*(not found|manifest unknown|access denied|unauthorized)/is],
]);

/** These look permanent but are not: a quota that others are using, and a namespace that is still being set up. */
const PASSING = /exceeded quota.* used: \S*=(?!0,)|status unknown for quota|serviceaccount "default" not found/;

/** Users would not know that `runAsNonRoot` is our setting. */
const ABOUT_ROOT =
  "\nGive container: { securityContext: { runAsUser } } the id of the image's user, which is 0 for root.";

/** Describes a permanent failure of the Job, if `events`, which is kubectl's JSON, has one. */
export function refusalIn(events: string, job: string): string | undefined {
  const { items }: { items: Event[] } = JSON.parse(events);
  const words = items.find(
    ({ involvedObject, reason = '', message = '' }) =>
      involvedObject.name?.startsWith(job) && FINAL.get(reason)?.test(message) && !PASSING.test(message),
  )?.message;
  const advice = words?.includes('container has runAsNonRoot') ? ABOUT_ROOT : '';
  return words && `Kubernetes refuses the executors: ${words}${advice}`;
}
