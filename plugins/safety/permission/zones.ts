// Which of a boundary's lists a path falls under.
import { within } from '../../lib/paths.ts'
import type { Boundary } from './contract.ts'

/** On a file system that ignores case, `DSH.YAML` would be loaded as `dsh.yaml`. */
const fold = (path: string): string => (process.platform === 'darwin' ? path.toLowerCase() : path)

/** Strictest first, which settles a tie. */
const ZONES = ['hidden', 'protected', 'writable', 'readable'] as const
type Zone = (typeof ZONES)[number]

export type Zones = Pick<Boundary, Zone>

export function zoneOf(boundary: Zones, path: string): Zone {
  let [found, length]: [Zone, number] = ['readable', 0]
  const folded = fold(path)
  for (const zone of ZONES) {
    for (const root of boundary[zone]) {
      if (root.length > length && within(fold(root), folded)) [found, length] = [zone, root.length]
    }
  }
  return found
}

/** Whether commands can write there, now or after an approval. */
export const inWritableFolder = (boundary: Zones, path: string): boolean =>
  ['writable', 'protected'].includes(zoneOf(boundary, path))

/** Of a boundary's writable folders, those that hold the user's files: not its scratch folders, nor git's own. */
export function userFolders({ writable, tmp, cache }: Boundary): string[] {
  return writable.filter((path) => ![tmp, cache, '/'].includes(path) && !/\/\.git(\/|$)/.test(path))
}

/** The same boundary, with nothing writable. */
export function readOnly(boundary: Boundary): Boundary {
  const { mode, network, writable, readable } = boundary
  const unconfined = mode === 'danger-full-access'
  // A writable folder inside a hidden one must stay in sight.
  const visible = unconfined ? readable : [...readable, ...writable]
  return {
    ...boundary,
    mode: 'read-only',
    network: network && !unconfined,
    writable: [],
    protected: [],
    readable: visible,
  }
}
