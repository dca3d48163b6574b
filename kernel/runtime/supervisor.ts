// Where the entry point can watch an outside plugin, and name its mistakes. Shipped plugins have no supervisor.
import type { RowHandle } from './context.ts'

export type Listener = (...args: unknown[]) => unknown

/** Watches one version of one row. */
export interface Supervisor {
  /** Ends the module's name in stack traces, so that a frame tells which version it belongs to. */
  readonly tag: string
  /** What the plugin sees in place of these globals, these modules, and these members of its context. */
  readonly globals: object
  readonly modules: object
  readonly context: object
  /** Around each `apply` of the row's own plugin, and each `create` of `row.keep`. */
  start<T>(apply: () => T): T
  keep<T>(create: () => T): T
  /** These return what is registered in its place. */
  listener(event: string, listener: Listener): Listener
  registered<T>(noun: string, name: string, value: T, row: RowHandle): T
  cleanUp<T>(undo: T): T
  /** How long a start may take, given the usual time. */
  deadline(ms: number): number
  /** Its scope is about to be disposed. */
  closing(): Promise<void>
  /** It has unloaded, or will never start, and its row keeps these values. Called again when the row lets them go. */
  unloaded(kept: readonly unknown[]): Promise<void>
}

export const supervisors = new WeakMap<RowHandle, Supervisor | undefined>()
