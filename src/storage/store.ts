/** The interface that the local disk and S3 both implement. */

export type Content = string | Uint8Array | Iterable<Uint8Array> | AsyncIterable<Uint8Array>;

/** The name may include subfolders, separated by `/`. */
export type NamedContent = readonly [name: string, content: Content];

export type FolderContent = Iterable<NamedContent> | AsyncIterable<NamedContent>;

/** One version of a file. Plain data. */
export interface Version {
  readonly size: number;
  /** Changes with any write or replacement. Opaque to all but the store that returned it. */
  readonly stamp: string;
}

export interface FoundFile extends Version {
  /** Starts with the folder as it was given. The matches of a glob are absolute. */
  readonly path: string;
}

export interface PathInfo extends Version {
  readonly kind: 'file' | 'folder' | 'device';
}

export interface OpenFile {
  readonly size: number;
  /** Fills `target` with the bytes from `start` on. Throws `ChangedFileError` if this version is no longer readable. */
  readInto(target: Uint8Array, start: number): Promise<void>;
  close(): Promise<void>;
}

/** An append-only file of records, for callers that cannot await. A reader must skip a truncated last record. */
export interface Log {
  append(record: string | Uint8Array): void;
  /** Resolves when all records are durable. */
  sync(): Promise<void>;
}

/** A write is atomic, and durable once it resolves. Missing folders are created. */
export interface Store {
  /** Undefined if nothing is there. */
  stat(path: string): Promise<PathInfo | undefined>;
  /** The names of files and subfolders. Empty for a missing folder. */
  namesIn(folder: string): Promise<string[]>;
  readIfPresent(path: string): Promise<Buffer | undefined>;
  /** Opens `version` of the file, or by default the current one. */
  open(path: string, version?: Version): Promise<OpenFile>;

  /** An error that `content` throws is passed on as it is. */
  replaceFile(path: string, content: Content): Promise<void>;
  /** Replaces the whole folder, without merging. */
  replaceFolder(path: string, files: FolderContent): Promise<void>;
  /** Writes files into a new subfolder, in order. The caller will `move` them into `folder` under their base names. */
  stage(folder: string, subfolder: string, files: readonly NamedContent[]): Promise<void>;
  /** Moves a file within its store. The destination is replaced atomically. */
  move(from: string, to: string): Promise<void>;
  /** Removes a file or a folder, if it is there. */
  remove(path: string): Promise<void>;
  /** Appends to the file, after truncating it to `keptBytes` if that is given. */
  openLog(path: string, keptBytes?: number): Promise<Log>;

  /** Creates an empty lock file and keeps up its heartbeat. Returns the function that removes it. */
  claim(path: string): Promise<() => Promise<void>>;
  /** A value that changes every few seconds while the claim's process runs. Undefined once the claim is gone. */
  heartbeatOf(path: string): Promise<string | undefined>;
  /** Removes the claim of a process that has died. */
  revoke(path: string): Promise<void>;
}
