import type { Stats } from 'node:fs'
import { readdir } from 'node:fs/promises'
import { isAbsolute } from 'node:path'
import { definePlugin, DshError } from 'dsh'
import { expandHome } from '../../lib/paths.ts'
import type { Agent } from '../../core/agent/contract.ts'
import type { ToolCall } from '../../core/tools/contract.ts'
import { otherNames } from './hard-links.ts'
import { fsError } from './local-errors.ts'
import { fileInfo, readRange, resolveLinks } from './local-files.ts'
import { inFolder } from './local-open.ts'
import { moveIfUnchanged, writeIfUnchanged } from './local-write.ts'
import { hasLinks, matches, walk } from './ripgrep.ts'
import { writeQueue } from './writes.ts'

function explained<T>(verb: string, path: string, work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) => Promise.reject(fsError(error, verb, path)))
}

/** The files of this machine. */
export default definePlugin({
  name: 'fs-local',
  apply(ctx) {
    const { env, dirs } = ctx.kernel
    const unloaded = new AbortController()
    ctx.effect(() => () => unloaded.abort())
    const queueWrite = writeQueue(ctx)

    // By the call's arguments, since a tool is handed a copy of the call.
    const answered = new WeakMap<ToolCall['args'], Map<string, Promise<string>>>()

    async function realpath(agent: Agent, path: string): Promise<string> {
      if (path.includes('\0')) throw new DshError('bad-path', 'A path cannot hold a NUL byte.')
      const expanded = expandHome(path, dirs.home)
      // Not normalised: `link/..` is the parent of the link's target.
      const absolute = isAbsolute(expanded) ? expanded : `${agent.cwd}/${expanded}`
      const real = await explained('reach', path, resolveLinks(absolute))
      // File tools and commands must mean the same file by /tmp/x.
      const kept = ctx.get('sandbox')?.hostPath(agent, real) ?? real
      return kept === real ? real : explained('reach', path, resolveLinks(kept))
    }

    async function linksOf(agent: Agent, path: string, file: Stats): Promise<string[]> {
      const names = await otherNames(path, file, await realpath(agent, '.'))
      const detached = await Promise.all(names.map((name) => agent.scope.serial('fs/detach', agent, name, path)))
      return names.filter((_, at) => !detached[at])
    }

    ctx.provide('fs', {
      realpath(agent, path, call) {
        if (!call) return realpath(agent, path)
        const known = answered.get(call.args) ?? answered.set(call.args, new Map()).get(call.args)!
        return known.get(path) ?? known.set(path, realpath(agent, path)).get(path)!
      },
      stat: (_agent, path) => explained('reach', path, fileInfo(path)),
      read: (_agent, path, { start, length }) => explained('read', path, readRange(path, start, length)),
      write(agent, path, bytes, expected) {
        const written = queueWrite(path, (lock) =>
          writeIfUnchanged({ path, bytes, expected, lock, linksOf: (file) => linksOf(agent, path, file) }),
        )
        return explained('write', path, written)
      },
      move: (_agent, path, to, expected) =>
        explained(
          'move or delete',
          path,
          queueWrite(path, () => moveIfUnchanged(path, to, expected)),
        ),
      async list(_agent, path) {
        const entries = inFolder(path, false, (folder) => readdir(folder, { withFileTypes: true }))
        return (await explained('list', path, entries))
          .map((entry) => ({ name: entry.name, directory: entry.isDirectory() }))
          .sort((a, b) => (a.name < b.name ? -1 : 1))
      },
      walk: (_agent, path, signal, follow) =>
        walk({ path, env, signal: AbortSignal.any([signal, unloaded.signal]) }, follow),
      hasLinks: (_agent, path, signal) => hasLinks({ path, env, signal: AbortSignal.any([signal, unloaded.signal]) }),
      search: (_agent, path, pattern, signal, encoding, options) =>
        matches({ path, env, signal: AbortSignal.any([signal, unloaded.signal]), encoding, options }, pattern),
    })
  },
})
