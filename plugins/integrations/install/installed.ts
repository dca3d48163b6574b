// Which folder holds the package that a row pins. Every start reads this file, so it does no more than that.
import { join } from 'node:path'
import type { Kernel } from 'dsh'
import { sha256, textAt } from '../../lib/files.ts'
import { isObject, parseJson } from '../../lib/json.ts'

/** Matches a `use` that has to be installed. */
export const FROM_ELSEWHERE =
  /^((npm|github|gitlab|git\+[a-z]+):|[a-z+]+:\/\/|\w[\w.-]*@\w[\w.-]*:)|\.(tgz|tar\.gz|tar)$/i

/** A row's `pin`. Together with its `use`, it decides every byte that is installed. */
export type Pin = {
  commit?: string
  version?: string
  /** Of the tarball. */
  integrity?: string
  /** The digest of its entry in dsh.lock, which trust therefore need not cover. */
  dependencies?: string
}

export interface Installed {
  readonly use: string
  readonly pin: Pin
  readonly name: string
  /** It is a plugin. */
  readonly code: boolean
  /** It has skills, commands, agents, hooks or MCP servers. */
  readonly content: boolean
  /** The config files that it was installed for. */
  readonly owners: readonly string[]
  /** When an update took its place. */
  readonly replaced?: number
}

/** The id that a package or a file of this name gets. */
export const idFrom = (name: string): string =>
  name.replace(/^(@[^/]*\/)?(dsh-(plugin-)?(?=.))?/, '').replaceAll(/[^\p{L}\p{N}_.-]+/gu, '-')

/** The row for the skills, commands, agents, hooks and servers of a package that is a plugin too. */
export const contentRow = (id: string): string => `${id}.content`

export const RECORD = 'installed.json'

export const storeOf = ({ data }: Kernel['dirs']): string => join(data, 'packages/v1')

export const placeOf = (dirs: Kernel['dirs'], use: string, { commit, version, integrity, dependencies }: Pin): string =>
  join(storeOf(dirs), sha256(JSON.stringify([use, commit, version, integrity, dependencies])).slice(0, 24))

export const filesIn = (place: string): string => join(place, 'package')

export function installedAt(place: string): Installed | undefined {
  const record = parseJson(textAt(join(place, RECORD)))
  return isObject(record) && Array.isArray(record.owners) ? (record as unknown as Installed) : undefined
}
