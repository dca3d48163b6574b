// Follows the agent's commands and file tools, to know which files they have been able to write.
import { basename, dirname, join } from 'node:path'
import type { Context } from 'dsh'
import { identityOf, statAt } from '../../lib/files.ts'
import { real, touches, within } from '../../lib/paths.ts'
import type { Boundary } from '../permission/contract.ts'
import type { RunningSandbox } from '../sandbox/contract.ts'
import { LEASE_MS, type Changes } from './changes.ts'

type CouldWrite = (path: string) => boolean

/** The check after a command waits this long, so that it runs while the result is being synced, and not before. */
const RESULT_FIRST_MS = 2

/** A mount is on a file and not on its name, so it is gone once an editor has replaced the file. */
const identityAt = (path: string): string | undefined => identityOf(statAt(path))

/** `mounted` says whether a protected path has kept the agent out. */
function reachOf(boundary: Boundary, mounted: (root: string) => boolean): CouldWrite {
  return (path) => {
    const holding = (roots: readonly string[]): string | undefined =>
      roots.filter((root) => within(root, path)).toSorted((a, b) => b.length - a.length)[0]
    const [open, guarded] = [holding(boundary.writable), holding(boundary.protected)]
    return Boolean(open) && !(guarded && guarded.length >= open!.length && mounted(guarded))
  }
}

class AgentWriters {
  readonly sandboxes = new Set<RunningSandbox>()
  /** A command may have left a process behind, and no sandbox can say when that has ended. */
  untracked = false
  private active = 0
  private readonly reaches = new Map<unknown, CouldWrite>()
  private readonly unlocked = new Set<string>()
  private renewal: NodeJS.Timeout | undefined

  constructor(private readonly changes: Changes) {}

  couldWrite(given: string): boolean {
    if (!this.reaches.size) return false
    const paths = [real(given), join(real(dirname(given)), basename(given))]
    return paths.some(
      (path) => touches([...this.unlocked], path) || [...this.reaches.values()].some((can) => can(path)),
    )
  }

  unlock(paths: readonly string[]): void {
    if (this.reaches.size) this.changes.update()
    for (const path of paths) this.unlocked.add(path)
  }

  /** Writers with the same `key` have the same reach. Returns what to call when this one has ended. */
  begin(key: unknown, reach: () => CouldWrite): () => void {
    this.active++
    this.changes.hold()
    if (!this.reaches.has(key)) this.reaches.set(key, reach())
    this.renewal ??= setInterval(() => this.changes.hold(), LEASE_MS / 4).unref()
    return () => {
      this.active--
      setTimeout(() => this.settle(), RESULT_FIRST_MS)
    }
  }

  /** Once nothing is left that could write, a change is the person's. With `idle`, other runs may know that too. */
  settle(idle = false): void {
    if (!this.renewal) return
    const busy = this.active > 0 || this.untracked || [...this.sandboxes].some((sandbox) => sandbox.busy())
    if (busy || !idle) this.changes.update()
    else {
      this.changes.release()
      clearInterval(this.renewal)
      this.renewal = undefined
    }
    if (busy) return
    this.reaches.clear()
    this.unlocked.clear()
  }
}

export function followWriters(ctx: Context, changes: Changes): void {
  const create = (): AgentWriters => new AgentWriters(changes)
  const writers = ctx.row.keep('writers', create, (kept) => {
    kept.untracked = false
    kept.settle(true)
  })
  changes.couldWrite = (path) => writers.couldWrite(path)
  const idle = (): boolean => (ctx.get('agents')?.list() ?? []).every(({ busy }) => !busy)

  // Seatbelt's rules go by path, so they hold whatever file is there.
  const byPath = (): boolean => process.platform === 'darwin' && !writers.sandboxes.size

  ctx.on('sandbox/started', (sandbox) => {
    writers.sandboxes.add(sandbox)
    void sandbox.ended.then(() => (writers.sandboxes.delete(sandbox), writers.settle(true)))
  })
  ctx.on('sandbox/unlocked', (_, paths) => writers.unlock(paths))
  ctx.on('agent/busy', (_, busy) => void (busy || writers.settle(idle())))
  ctx.on('kernel/reloading', () => writers.settle(idle()))

  ctx.on('shell/spawn', async (agent, request, next) => {
    if (request.observer) return next()
    const confined = request.escalate !== 'full' && (await ctx.get('sandbox')?.status())?.works
    const given = confined ? ctx.get('policy')?.boundary(agent) : undefined
    const boundary = given?.mode === 'danger-full-access' ? undefined : given
    const end = writers.begin(boundary, () => {
      if (!boundary) return () => true
      const mounts = new Map(boundary.protected.map((root) => [root, identityAt(root)]))
      const isMounted = (root: string): boolean => Boolean(mounts.get(root)) && mounts.get(root) === identityAt(root)
      return reachOf(boundary, (root) => byPath() || isMounted(root))
    })
    try {
      const started = await next()
      if (boundary && !writers.sandboxes.size) writers.untracked = true
      return { kill: () => started.kill(), exited: started.exited.finally(end) }
    } catch (error) {
      end()
      throw error
    }
  })

  ctx.on('tools/execute', async ({ agent, tool, args }, next) => {
    const boundary = tool.access?.(args).write?.length && ctx.get('policy')?.boundary(agent)
    if (!boundary) return next()
    // A write to a protected path has been approved.
    const end = writers.begin(boundary.protected, () => reachOf(boundary, () => true))
    return next().finally(end)
  })
}
