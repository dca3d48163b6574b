import { existsSync, mkdirSync } from 'node:fs'
import { utimes } from 'node:fs/promises'
import { join } from 'node:path'
import { definePlugin, DshError, Schema } from 'dsh'
import { real, within } from '../../lib/paths.ts'
import { listed } from '../../lib/text.ts'
import type { ToolCall } from '../../core/tools/contract.ts'
import { copyFolder, filesLeftIn, removeExpired, removeFolder } from './temp-folders.ts'

const DAY_MS = 86_400_000
const MOST_NAMED = 5

/** Keeps a session's temporary files for as long as the session. Without this row they go when the run ends. */
export default definePlugin({
  name: 'temp-files',
  Config: Schema.object({
    keepDays: Schema.number()
      .min(0.01)
      .default(30)
      .description("How long after a session's last use its temporary files are deleted."),
  }),
  apply(ctx, { keepDays }) {
    const folderOf = (id: string): string => join(real(ctx.kernel.dirs.data), 'tmp', id)
    /** When this process first used each session's folder. */
    const used = ctx.row.keep('used', () => new Map<string, number>())
    const lifetime = `until the session is deleted or has not been used for ${keepDays} days`
    const debug = (error: unknown): void => ctx.logger.debug(error)
    let swept = { at: 0, done: Promise.resolve() }
    ctx.effect(() => () => swept.done)

    ctx.on('policy/tmp', (id, next) => {
      try {
        mkdirSync(folderOf(id), { recursive: true, mode: 0o700 })
      } catch (error) {
        debug(error)
        return next()
      }
      if (!used.has(id)) used.set(id, Date.now())
      return folderOf(id)
    })

    ctx.on('agent/busy', ({ id }, busy) => {
      if (busy && used.has(id)) utimes(folderOf(id), new Date(), new Date()).catch(debug)
      if (busy || Date.now() - swept.at < DAY_MS) return
      const before = Date.now() - keepDays * DAY_MS
      swept = { at: Date.now(), done: removeExpired(folderOf(''), before, (name) => used.has(name)).catch(debug) }
    })

    ctx.on('agent/close', async ({ id, session }) => {
      const [since, folder] = [used.get(id), folderOf(id)]
      if (since === undefined) return
      used.delete(id)
      const left = await filesLeftIn(folder)
      if (!left.length) return session.state.turn?.suspended ? undefined : removeFolder(folder).catch(debug)
      await utimes(folder, new Date(), new Date()).catch(debug)
      const names = left.flatMap(({ name, changed, byTool }) => (changed >= since - 10 && !byTool ? name : []))
      if (!names.length) return
      const some = listed(names, MOST_NAMED)
      ctx.logger.warn('this session left %s in its /tmp, which is %s. That folder is kept %s', some, folder, lifetime)
    })

    ctx.on('session/removed', (id) => removeFolder(folderOf(id)).catch(debug))
    ctx.on('session/forked', async (from, { id, parent }) => {
      // A subagent shares its parent's folder.
      if (parent || !existsSync(folderOf(from)) || !(await filesLeftIn(folderOf(from))).length) return
      const warning = 'the fork lacks some of the temporary files in %s: %s'
      const warn = (error: unknown): void => ctx.logger.warn(warning, folderOf(from), DshError.describe(error))
      await copyFolder(folderOf(from), folderOf(id)).catch(warn)
    })

    async function writtenInTmp(call: ToolCall): Promise<string | undefined> {
      const { agent } = call
      for (const name of call.tool.access?.(call.args).write ?? []) {
        const path = await agent.scope.get('fs')?.realpath(agent, name, call)
        const onHost = path && (ctx.get('sandbox')?.hostPath(agent, path) ?? path)
        if (onHost && within(folderOf(''), onHost) && existsSync(onHost)) return onHost
      }
    }
    ctx.on('tools/post-execute', async (call, next) => {
      const result = await next()
      const path = !result.isError && !call.parent && (await writtenInTmp(call).catch(debug))
      if (!path) return result
      const text = ` It is a temporary file of this session, kept ${lifetime}. The user finds it at ${path}.`
      return { ...result, content: [...result.content, { type: 'text', text }] }
    })
  },
})
