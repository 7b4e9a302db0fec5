/** Reads a request's JSON within limits, each of which is checked before the work that it bounds. */
import type { IncomingMessage } from 'node:http';
import { MAX_RECORD_NESTING } from './record-source.ts';

export class HttpError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export interface BodyLimits {
  readonly maxBodyBytes: number;
  readonly maxRows: number;
}

/** The deepest list may be inside a record, inside an array of records. */
const MAX_DEPTH = MAX_RECORD_NESTING + 2;

const tooLarge = (limit: number): HttpError =>
  new HttpError(413, `The body is larger than the limit of ${limit} bytes. Send fewer records, or raise --max-body.`);

export function checkBodyHeaders({ headers }: IncomingMessage, { maxBodyBytes }: BodyLimits): void {
  if (Number(headers['content-length']) > maxBodyBytes) throw tooLarge(maxBodyBytes);
  if ((headers['content-encoding'] ?? 'identity') !== 'identity') {
    throw new HttpError(415, 'The body is compressed. Send plain JSON.');
  }
}

export async function readJsonBody(request: IncomingMessage, { maxBodyBytes, maxRows }: BodyLimits): Promise<unknown> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    size += chunk.length;
    if (size > maxBodyBytes) throw tooLarge(maxBodyBytes);
    chunks.push(chunk);
  }
  try {
    const text = new TextDecoder('utf-8', { fatal: true }).decode(Buffer.concat(chunks));
    checkOutline(text, maxRows);
    return JSON.parse(text);
  } catch (error) {
    if (error instanceof HttpError) throw error;
    throw new HttpError(
      400,
      `The body is not JSON in UTF-8 (${(error as Error).message}). Send a record, or an array of them.`,
    );
  }
}

/** Checks depth and record count in one pass over the text, so that a rejected body is never parsed. */
function checkOutline(text: string, maxRows: number): void {
  const isArray = /^\s*\[/.test(text);
  let [depth, rows, isInString] = [0, 1, false];
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    if (isInString) {
      if (character === '\\') at++;
      else isInString = character !== '"';
    } else if (character === '"') isInString = true;
    else if (character === ']' || character === '}') depth--;
    else if (character === '[' || character === '{') {
      if (++depth > MAX_DEPTH) throw new HttpError(400, `The body nests deeper than the limit of ${MAX_DEPTH} levels.`);
    } else if (character === ',' && isArray && depth === 1 && ++rows > maxRows) {
      throw new HttpError(
        413,
        `The body has more than the limit of ${maxRows} records. Send fewer, or raise --max-rows.`,
      );
    }
  }
}
