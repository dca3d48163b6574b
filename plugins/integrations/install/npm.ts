// Gets packages from the user's npm registry. npm never works in a package's own folder, so it reads no .npmrc of theirs.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { DshError, type JsonObject } from 'dsh'
import { create } from 'tar'
import { namesIn } from '../../lib/files.ts'
import { fieldsOf } from '../../lib/json.ts'
import { outputOf, type Job } from './programs.ts'

/** A program that does not exist. */
const NOTHING = '/dsh/runs/no/such/program'

/** As variables, these also bind an npm that npm starts. */
const SETTINGS = {
  ignore_scripts: 'true',
  // Some versions of npm run `prepare` for a git or linked dependency in spite of that.
  script_shell: NOTHING,
  git: NOTHING,
  allow_git: 'none',
  global: 'false',
  location: 'user',
  workspaces: 'false',
  dry_run: 'false',
  package_lock: 'true',
  package_lock_only: 'false',
  lockfile_version: '3',
  install_strategy: 'hoisted',
  install_links: 'false',
  legacy_peer_deps: 'false',
  // A colleague may use another registry, or another address for it.
  omit_lockfile_registry_resolved: 'true',
  audit: 'false',
  fund: 'false',
  update_notifier: 'false',
  logs_max: '0',
  loglevel: 'error',
  json: 'false',
}

/** The name of the package at a path in npm's lock. */
export const nameAt = (path: string): string => path.replace(/^.*node_modules\//, '')

const write = (file: string, value: object): void => writeFileSync(file, JSON.stringify(value))

/** `folder` must have a package.json, or npm would look for a project above it. */
async function npm(job: Job, folder: string, ...args: string[]): Promise<void> {
  // A cache of its own, which goes with the folder, so that an install that fails leaves nothing.
  const settings = Object.entries({ ...SETTINGS, cache: join(folder, 'cache') })
  const env = Object.fromEntries(settings.map(([name, value]) => [`npm_config_${name}`, value]))
  await outputOf(job, ['npm', ...args], folder, { ...env, NODE_DISABLE_COMPILE_CACHE: '1' }).catch((error: unknown) => {
    job.signal.throwIfAborted()
    const text = DshError.describe(error)
    if (text.includes(NOTHING) || text.includes('EALLOWGIT')) throw notFromRegistry('a package')
    const lines = text.split('\n').map((line) => line.replace(/^npm (error|ERR!) ?/, ''))
    const useful = lines.filter((line) => !/^(\d*\s*$|code |Log files|You can rerun|404 (Note|tarball))/.test(line))
    throw new DshError('install', `npm: ${useful.join('\n')}`)
  })
}

const notFromRegistry = (what: string): DshError =>
  new DshError('install', `a dependency needs ${what} from git or a folder, and npm would run its scripts to get that`)

/** The tarball of a package, which npm has checked against the registry's digest. `work` is an empty folder. */
export async function pack(job: Job, spec: string, work: string): Promise<Buffer> {
  write(join(work, 'package.json'), {})
  await npm(job, work, 'pack', '--pack-destination=.', '--', spec)
  return readFileSync(
    join(
      work,
      namesIn(work).find((name) => name.endsWith('.tgz'))!,
    ),
  )
}

/**
 * Fills `folder/node_modules`, and returns npm's lock of it. With `locked`, it installs exactly that.
 * `wanted` has the keys of a package.json.
 */
export async function installFromRegistry(
  job: Job,
  wanted: JsonObject,
  folder: string,
  locked: JsonObject | undefined,
): Promise<JsonObject> {
  // dsh supplies itself. An empty package takes its place, since the registry's "dsh" is another project.
  mkdirSync(join(folder, 'host'), { recursive: true })
  write(join(folder, 'host/package.json'), { name: 'dsh', version: '0.0.0' })
  const file = join(folder, 'host.tar')
  create({ file, cwd: folder, sync: true }, ['host/package.json'])
  write(join(folder, 'package.json'), { name: 'plugin', ...wanted, overrides: { dsh: `file:${file}` } })

  const lockFile = join(folder, 'package-lock.json')
  if (!locked) await npm(job, folder, 'install', '--package-lock-only')
  const packages = { ...(locked ?? fieldsOf(JSON.parse(readFileSync(lockFile, 'utf8')).packages)) }
  const hosts = Object.keys(packages).filter((path) => nameAt(path) === 'dsh')
  for (const [path, entry] of Object.entries(packages)) {
    if (!/^$|^node_modules\//.test(path) || path.split('/').includes('..')) throw notFromRegistry(path)
    const { resolved = 'https:' } = fieldsOf(entry)
    if (hosts.includes(path)) packages[path] = { version: '0.0.0', resolved: 'file:host.tar' }
    else if (!/^https?:/.test(String(resolved))) throw notFromRegistry(nameAt(path))
  }
  write(lockFile, { name: 'plugin', lockfileVersion: 3, requires: true, packages })
  await npm(job, folder, 'ci')
  for (const path of [...hosts, 'node_modules/.package-lock.json'])
    rmSync(join(folder, path), { recursive: true, force: true })
  return packages
}
