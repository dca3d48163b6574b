// Which files a confined plugin may have. dsh compiled it on the host, where an import can reach any file.
import { cp } from 'node:fs/promises'
import { basename, dirname, join, resolve } from 'node:path'
import { DshError, type Json, type Kernel } from 'dsh'
import { entryAt, statAt } from '../../lib/files.ts'
import { fieldsOf } from '../../lib/json.ts'
import { expandHome, foldersUp, outermost, real, within } from '../../lib/paths.ts'
import type { Connection } from './connection.ts'
import type { Start } from './protocol.ts'

/** A row's plugin, compiled and not yet run. */
export type Source = Start['compiled'] & {
  /** What the row's `use` says, and the folder that it starts from. An extension has no file. */
  readonly named?: { use: string; dir: string }
  readonly files: readonly string[]
  readonly looked: readonly string[]
  readonly digests: Readonly<Record<string, string>>
  /** As it is, and with its numbers as they were typed. */
  readonly config?: readonly Json[]
  readonly required: boolean
}

const CODE = /\.[cm]?[jt]sx?$/

/** The folder or package that the row names, and the installed packages that it uses. */
function ownFolders({ named, entry, files }: Source, { home, config, data }: Kernel['dirs']): string[] {
  if (!named) return []
  const path = real(resolve(named.dir, expandHome(named.use, home)))
  const isPackage = !/^[./~]/.test(named.use) && !statAt(path)
  const root = isPackage ? foldersUp(dirname(entry)).find((dir) => statAt(join(dir, 'package.json'))) : path
  const packages = files.filter((file) => file.includes('/node_modules/') && statAt(file)?.isDirectory())
  const holdsMore = (folder: string): boolean => [home, config, data].some((dir) => within(folder, real(dir)))
  const whole = root && statAt(root)?.isDirectory() && within(root, entry) && !holdsMore(root)
  return outermost([...(whole ? [root] : []), ...packages])
}

/**
 * The code to run. The process, in which none of it has run yet, proves that it can read each bundled file that is not
 * the plugin's own. Own folders that it cannot read are copied to where it can.
 */
export async function provideFiles(
  connection: Connection,
  source: Source,
  hidden: readonly string[],
  dirs: Kernel['dirs'],
): Promise<Start['compiled']> {
  const { entry, map, dir, digests } = source
  const folders = ownFolders(source, dirs)
  // dsh's own folders are hidden, and the user's plugins are installed in them.
  const isSecret = (path: string): boolean => hidden.some((root) => within(root, path) && !within(root, entry))
  // A file in the home folder has only its neighbours, and not every project below them.
  const isBeside = (path: string): boolean =>
    within(dirname(entry), real(dirs.home)) ? dirname(path) === dirname(entry) : within(dirname(entry), path)
  const isOwn = (path: string): boolean =>
    !isSecret(path) && (folders.some((folder) => within(folder, path)) || (CODE.test(path) && isBeside(path)))
  const foreign = Object.keys(digests).filter((path) => !isOwn(path))
  const seen = fieldsOf(await connection.request('look', { files: foreign, folders }, { seconds: 30 }))
  const closed = foreign.find((path) => seen[path] !== digests[path])
  if (closed) throw new DshError('plugin', `it imports ${closed}, which is not its own and which commands cannot read`)

  let { code } = source
  const { host, inside } = connection.folder
  const unseen = folders.filter((folder) => seen[folder] !== true)
  // Some package managers join packages with links that lie outside them.
  const links = source.looked.filter((path) => path.includes('/node_modules/') && entryAt(path)?.isSymbolicLink())
  const filter = (path: string): boolean => {
    const found = entryAt(path)
    const plain = found?.isFile() || found?.isDirectory() || found?.isSymbolicLink()
    return Boolean(plain) && !isSecret(path) && !/^\.(git$|env)/.test(basename(path))
  }
  for (const path of unseen.length ? outermost([...unseen, ...links]) : [])
    await cp(path, join(host, 'files', path), { recursive: true, verbatimSymlinks: true, filter })
  for (const folder of unseen) {
    for (const [quote, end] of ['"', '"file://'].flatMap((start) => ['/', '"'].map((last) => [start, last])))
      code = code.replaceAll(`${quote}${folder}${end}`, () => `${quote}${inside}/files${folder}${end}`)
  }
  return { entry, code, map, dir }
}
