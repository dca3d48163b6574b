// What the parts of a plugin's process share.
import { DshError, type Dispose, type Json, type JsonObject, type Kernel } from 'dsh'
import type { Agent } from '../../../core/agent/contract.ts'
import { beyond, type Entry, type Start } from '../protocol.ts'
import type { Link } from './link.ts'

/** One request of dsh's. */
export interface Serving {
  readonly id: number | undefined
  readonly signal: AbortSignal
  /** How long it may spin for. */
  allow(seconds: number): void
}

export type Handler = (method: string, params: JsonObject, serving: Serving) => unknown

const PROGRESS_MS = 20
const MOST_PROGRESS = 32 << 10

/** What `await`, `JSON.stringify` and `util.inspect` look for on any object. */
const PROBED = new Set(['then', 'toJSON', 'constructor', 'href'])

export class Runtime {
  agent!: Agent
  readonly handlers = new Map<string, Handler>()
  /** The id of the request that lent each call. */
  readonly lent = new WeakMap<object, number | undefined>()
  /** Statuses, panels and modes, with the JSON that dsh has of each. */
  readonly displays = new Map<string, { get(agent: Agent): unknown; sent?: string }>()
  readonly presenters = new Map<string, (data: unknown, agent: Agent) => unknown>()
  /** The listeners of the events that need no message of their own. */
  readonly local = new Set<{ name: string; listener(...args: unknown[]): unknown }>()
  private readonly reported = new Set<string>()
  private readonly unsent = new Map<number | undefined, string>()
  private flushed = 0

  constructor(
    readonly link: Link,
    readonly start: Start,
    readonly kernel: Pick<Kernel, 'check' | 'jsonSchema' | 'suggest' | 'explain'>,
  ) {}

  refusal(what: string): DshError {
    return new DshError('confined', beyond(what, this.start.remedy))
  }

  /** Any other member is an error that says why, where it would be undefined. */
  only<T extends object>(name: string, members: T): T {
    return new Proxy(members, {
      get: (target, key, receiver) => {
        if (key in target || typeof key === 'symbol' || PROBED.has(key)) return Reflect.get(target, key, receiver)
        throw this.refusal(`use ${name}.${key}`)
      },
    })
  }

  register(kind: Entry['kind'], name: string, spec: object, handler: Handler): { key: string; dispose: Dispose } {
    let key = `${kind} ${name}`
    for (let count = 2; kind === 'listener' && this.handlers.has(key); count++) key = `${kind} ${name} ${count}`
    this.link.askNow('register', { key, kind, name, spec })
    this.handlers.set(key, handler)
    const dispose = (): void => {
      this.handlers.delete(key)
      this.displays.delete(key)
      this.link.askNow('unregister', { key })
    }
    return { key, dispose }
  }

  /** A program's output comes in many small pieces, which would count as a flood. */
  progress(of: number | undefined, text: string): void {
    const all = (this.unsent.get(of) ?? '') + text
    this.unsent.set(of, all)
    if (all.length >= MOST_PROGRESS || performance.now() - this.flushed > PROGRESS_MS) this.flush()
    else if (all === text) setTimeout(() => this.flush(), PROGRESS_MS)
  }

  flush(): void {
    if (this.unsent.size) this.flushed = performance.now()
    for (const [of, text] of this.unsent) this.link.tell('progress', { of, text: text.slice(-2 * MOST_PROGRESS) })
    this.unsent.clear()
  }

  log(level: string, text: string): void {
    this.link.tell('logger', { level, text: text.slice(0, 8000) })
  }

  /** As on the host, a contribution that throws is left out, and named once. */
  attempt(what: string, get: () => unknown): Json | undefined {
    try {
      const given = get()
      if (given instanceof Promise) throw new Error('it is a promise; the function must not be async')
      return given ? JSON.parse(JSON.stringify(given)) : undefined
    } catch (error) {
      if (!this.reported.has(what)) this.log('warn', `${what} is not shown: ${this.kernel.explain(error)}`)
      this.reported.add(what)
    }
  }

  /** Sends the statuses, panels and modes that have changed. */
  refresh(): void {
    for (const [key, display] of this.displays) {
      const value = this.attempt(`the ${key}`, () => display.get(this.agent))
      const text = JSON.stringify(value)
      if (text !== display.sent) this.link.tell('show', { key, value })
      display.sent = text
    }
  }

  /** An error is logged, and the other listeners still run. */
  async emit(event: string, ...args: unknown[]): Promise<void> {
    const listeners = [...this.local].filter(({ name }) => name === event)
    const report = (error: unknown): void =>
      this.log('error', `a listener of ${event} failed: ${this.kernel.explain(error)}`)
    await Promise.all(listeners.map(({ listener }) => (async () => listener(...args))().catch(report)))
  }
}
