import { lookup } from 'node:dns/promises';
import { BlockList, isIP, isIPv6 } from 'node:net';
import { hostname, type NetworkInterfaceInfo, networkInterfaces } from 'node:os';

function family(address: string): 'ipv4' | 'ipv6' {
  return isIPv6(address) ? 'ipv6' : 'ipv4';
}

export function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || (isIP(host) !== 0 && /^(::ffff:)?127\./.test(host));
}

export function isWildcard(host: string): boolean {
  return host === '0.0.0.0' || host === '::';
}

export function urlOf(host: string, port: number, secure: boolean): string {
  return `${secure ? 'wss' : 'ws'}://${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

export function parseUrl(url: string): { host: string; port: number; secure: boolean } {
  const parsed = URL.canParse(url) ? new URL(url) : undefined;
  // The text is not quoted, in case someone has put the token into it.
  if (!parsed || !/^wss?:$/.test(parsed.protocol) || parsed.username || parsed.password || parsed.search) {
    throw new TypeError("The driver's URL must be ws://HOST:PORT or wss://HOST:PORT, as cluster.url gives it.");
  }
  const secure = parsed.protocol === 'wss:';
  return { host: parsed.hostname.replace(/^\[|\]$/g, ''), port: Number(parsed.port || (secure ? 443 : 80)), secure };
}

export function ownAddresses(keep: (entry: NetworkInterfaceInfo) => boolean = () => true): string[] {
  return Object.values(networkInterfaces()).flatMap((entries = []) => entries.filter(keep).map((each) => each.address));
}

/** Resolves an interface name or a subnet to this host's address on it. Addresses and host names pass through. */
export function resolveAddress(choice: string): string {
  const interfaces = networkInterfaces();
  if (Object.hasOwn(interfaces, choice)) {
    const addresses = interfaces[choice] ?? [];
    return (addresses.find((entry) => entry.family === 'IPv4') ?? addresses[0]).address;
  }
  if (!choice.includes('/')) return choice;

  const [network, prefix] = choice.split('/');
  if (!isIP(network) || !/^\d+$/.test(prefix)) throw new TypeError(`"${choice}" is not a subnet such as 10.0.0.0/16.`);
  const subnet = new BlockList();
  subnet.addSubnet(network, Number(prefix), family(network));
  const addresses = ownAddresses();
  const match = addresses.find((address) => subnet.check(address, family(address)));
  if (!match) throw new Error(`This host has no address in ${choice}. Its addresses are ${addresses.join(', ')}.`);
  return match;
}

/** The address at which other hosts most likely reach this one: its host name's, or else its first external one. */
export async function networkAddress(): Promise<string> {
  const addresses = ownAddresses(({ internal, scopeid }) => !internal && !scopeid);
  if (addresses.length < 2) return addresses[0] ?? '127.0.0.1';
  const named = await lookup(hostname(), { all: true }).catch(() => []);
  return addresses.find((address) => named.some((entry) => entry.address === address)) ?? addresses[0];
}
