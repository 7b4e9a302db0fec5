/** Folder names such as `year=2024`, as Hive, Spark and pyarrow spell them. Readers and writers share this. */
import { unescape as percentDecoded } from 'node:querystring';

export const NULL_NAME = '__HIVE_DEFAULT_PARTITION__';

/** A column and its value, as a folder's name gives them. */
export type FolderKey = readonly [column: string, text: string | null];

/** What Spark escapes or Windows forbids. Non-ASCII stays as it is, since Spark decodes one character per escape. */
const SPECIAL = /[^ -~\x80-\u{10ffff}]|["#%'*/:<=>?[\\\]^{|]/gu;

const codeOf = (character: string): string => `%${character.charCodeAt(0).toString(16).toUpperCase().padStart(2, '0')}`;

/** A percent sign that begins no escape stands for itself. */
const unescaped = (text: string): string => text.replace(/(%[\da-f]{2})+/gi, (run) => percentDecoded(run));

export const isKeyName = (name: string): boolean => name.indexOf('=') > 0;

export function parseFolderKey(name: string): FolderKey {
  const at = name.indexOf('=');
  const value = name.slice(at + 1);
  return [unescaped(name.slice(0, at)), value === NULL_NAME ? null : unescaped(value)];
}

export function nameOf([column, text]: FolderKey): string {
  // Readers would skip the folder as hidden if its name began with one of these characters.
  const key = column.replace(SPECIAL, codeOf).replace(/^[._~]/, codeOf);
  return `${key}=${text === null ? NULL_NAME : text.replace(SPECIAL, codeOf)}`;
}
