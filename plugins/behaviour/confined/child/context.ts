// A confined plugin's `ctx`.
import { format } from 'node:util'
import type { Context, Dispose, Json, JsonObject, Plugin } from 'dsh'
import { listOf } from '../../../lib/json.ts'
import { EVENTS, type CallData } from '../protocol.ts'
import { callOf } from './agent.ts'
import type { Runtime, Serving } from './runtime.ts'
import { SERVICES } from './services.ts'

type Listener = (...args: unknown[]) => unknown

const LOCAL = ['agent/open', 'agent/close', 'session/event']
const WATERFALLS = ['agent/pre-step', 'tools/pre-execute', 'tools/execute', 'tools/post-execute']

function argumentsOf(runtime: Runtime, name: string, { call, step, more }: JsonObject, serving: Serving): unknown[] {
  const { agent, link } = runtime
  const stepOf = (given: JsonObject): object => ({
    ...given,
    agent,
    signal: serving.signal,
    get turn() {
      return agent.session.state.turn
    },
  })
  const subject = call ? callOf(runtime, call as CallData, serving) : step ? stepOf(step as JsonObject) : agent
  const next = async (): Promise<unknown> => (await link.ask('next', { of: serving.id })) ?? undefined
  return [subject, ...listOf(more), ...(WATERFALLS.includes(name) ? [next] : [])]
}

function listen(runtime: Runtime, name: string, listener: Listener): Dispose {
  if (!(EVENTS as readonly string[]).includes(name)) throw runtime.refusal(`listen to ${name}`)
  if (!LOCAL.includes(name)) {
    const handle = (_: string, params: JsonObject, serving: Serving): unknown =>
      listener(...argumentsOf(runtime, name, params, serving))
    return runtime.register('listener', name, {}, handle).dispose
  }
  // Once the log has been read, dsh says when it grows.
  if (name === 'session/event') void runtime.agent.session.events
  const entry = { name, listener }
  runtime.local.add(entry)
  return () => void runtime.local.delete(entry)
}

export class Contexts {
  /** The plugins that were started as parts of this one. */
  private readonly parts: Promise<unknown>[] = []
  private readonly kept = new Map<string, unknown>()

  constructor(
    private readonly runtime: Runtime,
    private readonly pluginOf: (given: unknown) => Plugin,
  ) {}

  /** Starts the plugin, and returns what unloads it. */
  async run(plugin: Plugin, config: unknown): Promise<Dispose> {
    const undo = new Set<Dispose>()
    await this.apply(plugin, config, undo)
    for (const part of this.parts) await part
    return () => this.undo(undo)
  }

  service(name: string, undo = new Set<Dispose>()): object {
    const { runtime } = this
    const build = SERVICES.get(name)
    if (!build) throw runtime.refusal(`use the service "${name}"`)
    return runtime.only(
      `ctx.${name}`,
      build(runtime, (dispose) => this.own(undo, dispose)),
    )
  }

  private own(undo: Set<Dispose>, dispose: Dispose): Dispose {
    undo.add(dispose)
    return () => (undo.delete(dispose) ? dispose() : undefined)
  }

  private async undo(undo: Set<Dispose>): Promise<void> {
    const all = [...undo].toReversed()
    undo.clear()
    await Promise.allSettled(all.map(async (dispose) => dispose()))
  }

  private async apply(plugin: Plugin, config: unknown, undo: Set<Dispose>): Promise<void> {
    const result = await plugin.apply(this.contextFor(plugin.inject ?? [], undo) as never, config as never)
    if (typeof result === 'function') undo.add(result as Dispose)
  }

  private contextFor(inject: readonly string[], undo: Set<Dispose>): Context {
    const { runtime, kept } = this
    const { start, kernel } = runtime
    const refuse = (what: string) => () => {
      throw runtime.refusal(what)
    }
    const logger =
      (level: string) =>
      (first: unknown, ...rest: unknown[]) =>
        runtime.log(level, first instanceof Error ? kernel.explain(first) : format(first, ...rest))
    const plugin = (given: unknown, config?: Json): object => {
      const part = this.pluginOf(given)
      const checked = part.Config ? kernel.check(part.Config, config) : { value: config }
      if ('problem' in checked) throw new Error(checked.problem)
      const own = new Set<Dispose>()
      this.parts.push(this.apply(part, checked.value, own))
      return { dispose: this.own(undo, () => this.undo(own)) }
    }
    const ctx = {
      ...Object.fromEntries(inject.map((name) => [name, this.service(name, undo)])),
      kernel: runtime.only('ctx.kernel', {
        ...kernel,
        version: start.version,
        cwd: start.header.cwd,
        env: process.env,
        dirs: runtime.only('ctx.kernel.dirs', { home: start.home }),
      }),
      scope: runtime.agent.scope,
      row: runtime.only('ctx.row', {
        id: start.row,
        order: 0,
        origin: () => undefined,
        run: (work: () => unknown) => work(),
        keep(key: string, create: () => unknown, destroy?: (value: unknown) => Promise<void>): unknown {
          if (!kept.has(key)) undo.add(() => destroy?.(kept.get(key)))
          return kept.has(key) ? kept.get(key) : kept.set(key, create()).get(key)
        },
      }),
      logger: Object.fromEntries(['error', 'warn', 'info', 'debug'].map((level) => [level, logger(level)])),
      on: (name: string, listener: Listener) => this.own(undo, listen(runtime, name, listener)),
      effect: (begin: () => Dispose | Iterable<Dispose>) => {
        const made = begin()
        const all = new Set(typeof made === 'function' ? [made] : (made ?? []))
        return this.own(undo, () => this.undo(all))
      },
      get: (name: string) => this.service(name, undo),
      plugin,
      inject: (names: readonly string[], apply: unknown) => plugin({ inject: [...inject, ...names], apply }),
      provide: refuse('provide or replace a service'),
      ...Object.fromEntries(
        ['emit', 'parallel', 'serial', 'waterfall'].map((mode) => [mode, refuse('dispatch an event')]),
      ),
    }
    for (const name of [...SERVICES.keys()].filter((one) => !inject.includes(one))) {
      const get = (): never => {
        throw new Error(`cannot get property "${name}" without inject`)
      }
      Object.defineProperty(ctx, name, { get })
    }
    return runtime.only('ctx', ctx) as unknown as Context
  }
}
