// The installed packages. One appears by a single rename, and stays while a config file pins it. All that is here runs
// under one lock, so whatever else is in the store was left by a run that failed.
import { mkdirSync, mkdtempSync, renameSync, rmdirSync, rmSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { readText, type Kernel } from 'dsh'
import { pathsIn, replaceFile, statAt, unlessRefused } from '../../lib/files.ts'
import { real } from '../../lib/paths.ts'
import { installedAt, placeOf, RECORD, storeOf, type Installed } from './installed.ts'

/** A session that began before an update still runs the old version's hooks and servers. */
const GRACE_MS = 24 * 3600_000

/** Empty if there is no such file. Throws if there is one that cannot be read. */
export const textOf = (config: string): string => (statAt(config) ? readText(config) : '')

/** It is as deep as an installed package, so a relative path means the same in both. */
export function newDraft(dirs: Kernel['dirs']): string {
  mkdirSync(storeOf(dirs), { recursive: true, mode: 0o700 })
  return mkdtempSync(join(real(storeOf(dirs)), 'draft-'))
}

export function amend(place: string, change: (installed: Installed) => Partial<Installed>): void {
  const installed = installedAt(place)
  if (installed) replaceFile(join(place, RECORD), JSON.stringify({ ...installed, ...change(installed) }))
}

export const addOwner = (place: string, config: string): void =>
  amend(place, ({ owners }) => ({ owners: [...new Set([...owners, config])], replaced: undefined }))

export function keep(dirs: Kernel['dirs'], draft: string, installed: Omit<Installed, 'owners'>, config: string): void {
  const place = placeOf(dirs, installed.use, installed.pin)
  if (installedAt(place)) return addOwner(place, config)
  rmSync(place, { recursive: true, force: true })
  replaceFile(join(draft, RECORD), JSON.stringify({ ...installed, owners: [config] }))
  renameSync(draft, place)
}

/** Judged by the text, so that a file with a mistake, or a row in a comment, keeps its packages. */
function isNeeded({ use, pin, owners, replaced = 0 }: Installed): boolean {
  return owners.some((config) => {
    const text = unlessRefused(() => textOf(config))
    if (text === undefined) return true
    // The version that took its place may have another ref.
    if (Date.now() - replaced < GRACE_MS && text.includes(use.replace(/(?<!npm:)[#@][^/]*$/, ''))) return true
    return Object.values(pin).every((part) => text.includes(part))
  })
}

export function sweep(dirs: Kernel['dirs']): void {
  for (const place of pathsIn(storeOf(dirs))) {
    const installed = installedAt(place)
    if (installed && place === placeOf(dirs, installed.use, installed.pin) && isNeeded(installed)) continue
    // The record goes first, so that a package that is half removed does not count as installed.
    if (installed) rmSync(join(place, RECORD))
    // What its hooks and servers have saved is the user's, so that folder goes only if it is empty.
    if (installed?.content && !installed.replaced)
      unlessRefused(() => rmdirSync(join(dirs.data, 'package-data', installed.name)))
    unlessRefused(() => rmSync(place, { recursive: true, force: true, maxRetries: 3 }))
  }
  for (const folder of [storeOf(dirs), dirname(storeOf(dirs))]) unlessRefused(() => rmdirSync(folder))
}
