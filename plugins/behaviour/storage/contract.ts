// A little state that a plugin keeps outside any session. Secrets belong in `credentials`.

export interface StorageOptions<T> {
  /** Names the file, so start it with the plugin's own name. Lower-case letters, digits, `-` and `_`. */
  name: string
  /** A project is the repository that dsh runs in, with its worktrees; outside one, the folder. */
  scope: 'user' | 'project'
  /** The value until one is stored. */
  initial: T
  /** Of the value's shape. The default is 1. A value with a higher one is refused, and left as it is. */
  version?: number
  /** Turns a value of the lower version `from` into one of this version. The next `update` stores the result. */
  migrate?(value: unknown, from: number): T
}

/** One JSON value of at most 1 MB. A file that cannot be read makes `get` and `update` fail, and is left as it is. */
export interface StoredValue<T> {
  /** A copy of what is stored now. */
  get(): T
  /**
   * Stores what `change` returns, or else what it made of its argument, and resolves to that once it is on disk. No
   * other update, in any process, comes in between. `change` must not be async; if it throws, nothing is stored.
   */
  update(change: (value: T) => T | void): Promise<T>
  /** Deletes the file, whatever it holds. */
  clear(): Promise<void>
}

export interface PluginStorage {
  /** Reads and writes nothing yet. */
  open<T>(options: StorageOptions<T>): StoredValue<T>
}

declare module 'dsh' {
  interface Services {
    storage: PluginStorage
  }
}
