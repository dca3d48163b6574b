// Runs the user's own git and npm, with their config and credentials.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { dirname } from 'node:path'
import { DshError, type Kernel } from 'dsh'
import { describeExit, exitOf, safePath, tailOf } from '../../lib/process.ts'
import { endSessions } from '../../lib/process-tree.ts'
import { plainOutput } from '../../lib/text.ts'
import { onAbort } from '../../lib/waits.ts'

export interface Job {
  readonly kernel: Kernel
  readonly signal: AbortSignal
}

/** These would point git at the repository from which dsh was started, as in a git hook. */
const REPOSITORY = /^GIT_(DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|NAMESPACE|(ALTERNATE_)?OBJECT_DIRECTOR(Y|IES))$/

/** What the program prints. Rejects with the end of its stderr. */
export async function outputOf(
  { kernel, signal }: Job,
  [name = '', ...args]: readonly string[],
  cwd: string,
  added: Kernel['env'],
): Promise<string> {
  signal.throwIfAborted()
  const overridden = new Set(Object.keys(added).map((key) => key.toLowerCase()))
  const inherited = Object.entries(kernel.env).filter(
    ([key]) => !REPOSITORY.test(key) && !overridden.has(key.toLowerCase()),
  )
  // From the home folder, the safe PATH leaves out a version manager's folder, and npm is beside Node.
  const env = { ...Object.fromEntries(inherited), ...added, PATH: `${safePath(kernel)}:${dirname(process.execPath)}` }
  // Git and ssh ask for passwords on the terminal, which a detached process lacks.
  const detached = !process.stdin.isTTY
  const child = spawn(name, args, { cwd, env, detached, stdio: ['ignore', 'pipe', 'pipe'] })
  if (!child.pid) {
    const why = DshError.describe((await once(child, 'error'))[0])
    throw new DshError('install', `${name} could not be started (${why}); check that it is installed`)
  }
  const [stdout, stderr] = [tailOf(child.stdout, 1 << 20), tailOf(child.stderr, 1500)]
  let ending: unknown
  const stopListening = onAbort(signal, () => (ending = detached ? endSessions([child.pid!]) : child.kill('SIGKILL')))
  const exit = await exitOf(child, [child.stdout, child.stderr]).finally(stopListening)
  await ending
  signal.throwIfAborted()
  if (exit.code === 0) return stdout()
  throw new DshError('install', plainOutput(stderr()).trim() || `${name} ${describeExit(exit)}`)
}
