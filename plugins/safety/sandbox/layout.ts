// Turns a boundary into mounts, given what exists now.
import { mkdirSync, readlinkSync, type Stats } from 'node:fs'
import { basename, dirname } from 'node:path'
import { entryAt, identityOf, settledStamp, unlessRefused } from '../../lib/files.ts'
import { within } from '../../lib/paths.ts'
import type { Boundary } from '../permission/contract.ts'
import type { Zones } from '../permission/zones.ts'

export type Access = 'write' | 'read' | 'hide'

export interface Mount {
  readonly path: string
  readonly access: Access
  readonly directory: boolean
  /** What was at the path. A mount goes when that is replaced from outside. */
  readonly identity?: string
  /** The folder is writable anyway, and is mounted only so that it cannot be renamed. */
  readonly pin?: boolean
  /** What commands get in its place, writable. */
  readonly copy?: string
}

/** A protected path that a new sandbox has no mount for, because it does not exist or is a link. */
export interface Unmounted {
  readonly path: string
  /** What it links to. */
  readonly link?: string
}

export interface Layout {
  /** Each comes after those that contain it. */
  readonly mounts: readonly Mount[]
  readonly unmounted: readonly Unmounted[]
  /** Hidden paths that git tracks. They must be unreadable, since git would commit what looks empty. */
  readonly unreadable: readonly string[]
}

/** The boundary's paths, shortest first. Of two entries for one path, the stricter is kept. */
export function zonesOf(boundary: Zones): [string, Access][] {
  const as = (access: Access, paths: readonly string[]) => paths.map((path): [string, Access] => [path, access])
  const zones = new Map([
    ...as('write', boundary.writable),
    ...as('read', [...boundary.readable, ...boundary.protected]),
    ...as('hide', boundary.hidden),
  ])
  return [...zones].sort(([a], [b]) => a.length - b.length)
}

export const zoneAt = (zones: readonly [string, Access][], path: string): [string, Access] | undefined =>
  zones.findLast(([folder]) => within(folder, path))

/** The folders between a path and the writable one that it lies in, outermost first. Undefined if it lies in none. */
export function movableParents(zones: ReadonlyMap<string, Access>, path: string): string[] | undefined {
  const parents: string[] = []
  for (let dir = dirname(path); path !== '/'; dir = dirname(dir)) {
    if (zones.has(dir) || dir === '/') return zones.get(dir) === 'write' ? parents : undefined
    parents.unshift(dir)
  }
}

/** Missing paths below one folder, with that folder's stamp. */
type Missing = { stamp?: string; paths: string[] }

/** Notices when one of some paths appears, goes or is replaced, any of which leaves the mounts out of date. */
export class Identities {
  private readonly present = new Map<string, string>()
  /** Most are missing, and stay so for as long as the nearest folder above them is unchanged. */
  private readonly missing = new Map<string, Missing>()

  constructor(paths: readonly string[]) {
    const absent = paths.filter((path) => !this.note(path, identityOf(entryAt(path))))
    this.missing.set('/', { paths: absent })
  }

  /** For a path that laying out has made. */
  note(path: string, identity: string | undefined): boolean {
    if (identity) this.present.set(path, identity)
    return Boolean(identity)
  }

  get changed(): boolean {
    for (const [path, identity] of this.present) if (identityOf(entryAt(path)) !== identity) return true
    // Over a copy, since what is put back must not be met again.
    for (const [folder, { stamp, paths }] of new Map(this.missing)) {
      const entry = stamp && entryAt(folder)
      if (entry && settledStamp(entry) === stamp) continue
      const unseen = paths.filter((path) => !this.present.has(path))
      // Stamped before they are looked for, so that nothing can appear between the two.
      const groups = byNearestFolder(unseen)
      if (unseen.some(entryAt)) return true
      this.missing.delete(folder)
      for (const [above, group] of groups) {
        const other = this.missing.get(above)
        this.missing.set(above, other ? { stamp: undefined, paths: [...other.paths, ...group.paths] } : group)
      }
    }
    return false
  }
}

function byNearestFolder(paths: readonly string[]): Map<string, Missing> {
  const groups = new Map<string, Missing>()
  const entries = new Map<string, Stats | undefined>()
  const entryOf = (dir: string): Stats | undefined =>
    (entries.has(dir) ? entries : entries.set(dir, entryAt(dir))).get(dir)
  for (const path of paths) {
    let folder = dirname(path)
    while (folder !== '/' && !entryOf(folder)) folder = dirname(folder)
    const entry = entryOf(folder)
    if (!groups.has(folder))
      groups.set(folder, { stamp: entry?.isDirectory() ? settledStamp(entry) : undefined, paths: [] })
    groups.get(folder)!.paths.push(path)
  }
  return groups
}

/** `tracked` gives those of the paths at which git has files. */
export function layOut(boundary: Boundary, tracked: (paths: readonly string[]) => string[]): Layout {
  const zones = new Map(zonesOf(boundary))
  const mounts = new Map<string, Mount>()
  const unmounted: Unmounted[] = []
  for (const [path, access] of zones) {
    const parents = movableParents(zones, path)
    const kind = boundary.kinds[path]
    const inGitFolder = kind === 'installed-hooks' && basename(path) === 'hooks' && entryAt(dirname(path))
    // If it is a file, or cannot be made, it is laid out as it is.
    if (inGitFolder || boundary.readable.includes(path))
      unlessRefused(() => mkdirSync(path, { recursive: true, mode: 0o700 }))

    const way = [...(parents ?? []), path]
    const found: Mount[] = []
    for (const step of way) {
      const entry = entryAt(step)
      if (!entry || entry.isSymbolicLink()) {
        if (!parents || access === 'write') break
        unmounted.push(entry ? { path: step, link: readlinkSync(step) } : { path })
        // Trust guards config that is yet to be made, so its folder is an ordinary one.
        if (!entry && kind === 'config') found.length = 0
        break
      }
      const directory = entry.isDirectory()
      const own = step === path ? access : directory ? 'write' : 'read'
      const pin = Boolean(parents) && directory && own === 'write'
      found.push({ path: step, directory, access: own, identity: identityOf(entry), ...(pin && { pin }) })
      if (!directory) break
    }
    for (const mount of found) mounts.set(mount.path, mount)
  }
  const isLeaf = (path: string): boolean =>
    !mounts.get(path)!.directory || ![...zones.keys()].some((other) => other !== path && within(path, other))
  const covered = boundary.hidden.filter((path) => mounts.has(path) && movableParents(zones, path) && isLeaf(path))
  const sorted = [...mounts.values()].sort((a, b) => a.path.length - b.path.length)
  return { mounts: sorted, unmounted, unreadable: covered.length ? tracked(covered) : [] }
}

/** Whether `old` allows anything that `next` does not. */
export function isWider(old: Boundary, next: Boundary): boolean {
  if (next.mode === 'danger-full-access') return false
  const [before, after] = [zonesOf(old), zonesOf(next)]
  const rank = (zones: typeof before, path: string): number =>
    ['hide', 'read', 'write'].indexOf(zoneAt(zones, path)?.[1] ?? 'read')
  return (old.network && !next.network) || [...before, ...after].some(([at]) => rank(before, at) > rank(after, at))
}
