import { basename } from 'node:path'
import { definePlugin, DshError } from 'dsh'
import { real } from '../../lib/paths.ts'
import { findProgram } from '../../lib/process.ts'
import type { Agent } from '../../core/agent/contract.ts'
import type { Boundary } from '../permission/contract.ts'
import type { ConfinedCommand, RunningSandbox } from '../sandbox/contract.ts'
import { Copies } from './copies.ts'
import { Guard } from './guard.ts'
import { invocationOf } from './invocation.ts'
import { withUnlocked, type Release } from './unlocks.ts'
import type { GuardContext } from './context.ts'
import { Workspace } from './workspace.ts'
import { answerWrapper, fifoOf, wrapperFor } from './wrapper.ts'

/** How often to scan for what background processes have done, while no call is running. */
const SCAN_MS = 1000
const GIT_BY_PATH = /\/git['"]?\s/

type Workspaces = Map<string, Workspace>
type User = { agent: Agent; run: ConfinedCommand['run']; key: string }

const closeAll = (workspaces: Workspaces): void => workspaces.forEach(({ finder }) => finder.close())
const guards = ({ mode }: Boundary): boolean => mode === 'workspace-write'

/** Lets git work in the sandbox as it does outside. What a command wrote runs on the host only after approval. */
export default definePlugin({
  name: 'git-guard',
  inject: ['policy'],
  apply(ctx) {
    const { kernel, policy } = ctx
    const workspaces = ctx.row.keep('workspaces', (): Workspaces => new Map(), closeAll)
    /** The agents that have run a command, each with a way to run dsh's own scripts where that ran. */
    const users = ctx.row.keep('users', () => new Map<string, User>())

    const closing = new WeakSet<Agent>()

    /** The temporary folder stands for a session and its subagents. */
    const keyOf = ({ tmp }: Boundary, cwd: string): string => `${tmp}\0${cwd}`
    const workspaceAt = (key: string): Workspace =>
      workspaces.get(key) ?? workspaces.set(key, new Workspace()).get(key)!

    function dropIfUnused(key: string): void {
      const workspace = workspaces.get(key)
      if (workspace?.copies.size || [...users.values()].some((user) => user.key === key)) return
      workspace?.finder.close()
      workspaces.delete(key)
    }

    function copiesOf(sandbox: RunningSandbox): Copies {
      const key = keyOf(sandbox.boundary(), sandbox.cwd)
      const { copies } = workspaceAt(key)
      if (!copies.has(sandbox)) {
        copies.set(sandbox, new Copies(kernel, sandbox))
        void sandbox.ended.then(() => (copies.delete(sandbox), dropIfUnused(key)))
      }
      return copies.get(sandbox)!
    }

    function guardOf(agent: Agent): Guard | undefined {
      const user = users.get(agent.id)
      const boundary = user && policy.boundary(agent)
      if (!user || !boundary || !guards(boundary)) return
      const workspace = workspaceAt(user.key)
      const context: GuardContext = {
        kernel,
        boundary,
        cwd: user.key.split('\0')[1]!,
        async run(script, within) {
          // It would start a sandbox that nothing ends. The last scan needs none.
          if (closing.has(agent)) throw new DshError('closing', 'The session is closing.')
          return user.run(script, within ?? policy.boundary(agent))
        },
        async ask(question) {
          const request = { risk: 'unconfined', askOnce: true, ...question, personOnly: true } as const
          return (await ctx.get('approval')?.request(agent, request)) ?? { allow: false, reason: `${request.reason}.` }
        },
        tell: (notice) => agent.scope.emit('sandbox/notice', agent, notice),
        secretsIn: async (text) => (await agent.scope.serial('credentials/find', agent, text)) || [],
        remounts: Boolean(ctx.get('sandbox')?.remounts?.()),
        announce: (paths) => agent.scope.emit('sandbox/unlocked', agent, paths),
        async remount() {
          // Running a command makes the sandbox pick up the agent's current boundary.
          await context.run(':')
          const done = await Promise.all([...workspace.copies.keys()].map((sandbox) => sandbox.remount()))
          return done.some(Boolean)
        },
      }
      return new Guard(context, workspace)
    }

    /** A failure here is reported, and must not lose the command's result. */
    const reporting = (agent: Agent, work?: Promise<unknown>): Promise<unknown> | undefined =>
      work?.catch((error: unknown) => {
        if (error instanceof DshError && error.code === 'closing') return
        const text = `What the command did to git's config and hooks could not be checked: ${DshError.describe(error)}`
        agent.scope.emit('sandbox/notice', agent, { text, warn: true })
      })

    ctx.on('sandbox/started', (sandbox) => {
      if (!guards(sandbox.boundary())) return
      copiesOf(sandbox)
      if (sandbox.container || findProgram(kernel, 'git')) sandbox.install('git', wrapperFor(sandbox))
    })
    ctx.on('sandbox/mounts', (sandbox, next) => {
      const mounting = next()
      if (!guards(mounting.boundary)) return mounting
      const boundary = withUnlocked(mounting.boundary, workspaceAt(keyOf(mounting.boundary, sandbox.cwd)).unlocks)
      return { boundary, copies: new Map([...(mounting.copies ?? []), ...copiesOf(sandbox).mounts(boundary)]) }
    })

    ctx.on('sandbox/command', async (agent, command, next) => {
      if (command.observer || !guards(command.boundary)) return next()
      const key = users.get(agent.id)?.key ?? keyOf(command.boundary, real(agent.cwd))
      users.set(agent.id, { agent, run: command.run, key })
      const guard = guardOf(agent)
      if (!guard) return next()
      startScanning()
      const { remounts, cwd: start } = guard.context
      await guard.beforeCommand()
      const finish = async (release?: Release): Promise<void> => {
        const now = guardOf(agent) ?? guard
        now.workspace.running--
        if (release) await now.release(release)
        await now.review(false)
      }
      let release: Release | undefined
      try {
        // The wrapper cannot help git that is named by its path, or in a sandbox whose mounts are fixed.
        if (remounts ? GIT_BY_PATH.test(command.line) : /\bgit\b/.test(command.line)) {
          const parts = await policy.commandsIn(command.line, start)
          const calls = parts
            .filter(({ words: [program = ''] }) => basename(program) === 'git' && (!remounts || program !== 'git'))
            .map(({ words, cwd }) => invocationOf(words.slice(1), cwd ?? start))
          const opening = await guard.openForLine(calls)
          release = opening.release
          if (!remounts) command.boundary = withUnlocked(command.boundary, opening.unlocks)
        }
        const running = await next()
        const exited = running.exited.then(async (exit) => (await reporting(agent, finish(release)), exit))
        return { kill: running.kill, exited }
      } catch (error) {
        await reporting(agent, finish(release))
        throw error
      }
    })

    ctx.on('shell/work', (agent, next) => next().finally(() => reporting(agent, guardOf(agent)?.review(false))))

    ctx.on('sandbox/call', async (agent, sandbox, name, args) => {
      if (name === 'git') return answerWrapper(guardOf(agent), sandbox, args)
      if (name !== 'git-done') return
      await reporting(agent, guardOf(agent)?.relock(fifoOf(sandbox, args[0])))
      return { status: 0 }
    })

    ctx.on('sandbox/admit', (paths, write) => {
      const all = [...users.values()].flatMap(({ agent }) => guardOf(agent) ?? [])
      return all.reduce((rest, guard) => () => guard.admit(paths, rest), write)()
    })
    ctx.on('agent/turn-pausing', async (agent) => {
      const guard = guardOf(agent)
      if (guard?.workspace.needsFullScan) await reporting(agent, guard.review(true))
    })
    ctx.on(
      'agent/close',
      async (agent) => {
        closing.add(agent)
        const guard = guardOf(agent)
        const { key } = users.get(agent.id) ?? {}
        if (guard?.workspace.needsFullScan) await reporting(agent, guard.finalScan(agent.id))
        users.delete(agent.id)
        if (key) dropIfUnused(key)
      },
      { prepend: true },
    )

    let timer: NodeJS.Timeout | undefined
    function scanBackground(): void {
      const all = [...users.values()]
      for (const { agent, key } of all) {
        const calling = all.some((user) => user.key === key && user.agent.session.state.openCalls.length)
        if (workspaceAt(key).commandsRan && !calling) void reporting(agent, guardOf(agent)?.review(false))
      }
    }
    const startScanning = (): void => void (timer ??= setInterval(scanBackground, SCAN_MS).unref())
    if (users.size) startScanning()
    return () => clearInterval(timer)
  },
})
