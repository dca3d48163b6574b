// What an update would change.
import { readFileSync, readlinkSync } from 'node:fs'
import { join, relative } from 'node:path'
import { entryAt, sha256 } from '../../lib/files.ts'
import { fieldsOf } from '../../lib/json.ts'
import { listed, visibleLine } from '../../lib/text.ts'
import { leavesOf, type Dependencies } from './fetch.ts'
import type { Pin } from './installed.ts'
import { nameAt } from './npm.ts'

/** Short, for a sentence. */
export const revisionOf = ({ commit, version, integrity }: Pin): string =>
  version ?? commit?.slice(0, 12) ?? integrity?.slice(0, 19) ?? 'no pin'

/** As `NAME@VERSION`. A native library's builds for each platform are left out, as it stands for them. */
export function dependenciesOf({ npm = {}, others = {} }: Dependencies = {}): string[] {
  const registry = Object.entries(npm).filter(
    ([path, entry]) => path && nameAt(path) !== 'dsh' && !(fieldsOf(entry).optional && fieldsOf(entry).cpu),
  )
  const all = [
    ...registry.map(([path, entry]) => `${nameAt(path)}@${fieldsOf(entry).version}`),
    ...Object.entries(others).flatMap(([name, one]) => [
      `${name}@${revisionOf(one.pin)}`,
      ...dependenciesOf(one.dependencies),
    ]),
  ]
  return [...new Set(all.map(visibleLine))]
}

export function difference(before: readonly string[], after: readonly string[]): string[] {
  const only = (sign: string, these: readonly string[], others: readonly string[]): string[] =>
    these.filter((one) => !others.includes(one)).map((one) => `${sign} ${one}`)
  return [...only('-', before, after), ...only('+', after, before)]
}

/** The package's own files, since a hook's script can change while its command stays the same. */
export function changedFiles(before: string, after: string): string[] {
  const names = [before, after].flatMap((folder) => leavesOf(folder).map((path) => relative(folder, path)))
  function digest(path: string): string | undefined {
    const stats = entryAt(path)
    return stats?.isSymbolicLink() ? readlinkSync(path) : stats?.isFile() ? sha256(readFileSync(path)) : undefined
  }
  const changed = [...new Set(names)]
    .filter((name) => !name.startsWith('node_modules/') && digest(join(before, name)) !== digest(join(after, name)))
    .sort()
  return changed.length ? [`Files that differ: ${visibleLine(listed(changed, 20))}`] : []
}
