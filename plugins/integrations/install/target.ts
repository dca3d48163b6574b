// The dsh.yaml that a `dsh plugin` command edits.
import { dirname } from 'node:path'
import { DshError, type Context, type Json } from 'dsh'
import { shellWord } from '../../lib/text.ts'
import type { Composer } from '../../behaviour/authoring/composer.ts'
import { print, shown } from '../../behaviour/authoring/terminal.ts'
import type { SettingsFile } from '../../core/settings/contract.ts'

export type Host = Context<'trust' | 'settings'>
export type Row = ReturnType<Composer['rowsBelow']>[number]

export interface Target {
  readonly composer: Composer
  readonly file: SettingsFile
  readonly dir: string
  readonly isUsers: boolean
  /** The file, for messages. */
  readonly name: string
  /** What it says under `plugins`. */
  entryOf(id: string): Json | undefined
  ids(): string[]
  below(): Row[]
  /** Undefined deletes a row. */
  write(rows: Readonly<Record<string, Json | undefined>>, message: string): Promise<void>
}

const ID = /^[\p{L}\p{N}_][\p{L}\p{N}_.-]*$/u

export async function openTarget(ctx: Host, user: boolean): Promise<Target> {
  const { kernel, trust } = ctx
  const composer = ctx.get('composer')
  if (!composer) throw new DshError('usage', 'only the dsh command can edit dsh.yaml')
  const file = await ctx.settings.open(user ? 'user' : 'project')
  const dir = dirname(file.path)
  const isUsers = dir === kernel.dirs.config
  return {
    composer,
    file,
    dir,
    isUsers,
    name: shown(file.path, kernel.cwd),
    entryOf: (id) => file.get(['plugins', id]),
    ids: () => Object.keys(file.get(['plugins']) ?? {}),
    below: () => composer.rowsBelow(isUsers ? 'user' : 'project'),
    async write(rows, message) {
      for (const [id, entry] of Object.entries(rows)) {
        if (entry === undefined) file.delete(['plugins', id])
        else file.set(['plugins', id], entry)
      }
      // The key came with the first row, and goes with the last.
      if (file.get(['plugins']) === null && /^plugins:\r?$/m.test(file.text)) file.delete(['plugins'])
      await file.save()
      print(message)
      if (!isUsers && !trust.trusted()) print('This project is not trusted yet. Read its config, then run: dsh trust')
    },
  }
}

export function checkId(id: string): void {
  if (ID.test(id)) return
  throw new DshError('usage', `${JSON.stringify(id)} cannot be a row's id; give --id one of letters, digits and "_.-"`)
}

/** Throws unless a new row may have this id. `replaced` is the row that it would hide, which takes an `--id`. */
export function checkFree({ name, entryOf }: Target, id: string, replaced: Row | undefined, chosen: boolean): void {
  if (entryOf(id) !== undefined && entryOf(id) !== false)
    throw new DshError('usage', `${name} already has a row "${id}"; choose another id with --id, or edit that row`)
  if (!replaced || chosen) return
  const advice = `to replace it add --id ${shellWord(id)}, or choose another id`
  throw new DshError('usage', `there is already a row "${id}" (${replaced.use}); ${advice}`)
}
