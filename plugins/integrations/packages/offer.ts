// Offers packages to skills, hooks and MCP, and fits the boundary around them.
import { DshError, type Context } from 'dsh'
import { outermost, real, within } from '../../lib/paths.ts'
import { warnOnce } from '../../lib/warnings.ts'
import type { Boundary } from '../../safety/permission/contract.ts'
import { withLinks } from '../../safety/permission/paths.ts'
import { zoneOf } from '../../safety/permission/zones.ts'
import type { Package } from './load.ts'

declare module 'dsh' {
  interface Events {
    /** waterfall: the packages of every row, in the rows' order. It is private to this domain. */
    'packages/loaded'(next: () => Package[]): Package[]
  }
}

/** The agent may read each package, even in dsh's own folders, and may not change what the host would run. */
function around(boundary: Boundary, packages: readonly Package[], own: readonly string[]): Boundary {
  const onlyOursHide = (root: string): boolean =>
    zoneOf(boundary, root) === 'hidden' && boundary.hidden.every((path) => own.includes(path) || !within(path, root))
  const readable = packages.flatMap(({ root, data }) => [root, data]).filter(onlyOursHide)
  const guarded = (boundary.mode === 'workspace-write' ? packages : [])
    .flatMap(({ paths, files }) => [...paths, ...files].flatMap(withLinks))
    // A package that is the workspace itself is there to be worked on, and only its JSON files are protected.
    .filter((path) => zoneOf(boundary, path) === 'writable' && !boundary.writable.some((root) => within(path, root)))
  if (!readable.length && !guarded.length) return boundary
  return {
    ...boundary,
    readable: [...boundary.readable, ...readable],
    protected: [...boundary.protected, ...outermost(guarded)],
  }
}

/** Calls `load` now and after each reload. Of two packages with one name, the later row's is used. */
export function offerPackages(ctx: Context<'trust'>, load: () => Package[]): void {
  let packages = load()
  let stale = false
  let narrowed = new WeakMap<Boundary, Boundary>()
  ctx.on('kernel/reloading', () => void ([stale, narrowed] = [true, new WeakMap()]))

  function loaded(): Package[] {
    if (!stale) return packages
    stale = false
    try {
      // A hook may be all that forbids a call, so the last good ones run until a change is fixed or approved.
      packages = load().map((one) => {
        const last = one.incomplete && packages.find(({ root, incomplete }) => root === one.root && !incomplete)
        return last || one
      })
    } catch (error) {
      warnOnce(ctx, DshError.describe(error))
    }
    return packages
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
  ctx.on('watch/files', (next) => [...loaded().flatMap(({ files }) => files), ...next()])

  const own = [ctx.kernel.dirs.config, ctx.kernel.dirs.data].map((dir) => real(dir))
  ctx.on('policy/boundary', (_agent, next) => {
    const boundary = next()
    if (!narrowed.has(boundary)) narrowed.set(boundary, around(boundary, loaded(), own))
    return narrowed.get(boundary)!
  })
}
