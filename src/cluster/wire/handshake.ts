/**
 * Both ends prove that they hold the token, without sending it:
 *
 *     listener → dialer   nonce
 *     dialer → listener   nonce, proof, version
 *     listener → dialer   proof, version
 *
 * This layout must never change, or different versions could not report the mismatch to each other.
 */
import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import { createRequire } from 'node:module';

export const PACKAGE_VERSION: string = createRequire(import.meta.url)('shardfit/package.json').version;
export const WRONG_TOKEN_CODE = 4401;

const NONCE_BYTES = 32;
const PROOF_BYTES = 32;

type Side = 'dialer' | 'listener';

/** The other end answered and refused, so retrying is pointless. */
export class HandshakeRefusal extends Error {}

export function newNonce(): Buffer {
  return randomBytes(NONCE_BYTES);
}

/** The side is signed too, so that a proof cannot be reflected to its sender. */
function proof(token: string, side: Side, challenge: Buffer, nonce: Buffer, version: Buffer): Buffer {
  return createHmac('sha256', token)
    .update(`shardfit ${side}`)
    .update(challenge)
    .update(nonce)
    .update(version)
    .digest();
}

export function sign(token: string, side: Side, challenge: Buffer, nonce: Buffer): Buffer {
  const version = Buffer.from(PACKAGE_VERSION);
  return Buffer.concat([proof(token, side, challenge, nonce, version), version]);
}

/** The signer's version, or undefined if it does not hold the token. */
export function verify(
  token: string,
  side: Side,
  challenge: Buffer,
  nonce: Buffer,
  signed: Buffer,
): string | undefined {
  if (challenge.length !== NONCE_BYTES || nonce.length !== NONCE_BYTES || signed.length < PROOF_BYTES) return undefined;
  const version = signed.subarray(PROOF_BYTES);
  const expected = proof(token, side, challenge, nonce, version);
  return timingSafeEqual(signed.subarray(0, PROOF_BYTES), expected) ? version.toString() : undefined;
}

export function splitAnswer(answer: Buffer): { nonce: Buffer; signed: Buffer } {
  return { nonce: answer.subarray(0, NONCE_BYTES), signed: answer.subarray(NONCE_BYTES) };
}

/** The error message for another end whose version differs from this process's, or undefined if they match. */
export function versionMismatch(other: string, version: string): string | undefined {
  if (version === PACKAGE_VERSION) return undefined;
  return `${other} runs shardfit ${version}, but this process runs ${PACKAGE_VERSION}. Install the same version on both.`;
}
