import { TOKEN_VARIABLE } from './protocol.ts';
import { MIN_TOKEN_LENGTH } from './wire/limits.ts';

/** Trims the newline that a token from a file or a secret store often has. Errors never quote the token. */
export function checkToken(token: unknown): string {
  const trimmed = typeof token === 'string' ? token.trim() : '';
  if (trimmed.length < MIN_TOKEN_LENGTH) {
    throw new TypeError(
      `The cluster needs a secret token of at least ${MIN_TOKEN_LENGTH} characters. Make one with ` +
        `"openssl rand -hex 32" and put it in ${TOKEN_VARIABLE}, for the driver and for every executor.`,
    );
  }
  return trimmed;
}
