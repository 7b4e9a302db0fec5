import { hostname, networkInterfaces } from 'node:os';
import type { OwnerReference } from './kubernetes-manifests.ts';

const COLUMNS = '{range .items[*]}{.metadata.name},{.metadata.uid},{.status.podIP},{.spec.hostname}{"\\n"}{end}';

/** The kubelet truncates a long host name, and may add a domain. */
const shortName = (name: string): string => name.split('.')[0].slice(0, 63).replace(/-+$/, '');

/**
 * Finds the Pod that this process runs in. An owner must be in the Job's cluster and namespace, so the address is
 * compared too: a Pod of the same name elsewhere has another. A Pod that has just started may have no address yet.
 */
async function findPod(kubectl: (args: string[]) => Promise<string>): Promise<OwnerReference> {
  const addresses = Object.values(networkInterfaces()).flatMap((entries = []) => entries.map(({ address }) => address));
  const live = '--field-selector=status.phase!=Succeeded,status.phase!=Failed';
  const matches = (await kubectl(['get', 'pods', live, `--output=jsonpath=${COLUMNS}`]))
    .split('\n')
    .map((line) => line.split(','))
    .filter(([name, , , host]) => shortName(host || name) === shortName(hostname()));
  const [name, uid] =
    matches.find(([, , address]) => addresses.includes(address)) ??
    (matches.length === 1 && !matches[0][2] ? matches[0] : []);
  if (!uid) throw new Error(`No Pod of the Job's namespace has the host name ${hostname()} and this host's address.`);
  return { apiVersion: 'v1', kind: 'Pod', name, uid };
}

/** The owner for the Job. Clean-up processes die with a driver's container, so Kubernetes has to remove the Job. */
export async function driverPod(kubectl: (args: string[]) => Promise<string>): Promise<OwnerReference | undefined> {
  if (!process.env.KUBERNETES_SERVICE_HOST) return undefined;
  return findPod(kubectl).catch((error: Error) => {
    process.emitWarning(`The executors' Job will outlive this Pod if the driver is killed. ${error.message}`);
    return undefined;
  });
}
