// What `dsh plugin add`, `install`, `update` and `remove` share: one lock, Ctrl-C, and clearing up before and after.
import { constants } from 'node:os'
import { relative, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { configFile, DshError, type Context } from 'dsh'
import { unlessRefused } from '../../lib/files.ts'
import { expandHome } from '../../lib/paths.ts'
import { note } from '../../lib/print.ts'
import { listed, oneTypoApart } from '../../lib/text.ts'
import { print } from '../../behaviour/authoring/terminal.ts'
import type { Invocation } from '../../core/control/contract.ts'
import { addLocal, pathForConfig } from './add-local.ts'
import { FROM_ELSEWHERE } from './installed.ts'
import { openLock } from './lock-file.ts'
import { add, install, packageRows, update, type Run } from './pinned.ts'
import { remove } from './remove.ts'
import { isNpmName, parseSource, type Source } from './source.ts'
import { sweep } from './store.ts'
import { openTarget, type Host, type Target } from './target.ts'

type Name = 'add' | 'install' | 'update' | 'remove'

const LOCK = 'plugin-packages'
const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const

/** Undefined for a built-in plugin, and for what is on this machine already. */
function sourceOf(ctx: Host, target: Target, typed: string): Source | undefined {
  const { composer, dir, isUsers } = target
  const { cwd, dirs } = ctx.kernel
  const isFile = /^file:.*\.(tgz|tar\.gz|tar)$/i.test(typed)
  const given = !isFile ? typed : typed.startsWith('file://') ? fileURLToPath(typed) : typed.slice('file:'.length)
  if (FROM_ELSEWHERE.test(given)) {
    const source = parseSource(given)
    if (source.kind !== 'file') return source
    const path = resolve(cwd, expandHome(given, dirs.home))
    return parseSource(isUsers ? pathForConfig(ctx, path, target) : relative(dir, path).replace(/^(?!\.\.\/)/, './'))
  }
  if (/^[\w.-]+:.*@/.test(given)) throw new DshError('usage', 'a URL must start with its scheme, such as https://')
  const isHere =
    composer.builtins.includes(given) ||
    target.entryOf(given) === false ||
    pathForConfig(ctx, given, target) !== given ||
    composer.folderOf(given, dir)
  if (isHere || !isNpmName(given) || /\.[cm]?[jt]sx?$/.test(given)) return
  // A typo must not install a stranger's package.
  const names = [...composer.builtins, ...target.below().map(({ id }) => id)]
  if (!names.some((name) => oneTypoApart(name, given))) return parseSource(`npm:${given}`)
  const hint = names.includes(given) ? '' : ctx.kernel.suggest(given, names)
  throw new DshError(
    'usage',
    `there is no plugin "${given}"${hint}\nFor the npm package of that name, write npm:${given}`,
  )
}

async function addOne(run: Run, invocation: Invocation): Promise<number | void> {
  const [given = ''] = invocation.args
  if (!given.trim()) throw new DshError('usage', 'name a file, a folder, a URL, a package or a built-in plugin')
  const target = await openTarget(run.ctx, Boolean(run.flags.user))
  const source = sourceOf(run.ctx, target, given)
  if (!source) return addLocal(run.ctx, target, invocation, run.signal)
  note(`Fetching ${source.use} …`)
  try {
    return (await add(run, target, source)) ? 0 : 1
  } catch (error) {
    const code = error instanceof DshError ? error.code : 'install'
    throw new DshError(code, `cannot add ${source.use}: ${DshError.describe(error)}`)
  }
}

/** One that fails does not stop the others. */
async function forEachPackage(run: Run, name: 'install' | 'update', only: string | undefined): Promise<number> {
  const { ctx, flags, signal } = run
  const targets = [await openTarget(ctx, true), ...(flags.user ? [] : [await openTarget(ctx, false)])]
  const all = targets
    .filter(({ isUsers }, index) => !index || !isUsers)
    .flatMap((target) => packageRows(target).map((row) => ({ row, isUsers: target.isUsers })))
  const chosen = all.filter(({ row }) => only === undefined || row.id === only)
  if (only !== undefined && !chosen.length) {
    const ids = all.map(({ row }) => row.id)
    const hint = ctx.kernel.suggest(only, ids) || (ids.length ? `; these do: ${listed(ids)}` : '')
    throw new DshError('usage', `no row "${only}" names a git URL, a tarball or an npm package${hint}`)
  }
  if (!chosen.length) print('No row names a git URL, a tarball or an npm package.')
  let exit = 0
  for (const { row, isUsers } of chosen) {
    try {
      const target = await openTarget(ctx, isUsers)
      // The very bytes that name the package must be trusted.
      if (!isUsers && !(ctx.trust.trusted() && ctx.trust.read(target.file.path)?.includes(row.id)))
        throw new DshError('untrusted', 'this project is not trusted. Read its config, then run: dsh trust')
      if (!(await (name === 'install' ? install : update)(run, target, row))) exit = 1
    } catch (error) {
      signal.throwIfAborted()
      note(
        `dsh: cannot ${name} "${row.id}"${name === 'update' ? ', which stays as it was' : ''}: ${DshError.describe(error)}`,
      )
      exit = 1
    }
  }
  return exit
}

async function perform(run: Run, name: Name, invocation: Invocation): Promise<number | void> {
  const [first] = invocation.args
  if (name === 'add') return addOne(run, invocation)
  if (name === 'remove') return remove(run.ctx, await openTarget(run.ctx, Boolean(run.flags.user)), first ?? '')
  return forEachPackage(run, name, first)
}

function clearUp({ kernel, trust }: Host, onlyUsers: boolean): void {
  sweep(kernel.dirs)
  // A lock file that cannot be read is reported when it is needed.
  for (const dir of [kernel.dirs.config, ...(onlyUsers ? [] : [trust.project])])
    unlessRefused(() => openLock(configFile(dir)).save())
}

export async function run(
  ctx: Context<'trust' | 'settings' | 'locks'>,
  name: Name,
  invocation: Invocation,
): Promise<number | void> {
  if (await ctx.locks.held(LOCK)) note('Waiting for another `dsh plugin` command to finish …')
  return ctx.locks.hold(LOCK, async () => {
    const stopper = new AbortController()
    const stop = (signal: NodeJS.Signals): void => stopper.abort(signal)
    for (const signal of SIGNALS) process.on(signal, stop)
    try {
      sweep(ctx.kernel.dirs)
      return await perform(
        { ctx, kernel: ctx.kernel, flags: invocation.flags, signal: stopper.signal },
        name,
        invocation,
      )
    } catch (error) {
      if (!stopper.signal.aborted) throw error
      note('\nInterrupted.')
      return 128 + constants.signals[stopper.signal.reason as NodeJS.Signals]
    } finally {
      clearUp(ctx, Boolean(invocation.flags.user))
      for (const signal of SIGNALS) process.off(signal, stop)
    }
  })
}
