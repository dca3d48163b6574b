// Commits what the file tools wrote when the model finishes. A file that had uncommitted changes of yours is left out.
// Git runs in the sandbox, so its hooks do too, and a commit that holds a secret needs your approval.
import { resolve } from 'node:path'
import { definePlugin, type Agent, type Turn } from 'dsh'

export default definePlugin({
  name: 'auto-commit',
  inject: ['programs', 'ui'],
  apply(ctx) {
    /** For each turn, the files written, and whether each was clean before. A reload forgets them. */
    const written = new WeakMap<Turn, Map<string, boolean>>()
    const git = (agent: Agent, args: string[], signal: AbortSignal) =>
      ctx.programs.run(agent, ['git', '--literal-pathspecs', ...args], { signal, readOnly: args[0] === 'status' })
    async function stateOf(agent: Agent, path: string, signal: AbortSignal): Promise<string> {
      const { code, output } = await git(agent, ['status', '--porcelain', '-unormal', '--', path], signal)
      return code === 0 ? output.slice(0, 2) : 'unknown'
    }

    ctx.on('tools/execute', async ({ agent, tool, args, signal }, next) => {
      const { turn } = agent.session.state
      if (!turn || agent.session.header.parent) return next()
      const files = written.get(turn) ?? written.set(turn, new Map()).get(turn)!
      for (const path of (tool.access?.(args).write ?? []).map((one) => resolve(agent.cwd, one)))
        if (!files.has(path)) files.set(path, (await stateOf(agent, path, signal)) === '')
      return next()
    })

    ctx.on('agent/turn-stopping', async ({ agent, turn, signal }) => {
      const paths: string[] = []
      for (const [path, wasClean] of written.get(turn) ?? [])
        if (wasClean && (await stateOf(agent, path, signal))) paths.push(path)
      written.delete(turn)
      if (!paths.length) return
      await git(agent, ['add', '--intent-to-add', '--', ...paths], signal)
      const { code, output } = await git(
        agent,
        ['commit', '--only', '-m', `Work of dsh session ${agent.id}`, '--', ...paths],
        signal,
      )
      if (code !== 0) await git(agent, ['reset', '--quiet', '--', ...paths], signal)
      ctx.ui.note(agent, { title: code === 0 ? 'Committed' : 'Not committed', text: output })
    })
  },
})
