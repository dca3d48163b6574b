// Adding, installing and updating the packages that come from elsewhere.
import { isDeepStrictEqual } from 'node:util'
import { DshError, type JsonObject } from 'dsh'
import { fieldsOf, isObject } from '../../lib/json.ts'
import { counted, listed, visibleLine } from '../../lib/text.ts'
import { print } from '../../behaviour/authoring/terminal.ts'
import type { Invocation } from '../../core/control/contract.ts'
import { changedFiles, dependenciesOf, difference, revisionOf } from './changes.ts'
import { ask, describe, examine, itemsOf, warningFor, type Found } from './describe.ts'
import { prepare, type Draft } from './draft.ts'
import { isLocal, type Dependencies } from './fetch.ts'
import { filesIn, FROM_ELSEWHERE, idFrom, installedAt, placeOf, type Pin } from './installed.ts'
import { openLock } from './lock-file.ts'
import type { Job } from './programs.ts'
import { parseSource, type Source } from './source.ts'
import { addOwner, amend } from './store.ts'
import { checkFree, checkId, openTarget, type Host, type Target } from './target.ts'

export interface Run extends Job {
  readonly ctx: Host
  readonly flags: Invocation['flags']
}

export interface PackageRow {
  readonly id: string
  readonly use: string
  readonly pin: Pin | undefined
  readonly sandbox: boolean
}

export const packageRows = ({ ids, entryOf }: Target): PackageRow[] =>
  ids().flatMap((id) => {
    const { use, pin, sandbox } = fieldsOf(entryOf(id))
    if (typeof use !== 'string' || !FROM_ELSEWHERE.test(use)) return []
    const parts = isObject(pin) ? Object.entries(pin).map(([key, part]) => [key, String(part)]) : undefined
    return { id, use, pin: parts && Object.fromEntries(parts), sandbox: sandbox === true }
  })

function summary({ found, dependencies, notes }: Draft, sandbox: boolean): string[] {
  const names = dependenciesOf(dependencies)
  const needs = names.length ? [`It depends on ${counted(names.length, 'package')}: ${listed(names)}.`] : []
  return [...describe(found, sandbox), ...needs, ...notes.map(visibleLine)]
}

/** The row is written last, so that it never names what is not there. Its other keys stay as they are. */
async function enable(
  run: Run,
  before: Target,
  draft: Draft,
  id: string,
  row: JsonObject,
  message: string,
): Promise<void> {
  // The file may have been edited while the package was fetched.
  const target = await openTarget(run.ctx, before.isUsers)
  if (!isDeepStrictEqual(target.entryOf(id), before.entryOf(id)))
    throw new DshError('changed', `the row "${id}" has just been changed by something else; try again`)
  if (!isObject(target.entryOf(id))) target.file.set(['plugins', id], row)
  else for (const [key, value] of Object.entries(row)) target.file.set(['plugins', id, key], value!)
  run.signal.throwIfAborted()
  draft.keep()
  if (draft.dependencies) openLock(target.file.path).save(draft.dependencies)
  await target.write({}, message)
}

/** Returns false if the person said no. */
export async function add(run: Run, target: Target, source: Source): Promise<boolean> {
  const { flags, ctx } = run
  if (flags.id) checkId(String(flags.id))
  const below = target.below()
  openLock(target.file.path)
  const draft = await prepare(run, target, source)
  const id = String(flags.id ?? idFrom(draft.found.name))
  checkId(id)
  const isSame = ({ id: other, use }: PackageRow): boolean =>
    other === id && parseSource(use).address === source.address
  const old = packageRows(target).find((row) => (flags.id ? row.id === id : isSame(row)))
  if (old) return replace(run, target, old, source, draft)
  // A project may pin its own version of a package that the user has too.
  const isUsersToo = packageRows(await openTarget(ctx, true)).some(isSame)
  checkFree(target, id, isUsersToo ? undefined : below.find((row) => row.id === id), Boolean(flags.id))

  print(summary(draft, Boolean(flags.confine)).join('\n'))
  const answer = await ask('Enable it?', { ...run, offerSandbox: draft.found.code && !flags.confine })
  if (!answer) return false
  const row = { use: source.use, pin: draft.pin, ...((flags.confine || answer === 'sandbox') && { sandbox: true }) }
  await enable(
    run,
    target,
    draft,
    id,
    row,
    `Added "${id}" (${source.use}) at ${revisionOf(draft.pin)} to ${target.name}.`,
  )
  if (source.secrets.length)
    print("The URL's password is not stored. To update, give it again or let git's credential helper supply it.")
  if (target.isUsers) return true
  if (isLocal(source) && !source.use.startsWith('./'))
    print('It comes from outside the project on this machine, so others can install it only if they have it there too.')
  else print(`Commit ${target.name}${draft.dependencies ? ' and dsh.lock' : ''}. Others then run: dsh plugin install`)
  return true
}

/** Shows how the draft differs from what the row pins, and pins it. */
async function replace(run: Run, target: Target, old: PackageRow, source: Source, draft: Draft): Promise<boolean> {
  const { id, pin = {} } = old
  const sandbox = old.sandbox || Boolean(run.flags.confine)
  const place = placeOf(run.kernel.dirs, old.use, pin)
  const installed = installedAt(place)
  const lock = openLock(target.file.path)
  if (old.use === source.use && isDeepStrictEqual(pin, draft.pin) && sandbox === old.sandbox) {
    draft.keep()
    if (draft.dependencies) lock.save(draft.dependencies)
    print(`"${id}" is up to date with ${source.use}, at ${revisionOf(pin)}.`)
    return true
  }

  const [from, to] = [revisionOf(pin), revisionOf(draft.pin)]
  const parts = (found: Found, confined: boolean, dependencies?: Dependencies): string[] => [
    // An npm package's version is in the heading.
    ...(found.version && !draft.pin.version ? [`version     ${visibleLine(found.version)}`] : []),
    ...itemsOf(found, confined),
    ...dependenciesOf(dependencies).map((one) => `dependency  ${one}`),
  ]
  const before = installed && examine(target.composer, filesIn(place), installed.name)
  const lines = before
    ? [
        ...difference(
          parts(before, old.sandbox, lock.get(pin.dependencies)),
          parts(draft.found, sandbox, draft.dependencies),
        ),
        ...changedFiles(filesIn(place), draft.folder),
        ...warningFor(draft.found),
        ...draft.notes.map(visibleLine),
      ]
    : summary(draft, sandbox)
  const heading = !old.pin
    ? `"${id}" has no pin yet:`
    : `"${id}" ${from === to ? 'stays at' : `goes from ${from} to`} ${to}:`
  print([heading, ...lines].join('\n  '))
  const answer = await ask('Use this version?', {
    ...run,
    offerSandbox: draft.found.code && !installed?.code && !sandbox,
  })
  if (!answer) return false
  const row = { use: source.use, pin: draft.pin, ...((sandbox || answer === 'sandbox') && { sandbox: true }) }
  const isMoved = place !== placeOf(run.kernel.dirs, source.use, draft.pin)
  await enable(run, target, draft, id, row, `Pinned "${id}" to ${to} in ${target.name}.`)
  if (isMoved) amend(place, () => ({ replaced: Date.now() }))
  return true
}

export async function update(run: Run, target: Target, row: PackageRow): Promise<boolean> {
  const source = parseSource(row.use)
  openLock(target.file.path)
  return replace(run, target, row, source, await prepare(run, target, source))
}

/** Gets what the row pins. A row that was written by hand is pinned now. */
export async function install(run: Run, target: Target, row: PackageRow): Promise<boolean> {
  const { id, use, pin, sandbox } = row
  const source = parseSource(use)
  if (!pin) return update(run, target, row)
  const place = placeOf(run.kernel.dirs, use, pin)
  if (installedAt(place)) {
    addOwner(place, target.file.path)
    print(`"${id}" is installed already, at ${revisionOf(pin)}.`)
    return true
  }
  const draft = await prepare(run, target, source, {
    pin,
    dependencies: openLock(target.file.path).get(pin.dependencies),
  })
  // It was edited by hand, and is written again in the usual form.
  if (source.use !== use) return replace(run, target, row, source, draft)
  if (placeOf(run.kernel.dirs, use, draft.pin) !== place)
    throw new DshError('install', 'its pin is not one that dsh wrote; to pin it again, run: dsh plugin update')
  print(summary(draft, sandbox).join('\n'))
  draft.keep()
  print(`Installed "${id}" (${use}) at ${revisionOf(pin)}.`)
  return true
}
