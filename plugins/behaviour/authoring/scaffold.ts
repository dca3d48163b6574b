// `dsh plugin new` and `link`.
import { existsSync, lstatSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { dirname, join, relative, resolve } from 'node:path'
import { DshError, type Context } from 'dsh'
import { shellWord } from '../../lib/text.ts'
import type { Invocation } from '../../core/control/contract.ts'
import { KEYWORD, templates } from './templates.ts'
import { print, shown } from './terminal.ts'

/** Lets an editor and Node find this installation as `dsh`. False if something is there already. */
function linkDsh(folder: string, install: string): boolean {
  const link = join(folder, 'node_modules/dsh')
  if (existsSync(link)) return false
  mkdirSync(dirname(link), { recursive: true })
  // Anything still here is a dangling link to a removed installation.
  rmSync(link, { force: true })
  symlinkSync(install, link, 'junction')
  return true
}

function isScaffolded(folder: string): boolean {
  const manifest = join(folder, 'package.json')
  return existsSync(manifest) && readFileSync(manifest, 'utf8').includes(`"${KEYWORD}"`)
}

/** `dsh plugin link`. Git ignores the link, and `npm install` removes it. */
export async function link(ctx: Context<'trust'>): Promise<void> {
  const { cwd, dirs } = ctx.kernel
  if (!existsSync(join(cwd, 'package.json')))
    throw new DshError('usage', "there is no package.json here; run this in the plugin's folder")
  if (await ctx.trust.keep(() => linkDsh(cwd, dirs.install))) print(`Linked node_modules/dsh to ${dirs.install}.`)
  else print('node_modules/dsh already exists.')
}

export async function scaffold(ctx: Context<'trust'>, { args: [name = ''], flags }: Invocation): Promise<void> {
  const { cwd, dirs } = ctx.kernel
  if (!/^[a-z][a-z0-9_-]{0,49}$/.test(name)) {
    const rule = 'up to 50 lower-case letters, digits, "-" and "_", starting with a letter; --dir says where it goes'
    throw new DshError('usage', `${JSON.stringify(name)} cannot be a plugin's name: use ${rule}`)
  }
  // `~/.dsh` belongs to another product.
  const users = !flags.dir && [dirs.home, dirs.config].includes(ctx.trust.project)
  const usual = users ? join(dirs.config, 'plugins') : join(ctx.trust.project, '.dsh/plugins')
  const folder = resolve(cwd, String(flags.dir ?? usual), name)
  const place = shown(folder, cwd)
  const files = Object.entries(templates(name))
  try {
    const taken = files.find(([file]) => lstatSync(join(folder, file), { throwIfNoEntry: false }))
    if (taken) {
      const linked = isScaffolded(folder) && (await ctx.trust.keep(() => linkDsh(folder, dirs.install)))
      if (linked) return print(`${place} already exists. Its link to dsh is restored, and nothing else is changed.`)
      throw new DshError('usage', `${join(place, taken[0])} already exists; choose another name or --dir`)
    }
    await ctx.trust.keep(() => {
      mkdirSync(folder, { recursive: true })
      for (const [file, text] of files) writeFileSync(join(folder, file), text, { flag: 'wx' })
      linkDsh(folder, dirs.install)
    })
  } catch (cause) {
    if (cause instanceof DshError) throw cause
    throw new DshError('io', `cannot create ${place}: ${DshError.describe(cause)}`, { cause })
  }
  const path = shellWord(relative(cwd, folder).replace(/^(?!\.\.\/)/, './'))
  print(
    `Created ${place}. The plugin is index.ts.\n\n  Test it:  npm test --prefix ${path}\n  Use it:   dsh plugin add ${users ? '--user ' : ''}${path}\n  Share it: push the folder to git, and others run dsh plugin add git+URL`,
  )
}
