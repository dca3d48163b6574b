// A plugin's start and its clean-ups.
import type { Context } from 'dsh'
import { advise } from './advice.ts'
import { isPromise } from './answers.ts'
import { enter } from './calls.ts'
import { backInDsh } from './loops.ts'
import { callerOf, siteIn, willBeShown, type Site, type Watched } from './watched.ts'

/** Less than the loader waits, since the services that the plugin uses cannot unload before it has. */
const CLEAN_UP_SECONDS = 8

export function guardStart<T>(plugin: Watched, apply: () => T): T {
  function fail(error: unknown): never {
    backInDsh(error)
    advise(plugin, error)
    willBeShown(error)
    throw error
  }
  function check(result: unknown): unknown {
    const { name, apply: inner } = typeof result === 'object' ? Object(result) : ({} as Record<string, unknown>)
    if (typeof name === 'string' && typeof inner === 'function')
      plugin.warn('', 'it exports a function that makes a plugin. Export the plugin itself, and give it a Config')
    return result
  }
  try {
    const result = apply()
    return (result instanceof Promise ? result.then(check, fail) : check(result)) as T
  } catch (error) {
    fail(error)
  }
}

/** One that fails or never ends is named, and the unloading goes on. */
export function guardCleanUp<T>(plugin: Watched, undo: T, site: Site = siteIn(plugin)): T {
  if (typeof undo !== 'function') return undo
  const { logger, kernel } = plugin.ctx
  function report(error: unknown): void {
    if (plugin.raised(error)) return plugin.tell()
    const text = kernel.explain(error)
    logger.error('%s', text.startsWith('plugin "') ? text : plugin.describe(site, `its clean-up failed: ${text}`))
  }
  return ((...args: unknown[]) => {
    try {
      const wait = { plugin, site, what: 'its clean-up', seconds: CLEAN_UP_SECONDS }
      const result = enter(wait, () => undo(...args), false)
      return isPromise(result) ? result.then(undefined, report) : undefined
    } catch (error) {
      report(error)
    }
  }) as T
}

type WithFiber = Context & { fiber: { effect(start: () => unknown, label?: string): unknown } }

export function guardedContext(plugin: Watched): object {
  function effect(this: WithFiber, start: () => unknown, label?: string): unknown {
    const site = callerOf(effect)?.site
    if (!site) return this.fiber.effect(start, label)
    const advice = 'It runs its function now, and what that returns on unload: ctx.effect(() => () => { … })'
    function check(undo: unknown): unknown {
      if (typeof undo === 'function') return guardCleanUp(plugin, undo, site)
      // A generator yields its clean-ups.
      if (typeof Object(undo).next === 'function') return undo
      plugin.warn(site!, `ctx.effect was given nothing to undo. ${advice}`)
    }
    return this.fiber.effect(() => {
      const undo = start()
      return undo instanceof Promise ? undo.then(check) : check(undo)
    }, label)
  }
  /** Cordis's own would go round `on`. */
  function once(this: Context, event: 'kernel/draining', listener: (...args: unknown[]) => void): () => void {
    const stop: () => void = this.on(event, (...args) => (stop(), listener(...args)))
    return stop
  }
  return { effect, once }
}
