// One process of a confined plugin, seen from dsh. A message that breaks the protocol ends it.
import { DshError, type Awaitable, type Json, type JsonObject } from 'dsh'
import { fieldsOf, isObject, nestsOver, parseJson } from '../../lib/json.ts'
import { clipped } from '../../lib/text.ts'
import { atMost, countdown, onAbort } from '../../lib/waits.ts'
import type { ToolCall } from '../../core/tools/contract.ts'
import type { Channel, Exit, ShellProcess } from '../../workspace/shell/contract.ts'
import { Allowance } from './allowance.ts'
import { LAST_WORDS, Lines, MEMORY_MB, MOST_MESSAGE_BYTES, type Message, type Status } from './protocol.ts'

/** How long a plugin has to answer once its request is aborted. */
const GRACE_MS = 1000
const MOST_DEPTH = 64
const MOST_OPEN_REQUESTS = 64
const MOST_UNREAD_BYTES = 64 << 20
/** The messages that each of dsh's own earns the plugin, so that a busy session is no flood. */
const MESSAGES_IN_RETURN = 20

const ENDED = new DshError('ended', 'the call or the event that this belongs to has ended')

/** What the plugin may use while one request of dsh's is open. */
export interface Lent {
  readonly call?: ToolCall
  next?(): Promise<Json>
}

export interface RequestOptions extends Lent {
  /** The time in which dsh works for the plugin does not count. */
  readonly seconds?: number
  readonly signal?: AbortSignal
}

export interface Peer {
  handle(connection: Connection, method: string, params: JsonObject): Awaitable<unknown>
  /** Whether there is such a method. */
  knows(method: string): boolean
  status(): Status
  output(text: string): void
  /** A person is being asked for something that the plugin may be waiting for. */
  waiting(): boolean
  /** Without a reason, dsh ended it for no fault of its own. `interrupted` says that a request was open. */
  ended(why: string | undefined, interrupted: boolean): void
}

type Open = Lent & { resolve(value: Json | undefined): void; reject(error: Error): void }

export class Connection {
  /** Aborts when the process is ended. */
  readonly closed: AbortSignal
  folder!: Channel['folder']
  private channel?: Channel
  private process?: Promise<ShellProcess | undefined>
  private readonly closing = new AbortController()
  private readonly open = new Map<number, Open>()
  private readonly lines = new Lines()
  private readonly messages = new Allowance(10_000, 200)
  private readonly bytes = new Allowance(64 << 20, 1 << 20)
  private readonly printed = new Allowance(8 << 20, 64 << 10)
  private sent = 0
  private received = 0
  private serving = 0
  private tail = ''

  constructor(private readonly peer: Peer) {
    this.closed = this.closing.signal
  }

  attach(channel: Channel): void {
    this.channel = channel
    this.folder = channel.folder
    channel.output.on('data', (chunk: Buffer) => this.read(chunk))
  }

  follow(starting: Promise<ShellProcess>): void {
    this.process = starting.catch(() => undefined)
    void this.process.then((running) => running?.exited.then((exit) => this.end(this.causeOf(exit))))
  }

  print(text: string): void {
    if (this.closed.aborted) return
    if (!this.printed.spend(text.length)) return this.end('it printed a flood of output')
    this.tail = (this.tail + text).slice(-8000)
    this.peer.output(text)
  }

  /** What was lent with this request, if it is still open. */
  lent(id: number | undefined): Lent {
    const found = this.open.get(id ?? 0)
    if (!found) throw ENDED
    return found
  }

  /** For the shell that comes before the plugin's process. */
  write(line: string): void {
    const input = this.channel?.input
    if (!input || this.closed.aborted) return
    if (input.writableLength > MOST_UNREAD_BYTES) return this.end('it stopped reading its messages')
    input.write(`${line}\n`)
  }

  notify(method: string, params: JsonObject): void {
    this.send({ method, params })
  }

  /** Rejects with what the plugin threw, or with the code `plugin-ended`. With no `method`, the shell answers. */
  request(method: string | undefined, params: JsonObject, options: RequestOptions): Promise<Json | undefined> {
    const { seconds, signal, next } = options
    // The calls that the plugin makes on this one's behalf end with the request.
    const done = options.call && new AbortController()
    const call = done && { ...options.call, signal: AbortSignal.any([options.call.signal, done.signal]) }
    const id = ++this.sent
    const stops = [(): void => done?.abort(ENDED)]
    const answered = new Promise<Json | undefined>((resolve, reject) => {
      this.closed.throwIfAborted()
      this.open.set(id, { call, next, resolve, reject })
      if (method) this.send({ id, method, params })
      const paused = (): boolean => this.serving > 0 || this.peer.waiting()
      if (seconds) stops.push(countdown(seconds * 1000, () => this.end(`it timed out after ${seconds} s`), paused))
      const abort = (): void => {
        this.notify('abort', { of: id })
        const timedOut = signal?.reason instanceof DshError && signal.reason.code === 'timeout'
        // The user's interruption is no fault of the plugin's.
        stops.push(countdown(GRACE_MS, () => this.end(timedOut ? 'it timed out, and did not stop' : undefined)))
      }
      stops.push(onAbort(signal, abort))
    })
    return answered.finally(() => stops.forEach((stop) => stop()))
  }

  end(why?: string): void {
    if (this.closed.aborted) return
    const error = new DshError('plugin-ended', `its process has ended: ${why ?? 'dsh stopped it'}`)
    const open = [...this.open.values()]
    this.closing.abort(error)
    this.open.clear()
    this.channel?.input.destroy()
    this.channel?.output.destroy()
    void this.gone()
    this.peer.ended(why, open.length > 0)
    for (const { reject } of open) reject(error)
  }

  /** Ends the process and whatever it started. */
  async gone(): Promise<void> {
    const running = await this.process
    await running?.kill()
    if (running) await atMost(5000, running.exited)
  }

  private causeOf({ code, signal }: Exit): string {
    const { tail } = this
    if (tail.includes(`${LAST_WORDS}loop`)) return 'it ran for a long time without yielding, as in an endless loop'
    if (tail.includes(`${LAST_WORDS}memory`) || tail.includes('heap out of memory'))
      return `it ran out of memory (the limit is ${MEMORY_MB} MB)`
    const said = tail.trim() && `, after printing ${JSON.stringify(tail.trim().slice(-600))}`
    return `${signal ? `it was killed by ${signal}` : `it exited with code ${code}`}${said}`
  }

  private send(message: Message): void {
    if ('method' in message) this.messages.spend(-MESSAGES_IN_RETURN)
    this.write(JSON.stringify({ ...message, ...this.peer.status() }))
  }

  private read(chunk: Buffer): void {
    if (!this.bytes.spend(chunk.length)) return this.end('it sent a flood of messages')
    const tooLarge = `it sent a message of over ${MOST_MESSAGE_BYTES >> 20} MB`
    for (const line of this.lines.add(chunk)) {
      if (this.closed.aborted) return
      if (line.length > MOST_MESSAGE_BYTES) return this.end(tooLarge)
      if (!this.messages.spend()) return this.end('it sent a flood of messages')
      const problem = this.take(parseJson(line.toString()))
      if (problem) return this.end(`it sent ${problem}`)
    }
    if (this.lines.held > MOST_MESSAGE_BYTES) this.end(tooLarge)
  }

  /** Returns what is wrong with the message, if anything is. */
  private take(message: unknown): string | undefined {
    if (!isObject(message) || nestsOver(MOST_DEPTH, message)) return 'a malformed message'
    const { re, id, method, params, value, error } = message
    if (re !== undefined) {
      const open = typeof re === 'number' && this.open.get(re)
      if (!open) return 'an answer that nothing waits for'
      this.open.delete(re)
      return void (error === undefined ? open.resolve(value) : open.reject(errorFrom(error)))
    }
    if (typeof method !== 'string' || !this.peer.knows(method) || !isObject(params)) return 'a malformed message'
    if (id !== undefined && id !== ++this.received) return 'a request out of order'
    if (this.serving >= MOST_OPEN_REQUESTS) return 'a flood of messages'
    this.serve(id as number | undefined, method, params)
  }

  private serve(id: number | undefined, method: string, params: JsonObject): void {
    const succeed = (value: unknown): void => void (id && this.send({ re: id, value: value as Json }))
    const fail = (error: unknown): void => {
      const failure = { code: error instanceof DshError ? error.code : 'plugin', message: DshError.describe(error) }
      if (id) this.send({ re: id, error: failure })
      else if (failure.code !== 'ended') this.print(`${failure.message}\n`)
    }
    try {
      const result = this.peer.handle(this, method, params)
      if (!(result instanceof Promise)) return succeed(result)
      this.serving++
      void result.then(succeed, fail).finally(() => this.serving--)
    } catch (error) {
      fail(error)
    }
  }
}

/** Codes that programs take for dsh's own word on a call. */
const RESERVED = ['denied', 'not-started', 'outcome-unknown', 'plugin-ended', 'config', 'usage']

export const codeFrom = (code: unknown): string | undefined =>
  typeof code === 'string' && /^[\w-]{1,40}$/.test(code) && !RESERVED.includes(code) ? code : undefined

function errorFrom(given: Json): DshError {
  const { code, message } = fieldsOf(given)
  return new DshError(
    codeFrom(code) ?? 'tool-error',
    typeof message === 'string' ? clipped(message, 8000) : 'it failed',
  )
}
