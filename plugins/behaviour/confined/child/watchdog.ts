// A thread that ends the process when it takes too much memory, or spins without ever yielding.
import { Worker } from 'node:worker_threads'
import { LAST_WORDS, LOOP_SECONDS, MEMORY_MB } from '../protocol.ts'

const [BEATS, PATIENCE] = [0, 1]

const SCRIPT = `
const { workerData: shared } = require('node:worker_threads')
const used = () => { const { user, system } = process.cpuUsage(); return (user + system) / 1e6 }
function end(why) {
  try { require('node:fs').writeSync(2, '\\n${LAST_WORDS}' + why + '\\n') } catch {}
  process.kill(process.pid, 'SIGKILL')
}
let [beat, since] = [0, used()]
setInterval(() => {
  if (process.memoryUsage.rss() > ${MEMORY_MB} * 2 ** 20) end('memory')
  if (shared[${BEATS}] !== beat) [beat, since] = [shared[${BEATS}], used()]
  else if (used() - since > shared[${PATIENCE}]) end('loop')
}, 50)`

/** Returns the function that sets how many seconds the running tools may spin for. */
export function startWatchdog(): (seconds: readonly number[]) => void {
  const shared = new Int32Array(new SharedArrayBuffer(8))
  shared[PATIENCE] = LOOP_SECONDS
  new Worker(SCRIPT, { eval: true, workerData: shared, stdout: true, stderr: true, execArgv: [] }).unref()
  setInterval(() => Atomics.add(shared, BEATS, 1), 500).unref()
  return (seconds) => void (shared[PATIENCE] = Math.min(Math.max(LOOP_SECONDS, ...seconds), 2 ** 30))
}
