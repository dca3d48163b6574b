// Turns a package's folder into what skills, hooks and MCP take, and offers that to them.
import { mkdirSync } from 'node:fs'
import { join, relative } from 'node:path'
import { DshError, type Context, type Json, type JsonObject, type Written } from 'dsh'
import { statAt, unlessRefused } from '../../lib/files.ts'
import { fieldsOf } from '../../lib/json.ts'
import { real, within } from '../../lib/paths.ts'
import { warnOnce } from '../../lib/warnings.ts'
import type { Group } from '../../behaviour/skills/contract.ts'
import type { Boundary } from '../../safety/permission/contract.ts'
import { withLinks } from '../../safety/permission/paths.ts'
import { zoneOf } from '../../safety/permission/zones.ts'
import type { HookSource } from '../hooks/contract.ts'
import type { ServerSource } from '../mcp/contract.ts'
import { optionVariable, readLayout, type Layout } from './layout.ts'

export interface Wanted {
  readonly folder: string
  /** For a package whose manifest gives none. */
  readonly name: string
  /** Values for the manifest's `userConfig`. */
  readonly options: JsonObject
  /** Where its hooks and servers keep their files, if not in dsh's data folder. */
  readonly data?: string
  readonly entry?: Written
}

export interface Package extends Pick<Layout, 'root' | 'name' | 'places' | 'files'> {
  /** The paths by which it is reached, links included. */
  readonly paths: readonly string[]
  readonly inProject: boolean
  readonly group: Group
  readonly hooks: readonly HookSource[]
  readonly servers: readonly ServerSource[]
}

declare module 'dsh' {
  interface Events {
    /** waterfall: the packages of every row, in the rows' order. It is private to this domain. */
    'packages/loaded'(next: () => Package[]): Package[]
  }
}

const FOLDERS = ['CLAUDE_PLUGIN_ROOT', 'CLAUDE_PLUGIN_DATA', 'CLAUDE_PROJECT_DIR']

const textOf = (value: Json): string => (Array.isArray(value) ? value.join(',') : String(value))

export function loadPackage(ctx: Context<'trust'>, wanted: Wanted): Package {
  const { trust, kernel } = ctx
  function refuse(file: string): string | undefined {
    // From this call on, trust watches the file, even if it does not exist yet.
    if (!['new', 'changed'].includes(trust.script(file)) || !statAt(file)) return
    const shown = within(trust.project, file) ? relative(trust.project, file) : file
    return `${shown} is new or has changed, so its hooks and servers are not used; read it, then run \`dsh trust\``
  }
  const layout = readLayout(wanted.folder, { ...wanted, refuse })
  const { root, name, manifest, ignored, problems } = layout
  if (ignored.length)
    warnOnce(ctx, `dsh does not support, and so ignores, these parts of "${name}": ${ignored.join(', ')}`)
  for (const problem of problems) warnOnce(ctx, problem)

  const data = wanted.data ?? join(kernel.dirs.data, 'package-data', name)
  if (layout.hooks.length || layout.servers.length) unlessRefused(() => mkdirSync(data, { recursive: true }))
  const variables: Record<string, string> = {
    CLAUDE_PLUGIN_ROOT: root,
    CLAUDE_PLUGIN_DATA: data,
    CLAUDE_PROJECT_DIR: trust.project,
  }
  const env = { ...variables }
  for (const [key, declared] of Object.entries(fieldsOf(manifest.userConfig))) {
    const { default: usual, sensitive } = fieldsOf(declared)
    const variable = optionVariable(key)
    const value = wanted.options[key] ?? kernel.env[variable] ?? usual
    if (value === undefined || value === null) continue
    env[variable] = textOf(value)
    if (!sensitive) variables[variable] = textOf(value)
  }
  const inProject = within(trust.project, root) && trust.project !== kernel.dirs.home
  // Scripts import their neighbours. If the package is the project itself, those are the files to work on.
  const loads = inProject && root !== trust.project ? [root] : []
  return {
    ...layout,
    paths: withLinks(wanted.folder),
    inProject,
    group: { name, variables },
    hooks: layout.hooks.map((events) => ({ events, env, folders: FOLDERS, loads })),
    servers: layout.servers.map((servers) => ({ servers, env, prefix: `plugin:${name}:` })),
  }
}

/** The agent may read each package, even in dsh's own folders, and may not change what the host would run. */
function around(boundary: Boundary, packages: readonly Package[], own: readonly string[]): Boundary {
  const onlyOursHide = (root: string): boolean =>
    zoneOf(boundary, root) === 'hidden' && boundary.hidden.every((path) => own.includes(path) || !within(path, root))
  const readable = packages.map(({ root }) => root).filter(onlyOursHide)
  const guarded = (boundary.mode === 'workspace-write' ? packages : [])
    .flatMap(({ root, paths, files }) =>
      boundary.writable.some((folder) => within(root, folder)) ? files.flatMap(withLinks) : paths,
    )
    .filter((path) => zoneOf(boundary, path) === 'writable' && !boundary.writable.includes(path))
  if (!readable.length && !guarded.length) return boundary
  return { ...boundary, readable: [...boundary.readable, ...readable], protected: [...boundary.protected, ...guarded] }
}

/** Calls `load` now and after each reload. Of two packages with one name, the later row's is used. */
export function offerPackages(ctx: Context<'trust'>, load: () => Package[]): void {
  let packages: Package[] | undefined = load()
  let narrowed = new WeakMap<Boundary, Boundary>()
  ctx.on('kernel/reloading', () => void ([packages, narrowed] = [undefined, new WeakMap()]))

  function loaded(): Package[] {
    try {
      return (packages ??= load())
    } catch (error) {
      warnOnce(ctx, DshError.describe(error))
      return (packages = [])
    }
  }

  function used(): Package[] {
    const all = ctx.scope.waterfall('packages/loaded', () => [])
    return loaded().filter((one) => all.findLast(({ name }) => name === one.name) === one)
  }
  ctx.on('packages/loaded', (next) => [...loaded(), ...next()])
  ctx.on('markdown/places', (kind, next) => [
    ...used().flatMap(({ places, inProject, group }) => places[kind].map((path) => ({ path, own: !inProject, group }))),
    ...next(),
  ])
  ctx.on('hooks/sources', (next) => [...used().flatMap(({ hooks }) => hooks), ...next()])
  ctx.on('mcp/sources', (next) => [...used().flatMap(({ servers }) => servers), ...next()])

  const own = [ctx.kernel.dirs.config, ctx.kernel.dirs.data].map((dir) => real(dir))
  ctx.on('policy/boundary', (_agent, next) => {
    const boundary = next()
    if (!narrowed.has(boundary)) narrowed.set(boundary, around(boundary, loaded(), own))
    return narrowed.get(boundary)!
  })
}
