// Makes a folder that holds a package and its dependencies, and says exactly what they are.
import { mkdirSync, readdirSync, readFileSync, readlinkSync, realpathSync, renameSync, rmSync } from 'node:fs'
import { dirname, isAbsolute, join, relative, resolve } from 'node:path'
import { DshError, readText, type JsonObject } from 'dsh'
import { entryAt, namesIn, sha256, statAt, unlessRefused } from '../../lib/files.ts'
import { fieldsOf } from '../../lib/json.ts'
import { expandHome, real, within } from '../../lib/paths.ts'
import { listed } from '../../lib/text.ts'
import { checkOut } from './git.ts'
import { FROM_ELSEWHERE, type Pin } from './installed.ts'
import { installFromRegistry, nameAt, pack } from './npm.ts'
import type { Job } from './programs.ts'
import { isNpmName, parseSource, withoutPasswords, type Source } from './source.ts'
import { download, integrityOf, MAX_BYTES, unpack } from './tarball.ts'

/** One package's entry in dsh.lock. */
export type Dependencies = {
  /** The `packages` of npm's lock file. */
  npm?: JsonObject
  /** Those from a git URL or a tarball's, by name. dsh fetches them itself, since npm would run their scripts. */
  others?: Record<string, Exact>
}

export type Exact = { pin: Pin; dependencies?: Dependencies }

export interface Order {
  readonly source: Source
  /** A tarball's path starts here. */
  readonly dir: string
  /** A new folder for the work, and one for the result. */
  readonly work: string
  readonly into: string
  /** Fails unless it can get this very thing. */
  readonly exact?: Exact
  /** Gets what a person should know. */
  readonly notes: string[]
  readonly depth?: number
}

const MAX_DEPTH = 4
const SCRIPTS = ['preinstall', 'install', 'postinstall', 'prepare']

export const digestOf = (dependencies: Dependencies): string => sha256(JSON.stringify(dependencies)).slice(0, 32)

export function manifestIn(folder: string): JsonObject {
  const file = join(folder, 'package.json')
  try {
    return statAt(file) ? fieldsOf(JSON.parse(readText(file))) : {}
  } catch (error) {
    throw new DshError('install', `its package.json cannot be read (${DshError.describe(error)})`)
  }
}

export async function fetchPackage(job: Job, order: Order): Promise<Exact> {
  const { source, work, into, exact, notes } = order
  try {
    mkdirSync(work, { recursive: true })
    const { folder, pin } = await fetchFiles(job, order)
    renameSync(folder, into)
    const dropped = dropLinks(into)
    if (dropped.length) notes.push(`These links lead to nothing in the package, and are left out: ${listed(dropped)}.`)
    const manifest = manifestIn(into)
    const scripts = SCRIPTS.filter((name) => name in fieldsOf(manifest.scripts))
    if (scripts.length)
      notes.push(`dsh does not run the scripts of ${manifest.name ?? source.name}: ${listed(scripts)}.`)
    if (source.kind === 'git' && entryAt(join(into, '.gitmodules'))) notes.push('Its submodules are not fetched.')
    if (source.kind === 'npm') pin.version = String(manifest.version)

    const dependencies = await addDependencies(job, order, manifest)
    if (dependencies) pin.dependencies = digestOf(dependencies)
    if (exact && pin.dependencies !== exact.pin.dependencies)
      throw new DshError(
        'install',
        'dsh.lock lacks the dependencies that were pinned; restore it, or run: dsh plugin update',
      )
    return { pin: pin.version ? { version: pin.version, ...pin } : pin, dependencies }
  } catch (error) {
    job.signal.throwIfAborted()
    throw new DshError('install', withoutPasswords(DshError.describe(error), source))
  }
}

async function fetchFiles(job: Job, { source, dir, work, exact }: Order): Promise<{ folder: string; pin: Pin }> {
  const tree = join(work, 'tree')
  const { commit, version, integrity } = exact?.pin ?? {}
  if (
    exact &&
    !(source.kind === 'git' ? /^[\da-f]{40}$/.test(commit ?? '') : integrity && /^[\w.+-]*$/.test(version ?? ''))
  )
    throw new DshError('install', 'its pin is not one that dsh wrote; to pin it again, run: dsh plugin update')
  if (source.kind === 'git') {
    const pin = { commit: await checkOut(job, source, { work, tree, commit }) }
    if (commit && commit !== pin.commit) throw new DshError('install', `the repository has no commit ${commit}`)
    const folder = real(join(tree, source.folder))
    if (within(real(tree), folder) && statAt(folder)?.isDirectory()) return { folder, pin }
    throw new DshError('install', `the repository has no folder ${source.folder}`)
  }
  const bytes =
    source.kind === 'npm'
      ? await pack(job, `${source.name}@${version ?? (source.range || 'latest')}`, work)
      : source.kind === 'url'
        ? await download(job, source.url)
        : readTarball(resolve(dir, expandHome(source.use, job.kernel.dirs.home)))
  const pin = { integrity: integrityOf(bytes) }
  if (integrity && integrity !== pin.integrity)
    throw new DshError('install', 'the tarball is not the one that was pinned; to accept it, run: dsh plugin update')
  return { folder: await unpack(bytes, tree), pin }
}

function readTarball(path: string): Buffer {
  const stats = statAt(path)
  if (stats?.isFile() && stats.size <= MAX_BYTES) return readFileSync(path)
  throw new DshError(
    'install',
    stats ? `${path} is not a file of at most ${MAX_BYTES >> 20} MB` : `${path} does not exist`,
  )
}

/** Every file and link below the folder. No link is followed. */
export const leavesOf = (folder: string): string[] =>
  readdirSync(folder, { withFileTypes: true }).flatMap((entry) =>
    entry.isDirectory() ? leavesOf(join(folder, entry.name)) : join(folder, entry.name),
  )

/** Removes the links that lead out of the folder or nowhere, and returns their names. */
function dropLinks(folder: string): string[] {
  const root = real(folder)
  const leadsOut = (link: string): boolean =>
    isAbsolute(readlinkSync(link)) || !within(root, unlessRefused(() => realpathSync.native(link)) ?? '')
  const links = leavesOf(root).filter((path) => entryAt(path)?.isSymbolicLink() && leadsOut(path))
  for (const link of links) rmSync(link)
  return links.map((link) => relative(root, link)).filter((name) => name !== 'node_modules/dsh')
}

async function addDependencies(job: Job, order: Order, manifest: JsonObject): Promise<Dependencies | undefined> {
  const { source, work, into, exact, notes, depth = 0 } = order
  const modules = join(work, 'npm/node_modules')
  const optionalPeer = (name: string): boolean =>
    Boolean(fieldsOf(fieldsOf(manifest.peerDependenciesMeta)[name]).optional)
  const peers = Object.entries(fieldsOf(manifest.peerDependencies)).filter(([name]) => !optionalPeer(name))
  const optional = fieldsOf(manifest.optionalDependencies)
  const all = { ...Object.fromEntries(peers), ...fieldsOf(manifest.dependencies), ...optional }

  const wanted = { dependencies: {} as Record<string, string>, optionalDependencies: {} as Record<string, string> }
  const others = new Map<string, Source>()
  for (const [name, given] of Object.entries(all)) {
    if (!isNpmName(name) || name.lastIndexOf('@') > 0)
      throw new DshError('install', `it depends on "${name}", which is no package's name`)
    // A package may bring a dependency with it.
    if (name === 'dsh' || statAt(join(into, 'node_modules', name))) continue
    const spec = String(given).replace(/^(?=\w[\w.-]*\/[\w.-]+(#|$))/, 'github:')
    if (spec.startsWith('npm:') || !/[:/]|^\.|\.(tgz|gz|tar)$/.test(spec)) {
      wanted[name in optional ? 'optionalDependencies' : 'dependencies'][name] = spec
      continue
    }
    const other = FROM_ELSEWHERE.test(spec) && !spec.startsWith('file:') ? parseSource(spec) : undefined
    if (!other || other.kind === 'file' || (isLocal(other) && !isLocal(source)))
      throw new DshError(
        'install',
        `its dependency ${name} is a path on its author's machine; it needs a version or a URL`,
      )
    if (depth === MAX_DEPTH) throw new DshError('install', `its dependencies by URL go more than ${MAX_DEPTH} deep`)
    others.set(name, other)
  }

  const result: Dependencies = {}
  if (Object.values(wanted).some((group) => Object.keys(group).length)) {
    result.npm = await installFromRegistry(job, wanted, dirname(modules), exact?.dependencies?.npm)
    const scripted = Object.keys(result.npm).filter((path) => fieldsOf(result.npm![path]).hasInstallScript)
    if (scripted.length) notes.push(`dsh does not run the install scripts of ${listed(scripted.map(nameAt))}.`)
    mkdirSync(modules, { recursive: true })
    dropLinks(modules)
  }
  for (const [index, [name, other]] of [...others].entries()) {
    const place = join(modules, name)
    rmSync(place, { recursive: true, force: true })
    mkdirSync(dirname(place), { recursive: true })
    const inner = { source: other, work: join(work, String(index)), into: place, depth: depth + 1 }
    const got = await fetchPackage(job, { ...order, ...inner, exact: exact?.dependencies?.others?.[name] })
    result.others = { ...result.others, [name]: got }
  }
  moveModules(modules, join(into, 'node_modules'))
  return result.npm || result.others ? result : undefined
}

export const isLocal = ({ kind, use }: Source): boolean => kind === 'file' || use.startsWith('git+file:')

/** What the package brought with it stays. */
function moveModules(from: string, to: string): void {
  for (const name of namesIn(from)) {
    mkdirSync(to, { recursive: true })
    if (name.startsWith('@') || name === '.bin') moveModules(join(from, name), join(to, name))
    else if (!entryAt(join(to, name))) renameSync(join(from, name), join(to, name))
  }
}
