// Finds the plugin that keeps the one thread busy, and makes its code throw.
import { closeSync, writeSync } from 'node:fs'
import { isatty } from 'node:tty'
import { getHeapStatistics } from 'node:v8'
import { isMainThread, Worker } from 'node:worker_threads'
import { STOP_SIGNALS, stopping, turnSeconds } from './limits.ts'
import { CELL, thread, type Asked } from './thread.ts'
import { framesBelow, isDsh, placeOf, type Place, type Watched } from './watched.ts'

const TICK_MS = 250
const BUSY_SECONDS = 20
/** For one that has looped before, or when the user wants it stopped. */
const SHORT_SECONDS = 1
/** Less than the loader gives a start, which it would end without naming the line. */
const START_SECONDS = 8
/** V8 aborts when one array passes about a gigabyte. */
const MOST_GROWTH = 700 * 2 ** 20
/** Ticks from the first try to stop it until dsh gives up. */
const LAST_TICK = 12

/** What `instrument` makes the code call. */
const hooks = globalThis as { __dshLoop?: () => void; __dshCall?: () => void; [look: symbol]: unknown }
const cells = new Int32Array(new SharedArrayBuffer(4 * Object.keys(CELL).length))
/** How many ticks of this stall each plugin has had. */
const ticks = new Map<Watched, number>()
const loopErrors = new WeakSet<object>()
const seen = new WeakSet<object>()
let heapAtFirst: number | undefined
let probed: Place | undefined
let thrown = false
let tries = 0
let lastSilent = 0
let started = false

export const isLoopError = (error: unknown): boolean => error instanceof Error && loopErrors.has(error)

export const isDebugged = (): boolean => Boolean(process.getBuiltinModule('node:inspector').url())

function disarm(): void {
  hooks.__dshLoop = hooks.__dshCall = undefined
  thrown = false
}

/** Control is back with dsh, so the plugin's other functions must run as usual. */
export function backInDsh(error?: unknown): void {
  if (isLoopError(error)) seen.add(error as Error)
  if (!thrown) return
  disarm()
  ticks.clear()
}

/** A signal that came during a loop would be missed by a thread that is still starting. It seldom is, by the first call. */
export function untilWatching(): void {
  if (!Atomics.load(cells, CELL.starting)) return
  Atomics.wait(cells, CELL.starting, 1, 1000)
  cells[CELL.starting] = 0
}

/** What lies above this on the stack is not the doing of the listener below it. */
export function passedOnByPlugin<T>(next: () => T): T {
  return next()
}

const holdsKeys = (): number => Number(isatty(0) && process.stdin.isRaw)

/** Around a synchronous wait for a program, which only the program's end can cut short. */
export function inProgram<T>(interactive: boolean, wait: () => T, ended: () => void): T {
  cells[CELL.inProgram] = 1
  // The keys may be meant for the program, such as an editor.
  cells[CELL.readKeys] = interactive ? 0 : holdsKeys()
  try {
    return wait()
  } finally {
    cells[CELL.readKeys] = 0
    if (!Atomics.exchange(cells, CELL.inProgram, 0)) ended()
  }
}

function limitOf(plugin: Watched, starting: boolean): number {
  const given = Number(plugin.ctx.kernel.env.DSH_PLUGIN_BUSY_SECONDS || NaN)
  if (given === 0 || isDebugged()) return Infinity
  const usual = plugin.looped ? SHORT_SECONDS : given > 0 ? given : BUSY_SECONDS
  const own = [...plugin.calls].map(({ timeout }) => (timeout === 0 ? Infinity : (timeout ?? 0)))
  const most = starting ? START_SECONDS : Math.max(turnSeconds(plugin), SHORT_SECONDS)
  return Math.min(Math.max(usual, ...own), most)
}

/** A loop that fills an array ends the process long before its time is up. */
function isFillingMemory(): boolean {
  const { used_heap_size: used, heap_size_limit: most } = getHeapStatistics()
  heapAtFirst ??= used
  return used - heapAtFirst > Math.min(MOST_GROWTH, (most - heapAtFirst) / 2)
}

/** A chain of promises is seldom caught in the plugin's own code, so the next function that it calls owns up. */
function probe(): void {
  disarm()
  const frames = framesBelow(probe, 200)
  if (!frames.some(isDsh)) probed = frames[0] && placeOf(frames[0])
}

/** Runs between two instructions of other code, so it must not log or dispatch. `silent` counts the stall's ticks. */
function look(asked: Asked, silent: number): void {
  Atomics.add(cells, CELL.looks, 1)
  if (silent <= lastSilent) reset()
  lastSilent = silent
  const frames = framesBelow(look, 200)
  const first = frames.find((frame) => placeOf(frame) || frame.getFunctionName() === passedOnByPlugin.name)
  const place = (first && placeOf(first)) ?? probed
  probed = undefined
  if (!place) return void (tries || (hooks.__dshLoop = hooks.__dshCall = probe))

  const { plugin } = place
  cells[CELL.readKeys] = holdsKeys()
  ticks.set(plugin, (ticks.get(plugin) ?? 0) + 1)
  const seconds = ((ticks.get(plugin)! + 1) * TICK_MS) / 1000
  const starting = frames.some((frame) => frame.getFileName() === 'evalmachine.<anonymous>')
  const limit = limitOf(plugin, starting)
  const filling = limit <= BUSY_SECONDS && isFillingMemory()
  const overdue = filling || seconds >= limit
  if (!overdue && !(asked && seconds >= SHORT_SECONDS)) return void (tries = 0)

  const what = `it kept dsh busy ${filling ? 'and filled its memory' : overdue ? `for ${Math.round(seconds)} s` : 'when asked to stop'}`
  const advice = 'End the loop, or let long work await a timer or run in a worker'
  function stop(): void {
    const here = framesBelow(stop, 1).map(placeOf)[0]
    if (here?.plugin !== plugin) return
    const error = plugin.fault(here.site, `${what}, so it was stopped here. ${advice}`, asked > 0)
    plugin.looped ||= overdue
    loopErrors.add(error)
    const calls = [...plugin.calls]
    setImmediate(() => seen.has(error) || calls.forEach((call) => (call.lost = true)))
    thrown = true
    throw error
  }
  // Loops first, since the line of a loop says more than that of a function which it calls.
  hooks.__dshLoop = stop
  hooks.__dshCall = tries++ ? stop : undefined
  const inDsh = frames.slice(0, first && frames.indexOf(first)).some(isDsh)
  if (tries < LAST_TICK || starting || inDsh || !(overdue || asked === 2)) return
  const why = 'in code that cannot be interrupted safely, such as a regular expression or a package'
  giveUp(plugin.describe(place.site, `${what}, ${why}`), overdue ? 1 : 130)
}

function giveUp(text: string, code: number): void {
  disarm()
  const advice = 'dsh has to exit. The session is saved: mend the plugin or add --safe-mode, and go on with --continue'
  // Last, when the terminal has been given back. Node would add that it waits for a debugger.
  process.on('exit', () => (writeSync(2, `dsh: ${text}.\n${advice}\n`), closeSync(2)))
  process.exit(code)
}

function reset(): void {
  disarm()
  ticks.clear()
  probed = heapAtFirst = undefined
  cells[CELL.readKeys] = tries = lastSilent = 0
}

/** Starts the thread, once for the process. */
export function watchLoops({ ctx }: Watched): void {
  if (started || !isMainThread) return
  started = true
  cells[CELL.starting] = 1
  disarm()
  hooks[Symbol.for('dsh.look')] = look
  const worker = new Worker(`(${thread})(require)`, {
    eval: true,
    execArgv: ['--expose-internals'],
    env: {},
    workerData: { cells, cell: CELL, tickMs: TICK_MS },
    resourceLimits: { maxYoungGenerationSizeMb: 1 },
  })
  worker.on('error', (error) => ctx.logger.warn('an endless loop in a plugin will not be stopped: %s', error.message))
  worker.on('message', ({ keys, signalled }: { keys?: Uint8Array; signalled?: true }) => {
    Atomics.add(cells, CELL.beats, 1)
    reset()
    if (keys) process.stdin.push(Buffer.from(keys))
    if (signalled) stopping.since = performance.now()
  })
  worker.unref()
  // The thread listens only while this one does, or a signal that nobody handles would no longer end the process.
  function mirror(name: string | symbol, more: number): void {
    if (STOP_SIGNALS.includes(name)) worker.postMessage({ name, heard: process.listenerCount(name) + more > 0 })
  }
  process.on('newListener', (name) => mirror(name, 1)).on('removeListener', (name) => mirror(name, 0))
  for (const name of STOP_SIGNALS) mirror(name, 0)
}
