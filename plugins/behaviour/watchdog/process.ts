// The process is shared, so what a plugin does to it is watched. Calls from any other code pass through unchanged.
import childProcess, { ChildProcess } from 'node:child_process'
import fs, { type FSWatcher } from 'node:fs'
import { Server } from 'node:net'
import { constants } from 'node:os'
import { refusedEnd } from './advice.ts'
import { leftoversOf, type Resource } from './leftovers.ts'
import { STOP_SIGNALS } from './limits.ts'
import { inProgram } from './loops.ts'
import { callerOf, everyWatched, framesBelow, isDsh, type Place } from './watched.ts'

type Handler = (...args: unknown[]) => unknown
type Instead = (place: Place, real: Handler, args: unknown[], self: unknown) => unknown

const pluginListeners = new WeakSet<object>()
let exiting = false

/** Has `instead` answer a plugin's calls of a method. */
function intercept(target: object, key: string, instead: Instead, find = callerOf): void {
  const real = Reflect.get(target, key) as Handler
  function method(this: unknown, ...args: unknown[]): unknown {
    const place = find(method)
    return place ? instead(place, real.bind(this), args, this) : real.apply(this, args)
  }
  Reflect.set(target, key, method)
}

/** The same, or the plugin whose work led to a package's callback, which has no frame of the plugin's below it. */
function causeOf(above: Function): Place | undefined {
  const place = callerOf(above)
  const files = framesBelow(above, 16).filter((frame) => !/^(node:|$)/.test(frame.getFileName() ?? ''))
  // Any other code is dsh's, or that of a program which embeds it.
  if (place || files.some((frame) => isDsh(frame) || !frame.getFileName()!.includes('node_modules'))) return place
  const plugin = everyWatched().findLast(({ id, owner }) => owner() === id)
  return plugin && { plugin, site: '' }
}

function track({ plugin, site }: Place, resource: Omit<Resource, 'site'>): void {
  leftoversOf.get(plugin)!.add({ ...resource, site })
}

function refuseEnds(): void {
  for (const key of ['exit', 'abort']) {
    const refuse: Instead = ({ plugin, site }, real, args) => {
      if (exiting) return
      if (plugin.ownsProcess) return real(...args)
      throw refusedEnd(plugin, site, `${key}(${args.join()})`)
    }
    intercept(process, key, refuse, causeOf)
  }
  intercept(process, 'chdir', ({ plugin, site }, real, args) => {
    if (plugin.ownsProcess) return real(...args)
    const advice = 'Resolve paths against agent.cwd, and give a program its own cwd'
    throw plugin.fault(site, `it called process.chdir, which would move every session and plugin. ${advice}`)
  })
}

/** A plugin's listener must not keep a signal from dsh, or change the exit code. */
function contained({ plugin }: Place, name: string | symbol, listener: Handler): Handler {
  return (...args) => {
    const { exitCode } = process
    exiting = name === 'exit'
    try {
      listener(...args)
    } catch (error) {
      if (!plugin.raised(error)) plugin.ctx.logger.warn('%s', plugin.ctx.kernel.explain(error))
    }
    process.exitCode = exitCode
    if (exiting || plugin.ownsProcess) return
    // Having a listener has switched off the default, which is to end the process.
    const heard = process.rawListeners(name as NodeJS.Signals).some((one) => !pluginListeners.has(one))
    if (!heard) process.exit(128 + constants.signals[name as NodeJS.Signals])
  }
}

function trackListeners(): void {
  for (const key of ['on', 'addListener', 'once', 'prependListener', 'prependOnceListener']) {
    intercept(process, key, (place, _, [event, given]) => {
      const [name, listener] = [event as NodeJS.Signals, given as Handler]
      const inner = event === 'exit' || STOP_SIGNALS.includes(name) ? contained(place, name, listener) : listener
      const wrapper = (...args: unknown[]): unknown => (/once/i.test(key) && process.off(name, wrapper), inner(...args))
      // By this field Node finds it when the plugin removes its own function.
      pluginListeners.add(Object.assign(wrapper, { listener }))
      // Before dsh's, which may stop listening as it hears a signal.
      process[key.startsWith('prepend') || STOP_SIGNALS.includes(name) ? 'prependListener' : 'on'](name, wrapper)
      // A package's listener is there once for the process, and serves the plugin's next version too.
      if (!place.direct) return process
      track(place, {
        what: `a listener of process's ${String(name)}`,
        handle: listener,
        isOpen: () => process.rawListeners(name).includes(wrapper),
        // It may be the plugin's only clean-up.
        close: () => void (event !== 'exit' && process.off(name, wrapper)),
      })
      return process
    })
  }
}

function trackHandles(): void {
  intercept(Server.prototype, 'listen', (place, real, args, self) => {
    const server = self as Server
    track(place, { what: 'a server', handle: server, isOpen: () => server.listening, close: () => server.close() })
    return real(...args)
  })
  intercept(fs, 'watch', (place, real, args) => {
    const watcher = real(...args) as FSWatcher
    const isOpen = (): boolean => Boolean(Reflect.get(watcher, '_handle'))
    track(place, { what: 'a file watcher', handle: watcher, isOpen, close: () => watcher.close() })
    return watcher
  })
  intercept(fs, 'watchFile', (place, real, args) => {
    const watcher = real(...args) as fs.StatWatcher
    const listener = args.at(-1) as fs.StatsListener
    const isOpen = (): boolean => watcher.listeners('change').includes(listener)
    track(place, {
      what: 'a file watcher',
      handle: watcher,
      isOpen,
      close: () => fs.unwatchFile(args[0] as string, listener),
    })
    return watcher
  })
  intercept(ChildProcess.prototype, 'spawn', ({ plugin, site }, real, args, child) => {
    leftoversOf.get(plugin)!.addChild(child as ChildProcess, site, Boolean(Object(args[0]).detached))
    return real(...args)
  })
  for (const key of ['execSync', 'execFileSync', 'spawnSync']) {
    intercept(childProcess, key, ({ plugin, site }, real, args) =>
      inProgram(
        args.some((one) => [Object(one).stdio].flat().some((to) => to === 'inherit' || to === 0)),
        () => real(...args),
        () => plugin.warn(site, `its ${key} held dsh up when asked to stop, so the program was ended. Await execFile`),
      ),
    )
  }
}

/** A bell or a desktop notice, which shows no text. */
// oxlint-disable-next-line no-control-regex
const SIGNAL_TO_TERMINAL = /^(\x07|\x1b\][^\x07\x1b]*(\x07|\x1b\\))+$/

/** Sends what a plugin writes to this stream where its `console.error` goes. */
function divert(stream: NodeJS.WriteStream): void {
  intercept(stream, 'write', ({ plugin }, real, args) => {
    const text = Buffer.from(args[0] as string).toString()
    if (plugin.ownsProcess || (stream.isTTY && SIGNAL_TO_TERMINAL.test(text))) return real(...args)
    console.error('%s', text.replace(/\n$/, ''))
    const done = args.at(-1)
    if (typeof done === 'function') process.nextTick(done)
    return true
  })
}

let watching = false

/** Once for the process. `reserved` are the streams that carry a screen or JSON. */
export function watchProcess(reserved: readonly ('stdout' | 'stderr')[]): void {
  if (watching) return
  watching = true
  refuseEnds()
  trackListeners()
  trackHandles()
  for (const name of reserved) divert(process[name])
}
