// A job's terminal, from the side of whoever types: the keys go in, and it tells when the program has answered.
import type { Writable } from 'node:stream'
import { CONTINUE, FULL, REPORT } from '../shell/terminal.ts'
import type { Output } from './output.ts'
import { Screen } from './screen.ts'
import type { Unread } from './unread.ts'

/** How long output must pause to have settled. It takes longer when only one sign says that the program waits. */
const QUIET_MS = { both: 150, reading: 800, prompt: 2000 }
/** How long a program has to ask for the next line, before it gets all the rest at once. */
const NEXT_LINE_MS = 1500
const POLL_MS = 10

/** Resolves once the condition holds, or waiting is over. */
export type Until = (holds: () => boolean, pollMs: number) => Promise<void>

export class Terminal implements Output {
  /** It has been given work, and has not been seen to finish that. */
  working = true
  private readonly screen: Screen
  private keys?: Writable
  private sentBytes = 0
  /** The relay has seen the program wait for input, and nothing has happened since. */
  private reading = false
  private report?: string
  private activeAt = performance.now()
  /** Something has been printed or typed since the last read, or there has been none. */
  private changed = true

  constructor(unread: Unread, redact: (text: string) => string) {
    this.screen = new Screen(unread, redact, (answer) => this.send(answer))
  }

  get attached(): boolean {
    return Boolean(this.keys)
  }

  /** It shows a prompt, and waits there. */
  get prompting(): boolean {
    return this.reading && this.screen.prompts
  }

  get prompt(): string {
    return this.screen.prompt
  }

  attach(keys: Writable): void {
    this.keys = keys
  }

  add(text: string): void {
    for (const [at, part] of text.split(REPORT).entries()) {
      const { report } = this
      if (at) this.report = report === undefined ? '' : void this.screen.whenDrawn(() => this.handle(report))
      if (this.report !== undefined) this.report = (this.report + part).slice(0, 20)
      else if (part) {
        this.noteActivity()
        this.screen.add(part)
        this.screen.whenDrawn(() => this.noteActivity())
      }
    }
  }

  keep(): void {
    this.changed = false
    this.screen.keep()
  }

  peek(): string {
    return this.screen.peek()
  }

  end(): Promise<void> {
    this.keys = undefined
    this.reading = this.working = false
    return this.screen.end()
  }

  /**
   * A line at a time, as a person would: many programs drop what was typed before they asked. `typed` is told of each.
   */
  async type(input: string, until: Until, signal: AbortSignal, typed: (line: string) => void): Promise<void> {
    this.working = true
    let paced = true
    for (const [at, line] of input.split(/(?<=[\n\x03\x04])/).entries()) {
      const began = performance.now()
      if (at && paced) await until(() => this.reading || performance.now() - began > NEXT_LINE_MS, POLL_MS)
      if (at) paced &&= this.reading
      if (signal.aborted) return
      const keys = line.replace('\n', '\r')
      this.send(this.screen.applicationKeys ? keys.replaceAll(/\x1b\[(?=[A-DHF])/g, '\x1bO') : keys)
      typed(line)
    }
  }

  async settle(until: Until): Promise<void> {
    await until(() => this.changed && this.settled, 2 * POLL_MS)
    if (this.reading) this.working = false
  }

  private get settled(): boolean {
    const { reading, screen } = this
    if (!reading && !screen.prompts) return false
    return performance.now() - this.activeAt >= QUIET_MS[reading ? (screen.prompts ? 'both' : 'reading') : 'prompt']
  }

  private send(text: string): void {
    this.noteActivity()
    this.sentBytes += Buffer.byteLength(text)
    this.keys?.write(text)
  }

  private noteActivity(): void {
    this.activeAt = performance.now()
    this.changed = true
    this.reading = false
  }

  private handle(report: string): void {
    if (report === FULL) this.keys?.write(CONTINUE)
    else this.reading = this.attached && Number(report) === this.sentBytes
  }
}
