// `--plugin`: the rows that it stands for, and what a session knows of it.
import { basename, join, resolve } from 'node:path'
import { DshError, type Context, type JsonObject } from 'dsh'
import type { Layer } from '../../../kernel/config/compose.ts'
import { isPath, resolvePath, shortPath } from '../../../kernel/config/presets.ts'
import { plain, treeOf } from '../../../kernel/config/tree.ts'
import { entryOf, fileAt, importsDsh } from '../../../kernel/source/packages.ts'
import { statAt, textAt } from '../../lib/files.ts'
import { fieldsOf, parseJson } from '../../lib/json.ts'
import { realOr } from '../../lib/paths.ts'
import { shellWord } from '../../lib/text.ts'
import type { Session } from '../../core/session/contract.ts'
import type { Launch, Sources } from '../../launch/contract.ts'
import { contentRow, FROM_ELSEWHERE, idFrom } from '../install/installed.ts'
import { hasLayout, isPluginEntry, MANIFEST } from './detect.ts'

declare module '../../core/session/contract.ts' {
  interface LogEvents {
    /** From here on the session ran with `--plugin` for these paths. Nothing is ever loaded because of this. */
    'plugin/named': { version: 1; paths: readonly string[] }
  }
}

/** Absolute, since a session may move the run to another folder. */
export function pluginPath(typed: string): string {
  if (FROM_ELSEWHERE.test(typed) && !statAt(typed)) return typed
  const path = typed && resolve(typed)
  return (path && !statAt(path) && fileAt(path)) || path
}

const pathsOf = ({ flags }: Launch): string[] => [...new Set((flags.plugin ?? []) as string[])]

/** The file that a plugin's path leads to. */
const codeAt = (path: string): string => realOr(fileAt(path) ?? entryOf(path) ?? path)

/** The name under which `dsh plugin add` would install this folder. */
function packageName(path: string): string | undefined {
  const names = [MANIFEST, 'package.json'].map((file) => fieldsOf(parseJson(textAt(join(path, file)))).name)
  const name = names.find((one) => typeof one === 'string')
  return name && idFrom(name)
}

/**
 * The row that the config has for this code already, or for an installed version of it. That row then keeps its
 * settings, and the plugin is not mounted twice.
 */
function rowFor(path: string, layers: readonly Layer[], home: string): string | undefined {
  const name = packageName(path)
  for (const { tree, dir } of layers.toReversed()) {
    for (const [id, row] of Object.entries(fieldsOf(fieldsOf(plain(tree)).plugins))) {
      const { use, pin } = fieldsOf(row)
      if (pin && id === name && use !== 'package') return id
      if (typeof use === 'string' && isPath(use) && codeAt(resolvePath(use, dir, home)) === codeAt(path)) return id
    }
  }
}

/** The rows for a plugin's file or folder, a package's folder, or a folder that is both. */
export function rowsFor(path: string, id: string, name = basename(path)): Record<string, JsonObject> {
  if (!hasLayout(path)) return { [id]: { use: path } }
  const content = { use: 'package', config: { path, name } }
  const entry = entryOf(path)
  const hasCode = entry && isPluginEntry(path, entry, importsDsh)
  return hasCode ? { [id]: { use: path }, [contentRow(id)]: content } : { [id]: content }
}

export function namedLayer(layers: readonly Layer[], sources: Sources): Layer {
  const { cwd, dirs } = sources
  const plugins: Record<string, JsonObject> = {}
  for (const path of pathsOf(sources)) {
    // It is not repeated, since a URL may hold a password.
    if (FROM_ELSEWHERE.test(path))
      throw new DshError('usage', '--plugin takes a file or a folder; install a URL or a tarball with: dsh plugin add')
    if (!statAt(path)) {
      const problem = path ? `${shortPath(path, cwd)} does not exist` : 'the path is empty'
      throw new DshError('usage', `--plugin: ${problem}; name a plugin's file or folder, or a package's folder`)
    }
    // With its ending or its slash, the id is none of a preset's rows, which it would replace.
    const end = /\.\w+$/.test(path) ? '' : '/'
    const id = basename(path) + end in plugins ? path + end : basename(path) + end
    const rows = rowsFor(path, rowFor(path, layers, dirs.home) ?? id, packageName(path))
    for (const [key, row] of Object.entries(rows)) plugins[key] = { ...row, required: true }
  }
  return { tree: treeOf({ plugins }, '--plugin'), dir: cwd }
}

function loggedPaths({ events }: Session): readonly string[] {
  const last = events.findLast(({ type }) => type === 'plugin/named')
  return last?.type === 'plugin/named' ? last.data.paths : []
}

export function followNamed(ctx: Context, launch: Launch): void {
  const paths = pathsOf(launch)
  const { preset, resume, continue: latest } = launch.flags
  // A server mounts no preset until its first session, and must not seem to have started with a broken plugin.
  if (paths.length && !resume && !latest)
    ctx.on('control/main', async () => void (await ctx.kernel.enter('--plugin', preset as string)), { prepend: true })

  ctx.on('agent/open', (agent) => {
    const { session } = agent
    const before = loggedPaths(session)
    if (session.header.parent || before.join('\0') === paths.join('\0')) return
    const flags = before.filter((path) => !paths.includes(path)).map((path) => `--plugin ${shellWord(path)}`)
    if (flags.length) ctx.logger.warn('this session last ran with %s, which this run does not have', flags.join(' '))
    // Only once it works, so that looking at a session does not change it.
    const stop = ctx.on('agent/prepare', (prepared, acting) => {
      if (prepared !== agent || !acting) return
      stop()
      session.append(ctx, 'plugin/named', { version: 1, paths })
    })
  })
}
