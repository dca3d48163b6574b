// Checks the code that only a run discovers: all that goes into a plugin's bundle, and the scripts that run on the
// host.
import { relative, resolve } from 'node:path'
import { real, within } from '../../lib/paths.ts'
import type { ScriptStatus } from './contract.ts'
import { ABSENT, changeTimes, digest, digestOf, emptyAsAbsent } from './digests.ts'
import type { TrustChecker } from './checker.ts'
import type { TrustRecord } from './record.ts'

/** Stands for the digest of code that was written after the project was trusted, and before dsh first saw it. */
const UNSEEN = 'unseen'
/** The events on which a plugin can refuse or hide something. */
const GUARD = /["'`](tools\/(guard|pre-execute)|agent\/(input|pre-step)|policy\/boundary|fs\/hide|shell\/spawn)["'`]/

/** dsh made each worktree and installed package. The packages lie in the project if that is the home folder. */
const isOwn = ({ project, dirs }: TrustChecker, name: string): boolean =>
  !/^(\.\.|\.dsh\/worktrees)\//.test(name) && !within(real(resolve(dirs.data, 'packages')), resolve(project, name))

/** A record that gives no time takes the code as it is first seen. A time in the future is another machine's clock. */
function writtenSince({ at = Infinity, project }: TrustRecord, names: readonly string[]): boolean {
  return names.flatMap((name) => changeTimes(resolve(project, name))).some((time) => time > at && time <= Date.now())
}

export function scriptStatus(checker: TrustChecker, path: string): ScriptStatus {
  const name = relative(checker.project, path)
  checker.changes.follow(name, isOwn(checker, name))
  // Naming the whole project as a package does not approve the scripts of the project's own hooks.
  const isNamed = checker.named.some((root) => within(root, path) && !within(root, checker.project))
  if (isNamed) checker.acceptNamed([name])
  const history = checker.changes.scan(checker.thisRun)
  const record = isOwn(checker, name) && !checker.thisRun && !isNamed ? checker.record() : undefined
  let approved = history?.unapproved[name]
  if (record) {
    const now = digestOf(path)
    const recorded = record.scripts?.[name]
    approved = recorded ?? approved ?? (writtenSince(record, [name]) ? UNSEEN : now)
    if (recorded === undefined) checker.amend(({ scripts }) => ({ scripts: { ...scripts, [name]: approved! } }))
    if (approved === now) approved = undefined
  }
  if (approved !== undefined) return approved === ABSENT ? 'new' : 'changed'
  return history?.digests[name] === ABSENT && checker.changes.couldWrite(path) ? 'missing' : 'trusted'
}

/** The scripts that are no longer as the record has them. */
export function changedScripts(record: TrustRecord | undefined): string[] {
  const scripts = Object.entries(record?.scripts ?? {})
  return scripts.flatMap(([name, recorded]) => (digestOf(resolve(record!.project, name)) === recorded ? [] : name))
}

export interface Bundle {
  readonly entry: string
  readonly code: string
  readonly digests: Readonly<Record<string, string>>
}

/** The plugins that have been loaded in this run. */
export class Bundles {
  private readonly loaded = new Set<string>()

  constructor(private readonly checker: TrustChecker) {}

  /** The file for which this bundle needs approval. `row` is given if the project's own config names the plugin. */
  unapproved(bundle: Bundle, row?: string, isNamed = false): string | undefined {
    const { checker } = this
    const used = new Map(
      Object.entries(bundle.digests).map(([path, read]) => [relative(checker.project, path), emptyAsAbsent(read)]),
    )
    for (const name of used.keys()) checker.changes.follow(name, !name.startsWith('../'))
    if (isNamed && !this.loaded.has(relative(checker.project, bundle.entry))) checker.acceptNamed([...used.keys()])
    const history = checker.changes.scan(checker.thisRun)
    const record = checker.record()
    const byCommand = ([name, read]: [string, string]): boolean => {
      if (!history || record?.files[name] === read) return false
      const now = history.digests[name]
      return name in history.unapproved || (now !== read && !now?.startsWith('large:'))
    }
    const entry = relative(checker.project, bundle.entry)
    const recordCounts = row && record && !checker.thisRun && !this.loaded.has(entry)
    const found = [...used].find(byCommand)?.[0] ?? (recordCounts ? this.unrecorded(record, entry, used) : undefined)
    checker.leftOutSome ||= Boolean(found)
    if (found) return found
    this.loaded.add(entry)
    if (row && GUARD.test(bundle.code) && !history?.guards.includes(row))
      checker.changes.update(({ guards }) => void guards.push(row))
    return undefined
  }

  private unrecorded(record: TrustRecord, entry: string, used: ReadonlyMap<string, string>): string | undefined {
    const { checker } = this
    // Code outside the project is the user's own, and the package manager is responsible for packages.
    const own = [...used].filter(([name]) => isOwn(checker, name) && !/(^|\/)node_modules\//.test(name))
    const edited = own.find(([name, read]) => name in record.files && record.files[name] !== read)
    if (edited && !checker.check().trusted) return edited[0]
    const rest = own.filter(([name]) => !(name in record.files)).toSorted()
    const [now, recorded] = [digest(JSON.stringify(rest)), record.bundles?.[entry]]
    if (now === recorded) return
    const written = rest.find(([name]) => writtenSince(record, [name]))?.[0]
    if (written || recorded) return written ?? `what ${entry} imports`
    checker.amend(({ bundles }) => ({ bundles: { ...bundles, [entry]: now } }))
    return undefined
  }
}
