// `dsh plugin add`, for a built-in plugin and for what is on this machine already.
import { existsSync } from 'node:fs'
import { basename, dirname, isAbsolute, join, relative, resolve } from 'node:path'
import { pathToFileURL } from 'node:url'
import { DshError, type JsonObject } from 'dsh'
import { fieldsOf } from '../../lib/json.ts'
import { expandHome } from '../../lib/paths.ts'
import { shellWord } from '../../lib/text.ts'
import { inside, print } from '../../behaviour/authoring/terminal.ts'
import type { Invocation } from '../../core/control/contract.ts'
import { ask, describe, examine } from './describe.ts'
import { contentRow, idFrom } from './installed.ts'
import { checkFree, checkId, type Host, type Target } from './target.ts'

/** Turns a path that is relative to the working folder into one for a config file in `dir`. */
export function pathForConfig(ctx: Host, given: string, { composer, dir }: Target): string {
  const { cwd, dirs } = ctx.kernel
  if (composer.builtins.includes(given)) return given
  const typed = resolve(cwd, expandHome(given, dirs.home))
  const explicit = isAbsolute(given) || /^(\.\.?|~)(\/|$)/.test(given)
  const path = explicit ? typed : [typed, join(ctx.trust.project, '.dsh/plugins', given)].find(existsSync)
  if (!path) return given
  const below = inside(path, dir)
  if (below !== undefined) return `./${below}`
  if (dir !== dirs.config && given.startsWith('.')) return relative(dir, path)
  const inHome = inside(path, dirs.home)
  return inHome ? `~/${inHome}` : path
}

function idFor(use: string, dir: string): string {
  const path = resolve(dir, use).replace(/\.[cm]?[jt]sx?$/, '')
  return idFrom(basename(basename(path) === 'index' ? dirname(path).replace(/\/(src|dist|lib)$/, '') : path))
}

export async function addLocal(
  ctx: Host,
  target: Target,
  { args: [given = ''], flags }: Invocation,
  signal: AbortSignal,
): Promise<number | void> {
  const { composer, dir, name, entryOf } = target
  const rows = target.below()
  // A disabled built-in row is enabled again by its id, which may differ from its plugin's name.
  const disabled = !flags.id && entryOf(given) === false ? rows.find(({ id }) => id === given) : undefined
  if (disabled)
    return target.write(
      { [given]: undefined, [contentRow(given)]: undefined },
      `Switched "${given}" back on in ${name}.`,
    )

  const written = pathForConfig(ctx, given, target)
  const id = String(flags.id ?? idFor(written, dir))
  checkId(id)
  const isBuiltin = composer.builtins.includes(written)
  const folder = isBuiltin ? undefined : composer.folderOf(written, dir)
  const found = folder ? examine(composer, folder, id) : undefined
  const hasCode = !found?.content || found.code
  if (flags.confine && isBuiltin) throw new DshError('usage', 'a built-in plugin cannot run in the sandbox')
  if (hasCode && !isBuiltin) {
    await composer.verify(written, dir).catch((cause: unknown) => {
      const isBare = folder && ['HEAD', 'objects', 'refs'].every((part) => existsSync(join(folder, part)))
      const hint = isBare
        ? `. It is a git repository, so run: dsh plugin add ${shellWord(`git+${pathToFileURL(folder)}`)}`
        : ctx.kernel.suggest(given, composer.builtins)
      throw new DshError('usage', `cannot add ${given}: ${DshError.describe(cause)}${hint}`, { cause })
    })
  }

  const path = folder && !/^[.~/]/.test(written) ? relative(dir, folder) : written
  const content = { use: 'package', config: { path, name: found?.name ?? id } }
  const use = hasCode ? written : content.use
  const entry = entryOf(id)
  const lower = rows.find((row) => row.id === id)
  const isThere = hasCode
    ? entry !== false && (fieldsOf(entry).use ?? lower?.use ?? (entry === true && id)) === use
    : fieldsOf(fieldsOf(entry).config).path === path
  if (isThere && flags.confine && !fieldsOf(entry).sandbox && hasCode)
    return target.write({ [id]: { ...fieldsOf(entry), sandbox: true } }, `"${id}" now runs in the sandbox.`)
  if (isThere) return print(`"${id}" is already among the plugins.`)
  const replaced = lower?.use === written ? undefined : lower
  checkFree(target, id, replaced, Boolean(flags.id))

  let sandbox = Boolean(flags.confine)
  if (found?.content) {
    print(describe(found, sandbox).join('\n'))
    const answer = await ask('Enable it?', { flags, signal, offerSandbox: hasCode && !sandbox })
    if (!answer) return 1
    sandbox ||= answer === 'sandbox'
  }
  const code: JsonObject | true = use === id && isBuiltin && !lower ? true : { use, ...(sandbox && { sandbox }) }
  await target.write(
    hasCode ? { [id]: code, ...(found?.content && { [contentRow(id)]: content }) } : { [id]: content },
    `Added "${id}" (${written}) to ${name}${replaced ? `, in place of ${replaced.use}` : ''}.`,
  )
}
