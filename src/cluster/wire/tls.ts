import { hkdfSync } from 'node:crypto';
import type { ConnectionOptions, TlsOptions } from 'node:tls';

/** In PEM form. */
export interface Certificate {
  readonly cert: string | Buffer;
  readonly key: string | Buffer;
}

// OpenSSL takes a pre-shared key only with a SHA-256 suite.
const PROTOCOL = { minVersion: 'TLSv1.3', ciphers: 'TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256' } as const;

/** A key derived from the token gives TLS without certificates, which hosts chosen by a cluster manager lack. */
function sharedKey(token: string): Buffer {
  return Buffer.from(hkdfSync('sha256', token, '', 'shardfit tls', 32));
}

export function listenerTls(token: string, certificate: Certificate | true): TlsOptions {
  if (certificate !== true) return { ...PROTOCOL, ...certificate };
  const key = sharedKey(token);
  return { ...PROTOCOL, pskCallback: () => key };
}

/** Offers the shared key. A listener that answers with a certificate instead is verified as usual. */
export function dialerTls(token: string, ca: string | undefined): ConnectionOptions {
  return { ...PROTOCOL, ca, pskCallback: () => ({ psk: sharedKey(token), identity: 'shardfit' }) };
}
