import { statSync } from 'node:fs'
import { DshError, readText } from 'dsh'
import { stampOf } from '../../lib/files.ts'

export interface Parsed<T = ReadonlyMap<string, string>> {
  readonly values: T
  /** Why there are no values. */
  readonly problem?: string
}

/** A file that is parsed again only when it has changed, so a look-up costs one `stat`. */
export class ParsedFile<T = ReadonlyMap<string, string>> {
  private stamp: string | undefined
  private last: Parsed<T>

  /** A file that is missing, unreadable or `unused` is parsed as empty. */
  constructor(
    readonly path: string,
    private readonly parse: (text: string) => T,
    private readonly unused = false,
  ) {
    this.last = { values: parse('') }
  }

  /** The same object for as long as the file is the same. */
  read(): Parsed<T> {
    if (this.unused) return this.last
    let stamp: string | undefined = 'unreachable'
    try {
      const stats = statSync(this.path, { throwIfNoEntry: false })
      // `.env` is also a common name for a Python environment's folder, and a pipe would block.
      stamp = stats?.isFile() ? stampOf(stats) : undefined
      if (stamp === this.stamp) return this.last
      this.last = { values: this.parse(stamp ? readText(this.path) : '') }
    } catch (error) {
      this.last = { values: this.parse(''), problem: `${this.path} cannot be read: ${DshError.describe(error)}` }
    }
    this.stamp = stamp
    return this.last
  }
}
