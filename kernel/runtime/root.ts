// Cordis's root context, taught about scopes: where a service is visible, and in what order listeners run.
import { Context as Cordis, type EventOptions } from 'cordis'
import type { BaseContext, Dispatcher, Kernel, Scope } from './context.ts'
import { within } from './gate.ts'
import { supervisors, type Listener } from './supervisor.ts'

/** Cordis's context, with what the kernel adds to it. */
export type Inner = Cordis & Pick<BaseContext, 'kernel' | 'scope' | 'row'>

/** The `this` of a dispatch. */
interface Carrier {
  [Cordis.filter]?: (listener: Inner) => boolean
  /** An `emit`, whose listeners' errors must not reach the emitter. */
  notifying?: boolean
}

const depth = (scope: Scope | undefined): number => (scope ? 1 + depth(scope.parent) : 0)

function byRank(a: { ctx: Cordis; prepend?: boolean }, b: typeof a): number {
  const [x, y] = [a.ctx as Inner, b.ctx as Inner]
  const first = Number(Boolean(b.prepend)) - Number(Boolean(a.prepend))
  return first || depth(x.scope) - depth(y.scope) || x.row?.order - y.row?.order || 0
}

/**
 * The dispatcher itself. A context hands out a proxy of it, and looks up its own methods such as `get` as it does a
 * service, with a stack trace made ready each time. Both cost more than most listeners do.
 */
const eventsOf = (ctx: Cordis): Cordis['events'] => unproxied(ctx.events)
const unproxied = <T extends object>(service: T): T => Reflect.get(service, Symbol.for('cordis.original')) as T

/** For what a context has that never changes. */
function remembered<T>(read: (ctx: Inner) => T): (ctx: Inner) => T {
  const known = new WeakMap<Inner, T>()
  return (ctx) => known.get(ctx) ?? known.set(ctx, read(ctx)).get(ctx)!
}
const scopeOf = remembered((ctx) => ctx.scope)
/** What `ctx.reflect` is, without the proxy. */
const reflectOf = remembered(({ reflect }): Cordis['reflect'] =>
  Object.create(unproxied(reflect), { ctx: { value: reflect.ctx } }),
)

export function createRoot(kernel: Kernel): Inner {
  const root = new Cordis()
  const events = eventsOf(root)
  const hooks = events._hooks
  scopeServices(root)
  return root.extend({
    kernel,
    get(this: Inner, name: string, strict?: boolean): unknown {
      return reflectOf(this).get(name, strict)
    },
    parallel: events.parallel.bind(events),
    serial: events.serial.bind(events),
    waterfall: events.waterfall.bind(events),
    emit(name: string, ...args: unknown[]): void {
      events.emit({ notifying: true } satisfies Carrier, name, ...args)
    },
    on(this: Inner, name: string, given: Listener, options?: EventOptions): () => void {
      const report = (error: unknown): void =>
        this.logger.error('a listener of %s failed: %s', name, kernel.explain(error))
      const { row } = this
      const listener = supervisors.get(row)?.listener(name, given) ?? given
      const call = (args: unknown[]): unknown => (row ? row.run(() => listener(...args)) : listener(...args))
      function announce(value: unknown): unknown {
        if (value instanceof Promise) return value.then(announce)
        events.emit({ notifying: true } satisfies Carrier, 'kernel/answer', name, row?.id, value)
        return value
      }
      function guarded(this: Carrier | null, ...args: unknown[]): unknown {
        if (!this?.notifying) return hooks['kernel/answer'] ? announce(call(args)) : call(args)
        try {
          const result = call(args)
          if (result instanceof Promise) result.catch(report)
        } catch (error) {
          report(error)
        }
      }
      // `events.on` would put a proxy round the listener, to rebind services among its arguments. No event passes one.
      const dispose = this.events['register'](`ctx.on("${name}")`, name, guarded, options ?? {})
      // Cordis keeps the order of registration, which a reload would change. At boot most arrive in their place.
      const all = hooks[name] ?? []
      const inPlace = !options && all.length > 1 && byRank(all.at(-2)!, all.at(-1)!) <= 0
      if (!inPlace) all.sort(byRank)
      return dispose
    },
  }) as Inner
}

/** Isolates a service that is provided below the host, so each realm can have its own, and shadow the host's. */
function scopeServices(root: Cordis): void {
  const { provide } = root.reflect.constructor.prototype as Cordis['reflect']
  root.reflect.provide = function (this: Cordis['reflect'], name, value, check) {
    const ctx = this.ctx as Inner
    const labels = scopeLabels.get(ctx.scope)
    const alreadyPrivate = !labels || Object.hasOwn(labels, name) || ctx[Cordis.isolate][name] !== labels[name]
    if (alreadyPrivate) return provide.call(this, name, value, check)
    return ctx.fiber.effect(function* () {
      labels[name] = Symbol(name)
      yield () => {
        delete labels[name]
        root.reflect.notify([name], () => true)
      }
      yield provide.call(ctx.reflect, name, value, check)
    })
  }
}

const scopeLabels = new WeakMap<Scope, Record<string, symbol>>()

/** The context that a scope's rows extend. */
export function scopeContext(parent: Inner, scope: Scope): Inner {
  const labels: Record<string, symbol> = Object.create(parent[Cordis.isolate])
  if (scope.parent) scopeLabels.set(scope, labels)
  return parent.extend({ scope, [Cordis.isolate]: labels })
}

/** Dispatches to the listeners in `scope` and above. */
export function scopeDispatcher(ctx: Inner, scope: Scope): Dispatcher & Pick<Scope, 'listeners'> {
  const events = eventsOf(ctx)
  const carrier: Carrier = { [Cordis.filter]: (listener) => within(scope, scopeOf(listener)) }
  const notifier: Carrier = { ...carrier, notifying: true }
  return {
    emit: events.emit.bind(events, notifier),
    parallel: events.parallel.bind(events, carrier),
    serial: events.serial.bind(events, carrier),
    waterfall: events.waterfall.bind(events, carrier),
    listeners: (name) =>
      (events._hooks[name] ?? [])
        .filter((hook) => within(scope, scopeOf(hook.ctx as Inner)))
        .map((hook) => ({ by: (hook.ctx as Inner).row?.id, call: hook.callback.bind(carrier) as never })),
  }
}
