// The limits of a program that only looks at the workspace.
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { real, within } from '../../lib/paths.ts'
import type { Boundary } from '../../safety/permission/contract.ts'
import type { Environment } from './contract.ts'

export function observerBoundary(given: Boundary, cwd: string): Boundary {
  const { tmp } = given
  const readOnly = given.mode === 'read-only'
  // Later sessions run what is in the cache, so a read-only one must not fill it.
  const cache = readOnly ? join(tmp, '.dsh-scratch') : given.cache
  const writable = readOnly ? [tmp] : [tmp, cache]
  // Named, since they may lie in a hidden folder, and a container has only what is named.
  const folders = [real(cwd), ...given.writable].filter((path) => path !== '/' && existsSync(path))
  return {
    ...given,
    mode: readOnly ? 'read-only' : 'workspace-write',
    network: false,
    cache,
    writable,
    readable: [...new Set([...given.readable, ...folders])].filter((path) => !writable.includes(path)),
    protected: given.protected.filter((path) => writable.some((folder) => within(folder, path))),
    kinds: {},
  }
}

/** With no way to dsh's proxy, nobody is asked about its connections. */
export const withoutProxies = (env: Environment): Environment =>
  Object.fromEntries(Object.entries(env).filter(([name]) => !/proxy$/i.test(name)))
