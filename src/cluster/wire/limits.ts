/** The limits that docs/security.md states. */

export const HANDSHAKE_MS = 10_000;
export const MAX_HANDSHAKE_BYTES = 16 * 1024;
export const MAX_UNPROVEN_CONNECTIONS = 256;
export const MIN_TOKEN_LENGTH = 16;

/** One frame of a call or a reply. */
export const WIRE_CHUNK_BYTES = 1024 * 1024;
/** One frame of a channel. Larger than a chunk, since every frame boundary costs a read. */
export const STREAM_FRAME_BYTES = 4 * 1024 * 1024;
const MAX_MESSAGE_BYTES = 2 ** 31 - 1;
export const MAX_CHANNEL_NAME_BYTES = 255;

/** Idle time before the kernel sends keep-alive probes. Node makes it give up after ten probes, a second apart. */
export const KEEPALIVE_MS = 1000;

export function checkMessageSize(bytes: number): void {
  if (bytes > MAX_MESSAGE_BYTES) {
    throw new RangeError(`A message of ${bytes} bytes is over the limit of 2 GiB. Use more, smaller partitions.`);
  }
}
