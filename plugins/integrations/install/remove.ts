// `dsh plugin remove`. The package's files and its entry in dsh.lock go once no row pins them.
import { DshError } from 'dsh'
import { fieldsOf } from '../../lib/json.ts'
import { print, withoutLogins } from '../../behaviour/authoring/terminal.ts'
import { contentRow } from './installed.ts'
import type { Host, Row, Target } from './target.ts'

export async function remove(ctx: Host, target: Target, id: string): Promise<void> {
  const { name, entryOf } = target
  const entry = entryOf(id)
  if (entry === false) return print(`"${id}" is already switched off in ${name}.`)
  let rows: Row[] = []
  try {
    rows = target.below()
  } catch (error) {
    // A mistake in another file must not keep a row in this one.
    if (entry === undefined) throw error
  }
  const lower = rows.find((row) => row.id === id)
  // The row's config is deleted with it, so it is shown.
  const was =
    entry === undefined || entry === true || entry === null ? '' : ` It was: ${withoutLogins(JSON.stringify(entry))}`
  if (lower && !lower.required && !fieldsOf(entry).use) {
    const ids = rows.map((row) => row.id).filter((one) => one === id || one === contentRow(id))
    const isYours = !target.isUsers && (lower.use === 'package' || !target.composer.builtins.includes(lower.use))
    const advice = isYours ? ' To remove it from your own dsh.yaml, add --user.' : ''
    const message = `Switched "${id}" off in ${name}.${was}${advice}`
    return target.write(Object.fromEntries(ids.map((one) => [one, false])), message)
  }
  if (entry !== undefined) {
    const back = lower ? `, so ${lower.use} is in use again` : ''
    return target.write({ [id]: undefined, [contentRow(id)]: undefined }, `Removed "${id}" from ${name}${back}.${was}`)
  }
  if (lower)
    throw new DshError(
      'usage',
      `"${id}" is required and cannot be switched off; to remove it from your own dsh.yaml, add --user`,
    )
  const hint = ctx.kernel.suggest(id, [...target.ids(), ...rows.map((row) => row.id)])
  throw new DshError('usage', `there is no row "${id}" in ${name} or below it${hint || '; see: dsh plugin list'}`)
}
