// Files that the model is shown as something other than their text.
import type { Awaitable } from 'dsh'
import type { ToolCall, ToolOutput } from '../../core/tools/contract.ts'

/** One call of `read`. */
export interface Reading {
  call: ToolCall
  /** As the model wrote it. */
  name: string
  offset?: number
  limit?: number
  /** The result goes to a program. */
  program: boolean
  /** All of the file. Rejects with `too-large` above 100 MB. */
  bytes(): Promise<Buffer>
}

export interface Revision {
  /** The file's new text. */
  after: string
  /** Set if the change was made to what `read` shows: that before and after it, and what the model is told. */
  shown?: { before: string; after: string; report: string }
}

export interface FileFormat {
  /** Undefined leaves the file to be read as text. */
  read(reading: Reading): Promise<ToolOutput['content'] | undefined>
  /** Applies `change` to what `read` shows of this text, or else to the text itself. It may be called several times. */
  edit?<T extends { after: string }>(text: string, change: (text: string) => T, reading: Editing): T & Revision
  /** Undefined unless `content` is in the form that `read` shows. `text` is empty for a new file. */
  write?(text: string, content: string, name: string): Revision | undefined
}

export type Editing = Pick<Reading, 'name' | 'program'>

declare module 'dsh' {
  interface Events {
    /** serial: return the format of the file at this absolute path, given its first bytes, to show it in your own way. */
    'fs/format'(path: string, start: Buffer): Awaitable<FileFormat | void>
  }
}
