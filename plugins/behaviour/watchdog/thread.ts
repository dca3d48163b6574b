// The worker thread. It notices that the main thread does not answer, and has it run `look` in the middle of whatever it
// is doing. It also hears the signals and keys that a busy main thread cannot.

/** The cells of the memory that the two threads share. */
export const CELL = {
  /** Raised by the main thread: from its event loop, and from `look`. */
  beats: 0,
  looks: 1,
  /** 1 while a plugin holds up a terminal in raw mode. */
  readKeys: 2,
  /** 1 while a plugin waits in `execSync` or the like, where nothing can interrupt it. Cleared to end that. */
  inProgram: 3,
  /** 1 until the worker hears signals. */
  starting: 4,
} as const

/** What the user has asked for: nothing, to interrupt (Esc), or to stop (Ctrl-C or a signal). */
export type Asked = 0 | 1 | 2

/** It is sent to the worker as text, so it uses nothing from outside itself. */
export function thread(require: NodeJS.Require): void {
  const { parentPort, workerData } = require('node:worker_threads') as typeof import('node:worker_threads')
  const { cells, cell, tickMs } = workerData as { cells: Int32Array; cell: typeof CELL; tickMs: number }
  const port = parentPort!
  const { Session } = require('node:inspector') as typeof import('node:inspector')
  const { readSync, writeSync } = require('node:fs') as typeof import('node:fs')
  const { spawnSync } = require('node:child_process') as typeof import('node:child_process')
  let [beats, looks, silent, asked, askedTicks] = [-1, -1, 0, 0, 0]

  function ask(level: number): void {
    asked = Math.max(asked, level)
    askedTicks = 0
  }

  function ready(): void {
    Atomics.store(cells, cell.starting, 0)
    Atomics.notify(cells, cell.starting)
  }

  function signalled(): void {
    ask(2)
    port.postMessage({ signalled: true })
  }

  // Node offers signals to the main thread alone, though libuv delivers them to every loop that listens.
  const signals = require('internal/process/signal') as Record<`${'start' | 'stop'}ListeningIfSignal`, () => void>
  process.on('newListener', signals.startListeningIfSignal).on('removeListener', signals.stopListeningIfSignal)
  port.on('message', ({ name, heard }: { name: string; heard: boolean }) => {
    if (heard !== process.listenerCount(name) > 0) process[heard ? 'on' : 'off'](name, signalled)
    if (Atomics.load(cells, cell.starting)) setImmediate(ready)
  })

  function readKeys(): void {
    const buffer = Buffer.alloc(4096)
    try {
      const keys = buffer.subarray(0, readSync(0, buffer))
      // Plain, and as the kitty protocol and xterm's modifyOtherKeys send them.
      const text = keys.toString().replaceAll('\x1b', '^')
      if (text.includes('\x03') || /\^\[(99(:\d*)*;5(:1)?u|27;5;99~)/.test(text)) ask(2)
      else if (/^\^(\[27(;1(:1)?)?u)?$/.test(text)) ask(1)
      port.postMessage({ keys })
    } catch {
      // Nothing has been typed.
    }
  }

  /** Ends the newest child, which is the one that is waited for, and all that it started. */
  function endProgram(parent: number, ...flags: string[]): void {
    const found = spawnSync('pgrep', [...flags, '-P', String(parent)], { encoding: 'utf8' }).stdout ?? ''
    for (const pid of found.split('\n').filter(Boolean).map(Number)) {
      endProgram(pid)
      try {
        process.kill(pid, 'SIGKILL')
      } catch {
        // It has ended with its children.
      }
    }
  }

  setInterval(() => {
    // Ticks are counted, and not time, so a stop signal or a laptop's sleep adds nothing.
    silent = Atomics.load(cells, cell.beats) === beats ? silent + 1 : 0
    beats = Atomics.load(cells, cell.beats)
    if (++askedTicks * tickMs > (silent ? Infinity : 3000)) asked = 0
    if (!silent) return port.postMessage({})
    if (silent < 2) return
    if (Atomics.load(cells, cell.readKeys)) readKeys()
    if (asked && Atomics.exchange(cells, cell.inProgram, 0)) endProgram(process.pid, '-n')
    if (Atomics.load(cells, cell.looks) === looks) {
      // It is in a system call or in native code. The log is safe from a kill at any moment.
      if (asked < 2 || Math.min(silent, askedTicks) * tickMs < 5000) return
      const text = 'dsh: stopped by force, in a call that blocks. If a plugin made it, try --safe-mode\n'
      writeSync(2, text)
      return void process.kill(process.pid, 'SIGKILL')
    }
    looks = Atomics.load(cells, cell.looks)
    askedTicks = 0
    // A session that stayed connected would make Node wait for it at exit.
    const session = new Session()
    session.connectToMainThread()
    session.post('Runtime.evaluate', { expression: `globalThis[Symbol.for('dsh.look')](${asked}, ${silent})` })
    session.disconnect()
  }, tickMs)
}
