// What stands between dsh and each function that a plugin has handed over.
import type { Tool } from '../../core/tools/contract.ts'
import { isPromise, problemWith } from './answers.ts'
import { backInDsh, isLoopError, passedOnByPlugin } from './loops.ts'
import { namesOf, type EventInfo } from './names.ts'
import { bounded, subjectOf, type Wait } from './waits.ts'
import { siteIn, willBeShown, type Site, type Watched } from './watched.ts'

type Handler = (...args: unknown[]) => unknown

/** As long as a tool has. */
const LISTENER_SECONDS = 600
const CLOSING_SECONDS = 10
/** It is their job to wait. */
const PATIENT = /^(model\/stream|tools\/(approve|start|execute)|approval\/|eval\/|agent\/turn-stopping|control\/main)/
const CLOSING = /^(agent\/close|kernel\/stopping)$/
/** Leaving out `next()` and returning nothing is how these are answered. */
const ANSWERED_BY_NOTHING = /^(kernel\/log|agent\/request-error)$/
/** No permission hangs on these, and much else does, so dsh goes on without a listener that is wrong. */
const DISPENSABLE = /^(kernel\/(message|log)|session\/append|control\/|agent\/(pre-step|progress|turn-stopping))/

/** Calls the plugin. `shown` says that an error will reach the user. */
function enter(wait: Wait, work: () => unknown, shown: boolean): unknown {
  const { calls } = wait.plugin
  function fail(error: unknown): never {
    backInDsh()
    if (shown) willBeShown(error)
    throw error
  }
  backInDsh()
  calls.add(wait)
  let result: unknown
  try {
    result = work()
  } catch (error) {
    fail(error)
  } finally {
    if (!isPromise(result)) calls.delete(wait)
  }
  if (!isPromise(result)) return result
  return bounded(wait, result)
    .catch(fail)
    .finally(() => calls.delete(wait))
}

/** For a function that is called again and again, and that nothing waits for: one loop switches it off. */
export function untilItLoops(work: Handler): Handler {
  let off = false
  function fail(error: unknown): never {
    backInDsh()
    off ||= isLoopError(error)
    willBeShown(error)
    throw error
  }
  return function (this: unknown, ...args) {
    if (off) return
    backInDsh()
    try {
      const result = work.apply(this, args)
      return result instanceof Promise ? result.catch(fail) : result
    } catch (error) {
      fail(error)
    }
  }
}

const then = (value: unknown, use: (value: unknown) => unknown): unknown =>
  isPromise(value) ? value.then(use) : use(value)

export function guardListener(plugin: Watched, event: string, listener: Handler, site: Site): Handler {
  const info = namesOf(plugin.ctx.kernel).events[event]
  const what = `its listener of ${event}`
  if (typeof listener !== 'function') throw new Error(`ctx.on takes an event's name and a function`)
  if (!info) return listener
  if (listener.length > info.parameters.length)
    plugin.warn(site, `${what} has too many parameters. It is given (${info.parameters.join(', ')})`)
  const heed = (value: unknown): unknown => {
    const { kind, stop, block } = Object(value)
    if (kind === 'deny' || typeof stop === 'string' || block === true)
      plugin.warn(site, `what ${what} returns is ignored. Refuse a call in tools/guard, or a step in agent/pre-step`)
    return value
  }
  if (info.mode === 'emit') return untilItLoops((...args) => then(listener(...args), heed))

  const seconds = CLOSING.test(event) ? CLOSING_SECONDS : PATIENT.test(event) ? undefined : LISTENER_SECONDS
  // The turn's work is done by then, and its answer must not be lost to a listener that was cut off.
  const optional = event === 'agent/turn-pausing' || CLOSING.test(event)
  const shown = /^(agent|model)\//.test(event) && !optional && event !== 'agent/pre-step'
  return (...args) => {
    const wait: Wait = { plugin, site, what, seconds, main: event === 'control/main', ...subjectOf(args) }
    if (info.mode !== 'parallel') return answer(wait, event, info, listener, args, shown)
    const work = async (): Promise<unknown> =>
      then(
        enter(wait, () => listener(...args), shown),
        heed,
      )
    return work().catch((error: unknown) => {
      if (!optional || !plugin.raised(error)) throw error
    })
  }
}

/** Calls a listener of a serial or waterfall event, and sees that its answer is one. */
function answer(
  wait: Wait,
  event: string,
  info: EventInfo,
  listener: Handler,
  args: unknown[],
  shown: boolean,
): unknown {
  const { plugin, site, what } = wait
  const inner = info.mode === 'waterfall' ? (args.pop() as () => unknown) : undefined
  let passed: { value: unknown } | undefined
  function next(...given: unknown[]): unknown {
    if (given.length && given.some((one, index) => one !== args[index]))
      plugin.warn(site, `${what} gives next() an argument, which is ignored. Return the value that you want`)
    if (passed) throw new Error(`${what} called next() twice. Call it once, and keep what it returns`)
    passed = { value: undefined }
    const value = (passed.value = passedOnByPlugin(inner!))
    if (!isPromise(value)) return value
    const back = (): void => void (wait.passedOn = false)
    wait.passedOn = true
    value.then(back, back)
    return value
  }

  function refuse(problem: string): unknown {
    if (DISPENSABLE.test(event)) {
      plugin.warn(site, `${what} ${problem}`)
      return passed ? passed.value : inner?.()
    }
    const error = plugin.fault(site, `${what} ${problem}`)
    if (shown) willBeShown(error)
    throw error
  }

  function check(value: unknown): unknown {
    if (inner && value === undefined) {
      if (ANSWERED_BY_NOTHING.test(event) && !wait.passedOn) return
      if (!passed) return refuse('neither called next() nor returned an answer. End it with: return next()')
      // Where nothing is an answer, one that has seen the rest's may mean to overrule it.
      const overrules = info.returns.includes('void') && !wait.passedOn
      return then(passed.value, (rest) => {
        if (rest !== undefined) plugin.warn(site, `${what} dropped what next() returned. Write: return next()`)
        return overrules ? undefined : rest
      })
    }
    const problem = event === 'kernel/log' ? undefined : problemWith(value, info, passed?.value)
    if (problem) return refuse(problem)
    return inner ? value : value || undefined
  }

  const result = enter(wait, () => (inner ? listener(...args, next) : listener(...args)), shown)
  if (info.async) return then(result, check)
  if (isPromise(result)) result.then(undefined, () => {})
  return check(result)
}

/** The object with one method replaced. Its own methods may use private fields. */
function replacing<T extends object>(target: T, key: string, method: Handler): T {
  const get = (_: T, name: string | symbol): unknown => {
    const value = name === key ? method : Reflect.get(target, name)
    return typeof value === 'function' && !Object.hasOwn(target, name) ? value.bind(target) : value
  }
  return new Proxy({ ...target }, { get })
}

/** `noun` is that of the registry. */
export function guardRegistered(plugin: Watched, noun: string, name: string, value: unknown): unknown {
  const base = { plugin, site: siteIn(plugin), what: `its ${noun} "${name}"` }
  const guarded =
    (work: Handler, more: Partial<Wait>, shown = true): Handler =>
    (...args) =>
      enter({ ...base, ...subjectOf(args), ...more }, () => work(...args), shown)
  if (typeof value === 'function') {
    if (noun === 'prompt part') return guarded(value as Handler, { seconds: LISTENER_SECONDS })
    return /^(status|panel|mode|presenter)$/.test(noun) ? untilItLoops(value as Handler) : value
  }
  const { tool, run } = Object(value) as { tool?: Tool; run?: Handler }
  if (noun === 'command' && run) return replacing(value as object, 'run', guarded(run.bind(value), { command: true }))
  if (noun !== 'tool' || !tool) return value
  const execute = guarded(tool.execute.bind(tool) as Handler, { nameOnly: true, timeout: tool.timeout }, false)
  return { ...(value as object), tool: replacing(tool, 'execute', execute) }
}
