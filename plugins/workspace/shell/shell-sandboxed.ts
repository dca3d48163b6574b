import { definePlugin, DshError } from 'dsh'
import type { Boundary } from '../../safety/permission/contract.ts'
import type { ConfinedCommand } from '../../safety/sandbox/contract.ts'
import type { Environment, ShellProcess, ShellRequest } from './contract.ts'
import { hostCommands, unconfined } from './host-commands.ts'
import { withoutDesktopVariables } from './desktop-variables.ts'
import { observerBoundary, withoutProxies } from './observer.ts'
import { inherited, withSpawnEvent } from './provider.ts'
import { scratchEnv } from './scratch-env.ts'

/** The path of a Unix socket may have about 100 bytes, so a longer folder goes by its other name, if it has one. */
const LONGEST_TMPDIR = 56

function escalated(boundary: Boundary, escalate: ShellRequest['escalate']): Boundary {
  if (!escalate || boundary.mode === 'danger-full-access') return boundary
  if (escalate === 'network') return { ...boundary, network: true }
  const writable = ['/', ...boundary.writable]
  return { ...boundary, mode: 'danger-full-access', network: true, writable, protected: [], hidden: [] }
}

/** Runs commands within the agent's boundary. */
export default definePlugin({
  name: 'shell-sandboxed',
  inject: ['sandbox', 'policy'],
  apply(ctx) {
    const { sandbox, policy, kernel } = ctx
    const onHost = hostCommands(ctx)
    const host = sandbox.native ? { home: kernel.dirs.home, env: { ...kernel.env } } : undefined
    const scratch = new WeakMap<Boundary, Environment>()

    const shell = withSpawnEvent(async (agent, request) => {
      const { command, onOutput, onChannel, onTerminal, signal, observer } = request
      const allowed = policy.boundary(agent)
      const given = observer && (await sandbox.status()).works ? observerBoundary(allowed, agent.cwd) : allowed
      const boundary = observer ? given : escalated(given, request.escalate)
      if (request.confinedOnly && boundary.mode === 'danger-full-access') throw unconfined()
      // Only a command that runs on the host has no scratch folders.
      const environment = (folders?: Environment) =>
        agent.scope.waterfall('sandbox/env', agent, folders ? boundary : escalated(given, 'full'), async () => ({
          ...(await agent.scope.waterfall('shell/env', agent, async () => ({
            ...inherited(host?.env, request),
            ...folders,
            PWD: agent.cwd,
            ...request.env,
          }))),
        }))
      if (host && boundary.mode === 'danger-full-access') return onHost(agent, request, await environment())

      const status = await sandbox.status()
      if (!status.works) {
        const waived = host && (await agent.scope.serial('sandbox/waived', agent, command))
        if (waived) return onHost(agent, request, await environment())
        throw new DshError('no-sandbox', `The command did not run: no sandbox works. ${status.reason} ${status.remedy}`)
      }
      if (!scratch.has(given)) {
        const isLong = given.tmp.length > LONGEST_TMPDIR && sandbox.hostPath(agent, '/tmp/.dsh').startsWith(given.tmp)
        const short = isLong && { TMPDIR: '/tmp', TMP: '/tmp', TEMP: '/tmp' }
        scratch.set(given, { ...withoutDesktopVariables(host?.env), ...scratchEnv(given, host), ...short })
      }
      const whole = await environment(scratch.get(given))
      const env = observer ? withoutProxies(whole) : whole
      const start = (own: ShellRequest, within: Boundary): Promise<ShellProcess> =>
        sandbox.spawn(agent, { ...own, env, observer, boundary: within }, (launcher) =>
          onHost(agent, own, env, launcher),
        )
      const confined: ConfinedCommand = {
        line: command,
        observer,
        signal,
        boundary,
        async run(script, within = confined.boundary) {
          let output = ''
          const running = await start({ command: script, onOutput: (text) => void (output += text) }, within)
          return { code: (await running.exited).code, output }
        },
      }
      let own: ShellRequest = { command, onOutput, onChannel, signal }
      if (onTerminal) own = (await import('./terminal.ts')).inTerminal({ ...own, onTerminal })
      return agent.scope.waterfall('sandbox/command', agent, confined, () => start(own, confined.boundary))
    })
    ctx.provide('shell', {
      ...shell,
      confines: async (agent) => policy.boundary(agent).mode !== 'danger-full-access' && (await sandbox.status()).works,
    })
  },
})
