// Makes an extension a plugin of the project. These are the host's own files, so they bypass the `fs` service, which
// may lead into a container.
import { lstat, mkdir, readFile, rm, stat, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { configFile, DshError, type Context } from 'dsh'
import { replaceFile } from '../../lib/files.ts'
import type { SettingsFile } from '../../core/settings/contract.ts'
import { rowId, type Run, type Version } from './state.ts'

export interface FileChange {
  readonly path: string
  /** Undefined for a new file. */
  readonly before: string | undefined
  readonly after: string
}

export interface SavePlan {
  readonly plugin: FileChange
  readonly config: SettingsFile
  /** A row that is confined stays so. */
  readonly confined: boolean
}

type Host = Context<'trust' | 'settings'>

const useOf = (name: string): string => `./.dsh/plugins/${name}.ts`

export function savePaths(project: string, name: string): [plugin: string, config: string] {
  return [join(project, useOf(name)), configFile(project)]
}

/** Changes nothing. A file may be replaced only while it holds one of the session's `own` versions. */
export async function planSave(
  { trust, settings }: Host,
  { name, source, confined }: Run,
  own: readonly Version[],
): Promise<SavePlan> {
  const [plugin] = savePaths(trust.project, name)
  const before = await readText(plugin)
  if (before !== undefined && !own.some((one) => one.source === before.replaceAll('\r\n', '\n'))) {
    const next = 'Define the extension under another name, or edit that file.'
    throw new DshError('exists', `${plugin} holds work that this session did not write, so nothing was saved. ${next}`)
  }
  const config = await settings.open('project')
  const row = ['plugins', rowId(name)]
  const entry = config.get(row)
  if (entry === undefined) config.set(row, { use: useOf(name), ...(confined && { sandbox: true }) })
  else if (typeof entry !== 'object' || config.get([...row, 'use']) !== useOf(name)) {
    throw new DshError('bad-config', `${config.path} already has another row "${rowId(name)}", so nothing was saved.`)
  } else if (confined && config.get([...row, 'sandbox']) !== true) config.set([...row, 'sandbox'], true)
  return { plugin: { path: plugin, before, after: source }, config, confined: config.get([...row, 'sandbox']) === true }
}

/** The plugin comes first, so that the config never names a file that is not there. */
export async function applySave({ trust }: Host, { plugin, config }: SavePlan): Promise<void> {
  await trust.keep(() => write(plugin))
  try {
    await config.save()
  } catch (error) {
    if (plugin.before === undefined) await trust.keep(() => rm(plugin.path, { force: true }))
    throw error
  }
}

async function readText(path: string): Promise<string | undefined> {
  if (!(await lstat(path).catch(() => undefined))) return
  try {
    if (!(await stat(path)).isFile()) throw new Error('it is not a regular file')
    return new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(await readFile(path))
  } catch (error) {
    throw new DshError('io', `cannot read ${path} (${DshError.describe(error)}), so nothing was saved.`)
  }
}

async function write({ path, before, after }: FileChange): Promise<void> {
  if (before === after) return
  try {
    await mkdir(dirname(path), { recursive: true })
    if (before === undefined) return await writeFile(path, after, { flag: 'wx' })
    replaceFile(path, after)
  } catch (error) {
    throw new DshError('io', `cannot write ${path} (${DshError.describe(error)}). Fix that, and save again.`)
  }
}
