// The part of the plugin that loads once there are hooks.
import { DshError, type Context } from 'dsh'
import { warnOnce } from '../../lib/warnings.ts'
import type { Agent } from '../../core/agent/contract.ts'
import type { Narrowing } from '../../safety/permission/contract.ts'
import { onCalls } from './calls.ts'
import type { Config } from './config.ts'
import type { HookSource } from './contract.ts'
import { describeIgnored, readSource, type Hook } from './declared.ts'
import { Runner } from './runner.ts'
import { onSessions } from './sessions.ts'
import { onTurns } from './turns.ts'

export interface Attached {
  /** Call it each time the hooks have been read, to protect their scripts. */
  protect(): Promise<void>
  /** Makes these the hooks that other plugins add for an agent. */
  add(agent: Agent, sources: readonly HookSource[]): Promise<void>
}

type Added = { hooks: Hook[]; narrow: Narrowing }

/** With `allOff`, no added hook runs. */
export function attach(
  ctx: Context<'trust' | 'policy'>,
  config: Config,
  declared: () => { hooks: readonly Hook[]; allOff?: boolean },
): Attached {
  const bySource = new WeakMap<HookSource, Promise<Added>>()
  const byAgent = new WeakMap<Agent, Added[]>()
  const runner = new Runner(ctx, (agent) => {
    const { hooks, allOff } = declared()
    const added = allOff || config.disabled ? undefined : byAgent.get(agent)
    return added?.length ? [...hooks, ...added.flatMap((one) => one.hooks)] : hooks
  })
  const begin = onSessions(runner)
  onTurns(runner, begin, config.maxContinuations)
  onCalls(runner, begin)

  const protect = (hooks: readonly Hook[]): Promise<Narrowing> =>
    ctx.policy.protect(hooks.map((hook) => runner.commandOf(hook)))

  async function read(source: HookSource): Promise<Added> {
    let [hooks, warning] = [[] as Hook[], undefined as string | undefined]
    try {
      const found = readSource(ctx.kernel, source)
      ;[hooks, warning] = [found.hooks, describeIgnored(found.ignored)]
    } catch (error) {
      warning = `${DshError.describe(error)}. No hook of that file runs until it is fixed.`
    }
    if (warning) warnOnce(ctx, warning)
    return { hooks, narrow: await protect(hooks) }
  }

  let narrow: Narrowing | undefined
  ctx.on('policy/boundary', (agent, next) => {
    const folder = runner.folderOf(agent)
    const own = narrow?.(next(), folder) ?? next()
    return (byAgent.get(agent) ?? []).reduce((boundary, added) => added.narrow(boundary, folder), own)
  })
  return {
    protect: async () => void (narrow = await protect(declared().hooks)),
    async add(agent, sources) {
      for (const source of sources) if (!bySource.has(source)) bySource.set(source, read(source))
      byAgent.set(agent, await Promise.all(sources.map((source) => bySource.get(source)!)))
    },
  }
}
