// The timers, handles and listeners that a plugin has made outside `ctx`, which its unloading would leave behind.
import type { ChildProcess } from 'node:child_process'
import { once } from 'node:events'
import { atMost } from '../../lib/waits.ts'
import { listed } from '../../lib/text.ts'
import { advise, refusedEnd } from './advice.ts'
import { backInDsh } from './loops.ts'
import { siteIn, willBeShown, type Site, type Watched } from './watched.ts'

export interface Resource {
  /** Such as `a server`. */
  readonly what: string
  readonly site: Site
  readonly handle: object
  isOpen(): boolean
  /** Leaving it is no mistake. */
  isHarmless?(): boolean
  /** Gives it a moment to end by itself. */
  settle?(): Promise<unknown>
  close(): void
}

/** `module` and `apply` are the synchronous parts of those. */
type Phase = 'module' | 'apply' | 'keep' | 'later'

/** Whether `handle` is one of the values, or lies a few fields below one. */
function holds(values: readonly unknown[], handle: object, depth = 3): boolean {
  if (values.includes(handle)) return true
  const fields = (one: object): unknown[] =>
    one instanceof Map || one instanceof Set
      ? [...one.values()]
      : Object.values(Object.getOwnPropertyDescriptors(one)).map(({ value }) => value)
  // A timer links to every other of its length.
  const isPlain = (one: unknown): one is object =>
    typeof one === 'object' && one !== null && !ArrayBuffer.isView(one) && !('_idleNext' in one)
  return depth > 0 && values.some((one) => isPlain(one) && holds(fields(one), handle, depth - 1))
}

export const leftoversOf = new WeakMap<Watched, Leftovers>()

export class Leftovers {
  phase: Phase = 'module'
  private gone = false
  private readonly all = new Map<Resource, Phase>()
  private pruneAt = 64

  constructor(private readonly plugin: Watched) {
    leftoversOf.set(plugin, this)
  }

  during<T>(phase: Phase, work: () => T): T {
    const before = this.phase === 'module' ? 'later' : this.phase
    this.phase = phase
    this.gone = false
    try {
      return work()
    } finally {
      this.phase = before
    }
  }

  add(resource: Resource): void {
    this.all.set(resource, this.phase)
    if (this.all.size < this.pruneAt) return
    for (const one of this.all.keys()) if (!one.isOpen()) this.all.delete(one)
    this.pruneAt = 2 * this.all.size + 64
  }

  /** A start that follows a swapped service makes its timers and servers again. */
  restarting(kept: readonly unknown[]): void {
    this.close(this.open((phase) => phase === 'apply', kept))
  }

  async unloaded(kept: readonly unknown[]): Promise<void> {
    // What a kept value has made since, such as a connection's heartbeat, cannot be told from the rest.
    const isLeft = (phase: Phase): boolean => !kept.length || phase === 'apply' || phase === 'module'
    const settling = this.open(isLeft, kept).flatMap((one) => (one.isHarmless?.() ? [] : (one.settle?.() ?? [])))
    if (settling.length) await atMost(300, Promise.allSettled(settling))
    // A command may outlast a reload, and still be waiting for its timer.
    const busy = this.plugin.calls.size > 0
    this.close(this.open((phase) => isLeft(phase) && !(busy && phase === 'later'), kept))
    this.gone = !kept.length
  }

  /** For the plugin's own code alone. A package is loaded once, and its timers may serve the next version. */
  timers(): Record<'setTimeout' | 'setInterval', unknown> {
    const tracking = (real: typeof setTimeout, what: string): unknown => {
      const start = (work: (...args: unknown[]) => unknown, ms?: number, ...args: unknown[]): NodeJS.Timeout => {
        if (typeof work !== 'function') return real(work, ms)
        const site = siteIn(this.plugin)
        const fail = (error: unknown): never => {
          backInDsh(error)
          advise(this.plugin, error)
          if (this.plugin.raised(error)) clearTimeout(timer)
          willBeShown(error)
          throw error
        }
        const fire = (): void => {
          if (this.gone && !this.plugin.calls.size) return clearTimeout(timer)
          try {
            // Called from a frame of dsh's, `process.exit` would pass for dsh's own.
            if (work === process.exit) throw refusedEnd(this.plugin, site, `exit(${args.join()})`)
            const result = work.apply(timer, args)
            if (result instanceof Promise) void result.catch(fail)
          } catch (error) {
            fail(error)
          }
        }
        const timer = real(fire, ms)
        this.add({
          what,
          site,
          handle: timer,
          isOpen: () => !Reflect.get(timer, '_destroyed'),
          isHarmless: () => what === 'a timer' && !timer.hasRef(),
          close: () => clearTimeout(timer),
        })
        return timer
      }
      // This keeps what `util.promisify` looks for.
      return Object.setPrototypeOf(start, real)
    }
    const interval = setInterval as typeof setTimeout
    return { setTimeout: tracking(setTimeout, 'a timer'), setInterval: tracking(interval, 'an interval timer') }
  }

  addChild(child: ChildProcess, site: Site, detached: boolean): void {
    // One that a listener started, such as a push or a sound, is left to finish.
    const isService = this.phase !== 'later'
    this.add({
      what: 'a child process',
      site,
      handle: child,
      isOpen: () => child.pid !== undefined && child.exitCode === null && !child.signalCode && !child.killed,
      isHarmless: () => detached,
      settle: () => once(child, 'exit'),
      close: () => (isService && !detached ? child.kill() : child.unref()),
    })
  }

  private open(made: (phase: Phase) => boolean, kept: readonly unknown[]): Resource[] {
    return [...this.all].flatMap(([one, phase]) => (made(phase) && one.isOpen() && !holds(kept, one.handle) ? one : []))
  }

  private close(resources: readonly Resource[]): void {
    const forgotten = resources.filter((one) => !one.isHarmless?.())
    for (const one of resources) {
      this.all.delete(one)
      one.close()
    }
    for (const site of new Set(forgotten.map((one) => one.site))) {
      const what = listed([...new Set(forgotten.filter((one) => one.site === site).map((one) => one.what))])
      this.plugin.warn(site, `it left ${what} behind when it unloaded. Undo that in: ctx.effect(() => () => { … })`)
    }
  }
}
