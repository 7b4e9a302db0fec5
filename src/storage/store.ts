/** What shardfit asks of a place that keeps files. The local disk is one such place, and S3 is another. */

export type Content = string | Uint8Array | Iterable<Uint8Array> | AsyncIterable<Uint8Array>;

/** The name may lead through subfolders, with `/` between its steps. */
export type NamedContent = readonly [name: string, content: Content];

export type FolderContent = Iterable<NamedContent> | AsyncIterable<NamedContent>;

/** One version of a file. Plain data. */
export interface Version {
  readonly size: number;
  /** Differs after any write or replacement. Only the store that gave it knows what it means. */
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
  /** Fills `target` with the bytes from `start` on. Throws a `ChangedFileError` if the version has none to give. */
  readInto(target: Uint8Array, start: number): Promise<void>;
  close(): Promise<void>;
}

/** A file that grows by whole records, for callers that cannot wait. A reader must pass over a cut last record. */
export interface Log {
  append(record: string | Uint8Array): void;
  /** Resolves when all records are stored for good. */
  sync(): Promise<void>;
}

/** A write is whole and lasting when it resolves. Otherwise the earlier content stays. Missing folders are made. */
export interface Store {
  /** Undefined if nothing is there. */
  stat(path: string): Promise<PathInfo | undefined>;
  /** Of files and subfolders. A folder that is not there has none. */
  namesIn(folder: string): Promise<string[]>;
  readIfPresent(path: string): Promise<Buffer | undefined>;
  /** Opens that version of the file, or else the present one. */
  open(path: string, version?: Version): Promise<OpenFile>;

  /** An error that `content` throws is passed on as it is. */
  replaceFile(path: string, content: Content): Promise<void>;
  /** Nothing of the earlier folder stays. */
  replaceFolder(path: string, files: FolderContent): Promise<void>;
  /** Fills a new subfolder, in order, with files that are to `move` up into `folder` under their last names. */
  stage(folder: string, subfolder: string, files: readonly NamedContent[]): Promise<void>;
  /** Moves a file within its store. The new place has the old content or the new at every moment. */
  move(from: string, to: string): Promise<void>;
  /** Removes a file or a folder, if it is there. */
  remove(path: string): Promise<void>;
  /** Goes on after the first `keptBytes` of the file, if that is given, and otherwise after all. */
  openLog(path: string, keptBytes?: number): Promise<Log>;

  /** Makes an empty file, which has a pulse until the function that this gives is called to remove it. */
  claim(path: string): Promise<() => Promise<void>>;
  /** Changes every few seconds while the claim's process runs. Undefined once the claim is gone. */
  pulseOf(path: string): Promise<string | undefined>;
  /** Removes the claim of a process that has died. */
  revoke(path: string): Promise<void>;
}
