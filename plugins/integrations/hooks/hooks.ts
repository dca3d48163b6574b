import { readFileSync } from 'node:fs'
import { join, relative } from 'node:path'
import { decodeText, definePlugin, DshError, type Context } from 'dsh'
import { statAt } from '../../lib/files.ts'
import type { Agent } from '../../core/agent/contract.ts'
import type { Attached } from './attach.ts'
import { Config } from './config.ts'
import type { Hook, SettingsFile } from './declared.ts'

const SETTINGS = ['.claude/settings.json', '.claude/settings.local.json']

/** Runs the person's own commands at fixed points, in Claude Code's protocol. The rest loads only if there are any. */
export default definePlugin({
  name: 'hooks',
  // A hook may be all that forbids a call.
  required: true,
  inject: ['trust', 'policy'],
  Config,
  async apply(ctx, config) {
    let hooks: readonly Hook[] = []
    let allOff: boolean | undefined
    let warning: string | undefined
    let attached: Promise<Attached> | undefined
    const attach = (): NonNullable<typeof attached> =>
      (attached ??= import('./attach.ts').then((module) => module.attach(ctx, config, () => ({ hooks, allOff }))))

    const warned = ctx.row.keep('warned', () => new Set<string>())
    function warn(): void {
      if (!warning || warned.has(warning)) return
      warned.add(warning)
      ctx.logger.warn('%s', warning)
    }

    async function read(): Promise<void> {
      try {
        const files = settingsFiles(ctx)
        const declared = files.length > 0 || Object.keys(config.events).length > 0
        const found = declared ? (await import('./declared.ts')).readHooks(ctx, config, files) : undefined
        ;[hooks, warning, allOff] = [found?.hooks ?? [], found?.warning, found?.allOff]
      } catch (error) {
        // Safe mode has to start, whatever is broken.
        if (!config.disabled) throw error
        warning = DshError.describe(error)
      }
      if (hooks.length || attached) await attach().then(({ protect }) => protect())
    }

    await read()
    // Not read at each use: a file that has changed is no longer trusted, and its hooks would vanish in mid-turn.
    ctx.on('kernel/reloading', async () => {
      await read()
      if (ctx.get('agents')?.list().length) warn()
    })
    function addFor(agent: Agent): Promise<void> | undefined {
      const sources = agent.scope.waterfall('hooks/sources', () => [])
      return sources.length || attached ? attach().then(({ add }) => add(agent, sources)) : undefined
    }
    ctx.on('agent/prepare', addFor)
    // A turn's input is judged before its agent is prepared.
    ctx.on('kernel/changed', () => ctx.get('agents')?.list().forEach(addFor))
    ctx.on('agent/open', async (agent) => {
      const { session } = agent
      warn()
      await addFor(agent)
      // What hooks said of a waiting call holds, even in a process that has none.
      if (session.state.openCalls.length && session.events.some(({ type }) => type === 'hooks/run')) await attach()
    })
  },
})

/** The user's files and then the trusted project's, if they mention hooks. */
function settingsFiles({ kernel: { cwd, dirs }, trust }: Context<'trust'>): SettingsFile[] {
  if (trust.bare) return []
  return [...new Set([dirs.home, trust.project])].flatMap((dir) =>
    SETTINGS.flatMap((name) => {
      const file = join(dir, name)
      const present = statAt(file)?.isFile() && (dir === dirs.home ? decodeText(readFileSync(file)) : trust.read(file))
      // A hook may be all that forbids a call, so it goes on running until its removal is approved.
      const text = present || (dir !== dirs.home && trust.former(file).find(({ trusted }) => trusted)?.text)
      return text && /hooks/i.test(text) ? { text, shown: file.startsWith(`${cwd}/`) ? relative(cwd, file) : file } : []
    }),
  )
}
