// dsh.lock, beside a dsh.yaml: the dependencies of the packages that it pins, each under the digest that its row gives.
import { rmSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { DshError } from 'dsh'
import { fieldsOf, isObject, parseJson } from '../../lib/json.ts'
import { lineEndOf, openDraft } from '../../lib/text-draft.ts'
import { digestOf, type Dependencies } from './fetch.ts'
import { textOf } from './store.ts'

const VERSION = 1

export interface LockFile {
  /** Undefined too if the entry has been changed. */
  get(digest: string | undefined): Dependencies | undefined
  /** Keeps `added` and what the config file mentions. With nothing to keep, it removes the file. */
  save(added?: Dependencies): void
}

/** Throws if the file is damaged or newer. */
export function openLock(config: string): LockFile {
  const path = join(dirname(config), 'dsh.lock')
  const { original, save } = openDraft(path, path, 64)
  const stored = original?.trim() ? parseJson(original) : { version: VERSION, packages: {} }
  if (isObject(stored) && Number(stored.version) > VERSION)
    throw new DshError('config', `${path} was written by a newer dsh; upgrade dsh`)
  if (!isObject(stored) || stored.version !== VERSION || !isObject(stored.packages))
    throw new DshError('config', `${path} cannot be read; restore it, or delete it and run: dsh plugin update`)
  const packages = stored.packages as Record<string, Dependencies>
  return {
    get: (digest = '') => (digestOf(fieldsOf(packages[digest])) === digest ? packages[digest] : undefined),
    save(added) {
      const text = textOf(config)
      const kept = Object.entries(packages).filter(([digest]) => text.includes(digest))
      if (!added && kept.length === Object.keys(packages).length) return
      if (added) kept.push([digestOf(added), added])
      if (!kept.length) return rmSync(path)
      const sorted = Object.fromEntries(kept.toSorted(([a], [b]) => Number(a > b) - Number(a < b)))
      save(
        `${JSON.stringify({ version: VERSION, packages: sorted }, null, 2)}\n`.replaceAll(
          '\n',
          lineEndOf(original ?? ''),
        ),
      )
    },
  }
}
