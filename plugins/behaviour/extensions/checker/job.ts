// What dsh and the checker's process say to each other.

export interface Job {
  readonly source: string
  /** Names of services and events that dsh does not declare, and that other plugins of the session may offer. */
  readonly foreign: readonly string[]
}

export interface Problem {
  readonly line: number
  readonly text: string
  /** The source may work all the same, so this does not keep it from being stored. */
  readonly warning?: boolean
  /** A name that does not exist, and those that do. */
  readonly spelling?: { readonly word: string; readonly known: readonly string[]; readonly otherwise: string }
  /** Declarations that show what was expected. */
  readonly declarations?: readonly string[]
}
