// The messages between dsh and a confined plugin's process: one JSON object on each line, the same in both directions.
import { Schema, type Infer, type Json, type JsonObject } from 'dsh'
import type { Header } from '../../core/session/contract.ts'
import type { Access, Tool } from '../../core/tools/contract.ts'

type Failure = { code: string; message: string }

/** A request has an `id`, and gets one reply. Each side counts its own from 1. A notice has none. */
export type Message =
  { id?: number; method: string; params: JsonObject } | { re: number; value?: Json } | { re: number; error: Failure }

/** Comes with each message from dsh, so that the plugin need not ask. `log` is the number of events. */
export type Status = { log: number; busy: boolean }

export type Start = {
  row: string
  /** The next step for a plugin that needs more than it may have. */
  remedy: string
  /** The agent wrote it, and must always get the chance to stop it. */
  extension: boolean
  replaying?: boolean
  version: string
  header: Header
  home: string
  compiled: { entry: string; code: string; map: string; dir: string }
}

/** Something that the plugin registers. */
export const Entry = Schema.object({
  /** The same in each of the plugin's processes. */
  key: Schema.string().max(200).required(),
  kind: Schema.union(['tool', 'command', 'prompt', 'status', 'panel', 'mode', 'present', 'listener']).required(),
  /** It may be shown to the model outside any quotation. */
  name: Schema.string()
    .pattern(/^[\p{L}\p{N}_:./ -]{1,100}$/u)
    .required(),
  spec: Schema.dict(Schema.any<Json>()),
})
export type Entry = Infer<typeof Entry>

/** A call, with what its tool says of it worked out beforehand. */
export type CallData = {
  id: string
  args: JsonObject
  rewritten: boolean
  tool: Pick<Tool, 'name' | 'description' | 'readOnly' | 'kind'>
  access?: { [K in keyof Access]: Access[K] }
  summary?: string
  parent?: CallData
}

/** The events that a confined plugin may listen to. */
export const EVENTS = [
  'agent/open',
  'agent/close',
  'agent/busy',
  'agent/delta',
  'agent/input',
  'agent/pre-step',
  'agent/turn-stopping',
  'agent/turn-pausing',
  'session/event',
  'tools/pre-execute',
  'tools/guard',
  'tools/execute',
  'tools/post-execute',
  'tools/running',
  'tools/progress',
] as const

export const MOST_MESSAGE_BYTES = 8 << 20
export const HEAP_MB = 512
export const MEMORY_MB = 768
/** Of processor time without a turn of the event loop, unless a running tool's `timeout` is longer. */
export const LOOP_SECONDS = 10
/** The process prints this and a word before it ends itself. */
export const LAST_WORDS = 'dsh-watchdog: '

export const beyond = (what: string, remedy: string): string => `a confined plugin cannot ${what}. ${remedy}`

/** Cuts bytes into lines. */
export class Lines {
  private pieces: Buffer[] = []
  /** The size of the line that has not ended yet. */
  held = 0

  add(chunk: Buffer): Buffer[] {
    const lines: Buffer[] = []
    let start = 0
    for (let end; (end = chunk.indexOf(10, start)) >= 0; start = end + 1) {
      lines.push(Buffer.concat([...this.pieces, chunk.subarray(start, end)]))
      ;[this.pieces, this.held] = [[], 0]
    }
    // A copy, since a reader may use its buffer again.
    if (start < chunk.length) this.pieces.push(Buffer.from(chunk.subarray(start)))
    this.held += chunk.length - start
    return lines
  }
}
