// A row's plugin, loaded and checked but not mounted.
import { realpathSync } from 'node:fs'
import { compileCached, type Rewrite } from './compile-cache.ts'
import type { Row } from '../config/compose.ts'
import type { BaseContext, Kernel, Plugin } from '../runtime/context.ts'
import { DshError } from '../runtime/error.ts'
import type { Supervisor } from '../runtime/supervisor.ts'
import { pluginOf } from './forms.ts'
import { checkTree, suggest } from '../config/schema.ts'
import { compile, CompileError, evaluate, isCurrent, locate, positionIn, type Compiled } from './source.ts'
import { mistake, nearest, plain } from '../config/tree.ts'

/** `ctx` is the root, which hears every scope. `owner` names the outside row whose work led to the running code. */
export type Outside = { id: string; compiled: Compiled; onHost: boolean; ctx: BaseContext; owner(): string | undefined }

export interface LoadOptions extends Pick<Kernel, 'cwd' | 'dirs'> {
  readonly builtins: Readonly<Record<string, () => Promise<{ default: Plugin }>>>
  /** The file from which to load a built-in plugin, in place of the bundled one. */
  builtinSource?(name: string): string | undefined
  /** Sees each plugin that was compiled from files, before any of it runs. Returns why it may not be used. */
  refuseSource?(row: Row, compiled: Compiled): string | undefined
  /** Rewrites a plugin's compiled code and its map, before they are cached. */
  readonly instrument?: Rewrite
  /** For an outside plugin, before any of it runs. */
  supervise?(plugin: Outside): Promise<Supervisor>
  /** The plugin that stands in for a row with `sandbox: true`, none of whose own code runs in this process. */
  confine?(row: Row, compiled: Compiled): Promise<Plugin>
  /** How long a plugin may take to start or stop. */
  readonly startMs: number
}

export interface Candidate {
  readonly row: Row
  readonly compiled?: Compiled
  /** Equal for two candidates that would behave alike. */
  readonly signature: string
}

export interface Version extends Candidate {
  readonly plugin: Plugin
  readonly config: unknown
  readonly supervisor?: Supervisor
}

export const sourceName = ({ use }: Row): string => (typeof use === 'string' ? use : 'inline')

/** Reads and compiles what a row names, unless `last` is still current. Runs none of it. */
export async function readCandidate(row: Row, options: LoadOptions, last?: Candidate): Promise<Candidate> {
  const { use, dir, required, sandbox, isolate, intercept } = row
  const { dirs, instrument } = options
  let compiled: Compiled | undefined
  if (typeof use === 'string') {
    const builtin = Object.hasOwn(options.builtins, use)
    const target = builtin ? options.builtinSource?.(use) : locate(use, dir, dirs.home)
    const kept = last?.row.use === use && last.row.dir === dir ? last.compiled : undefined
    if (kept && isCurrent(kept)) compiled = kept
    else if (target) {
      compiled = await compileCached(target, realpathSync(dir), dirs, instrument).catch((error: unknown) => {
        const hint = suggest(use, Object.keys(options.builtins))
        throw hint && !builtin && target === use ? new DshError('plugin', `there is no plugin "${use}"${hint}`) : error
      })
    }
    const refusal = compiled && options.refuseSource?.(row, compiled)
    if (refusal) throw new CompileError(refusal, compiled!.files)
  } else if ('source' in use) compiled = await compile(`${row.id}.ts`, dir, use.source).then(instrument)
  const config = row.config && [plain(row.config), plain(row.config, true)]
  return {
    row,
    compiled,
    signature: JSON.stringify([sourceName(row), config, required, !sandbox, isolate, intercept, compiled?.code]),
  }
}

/** Runs the plugin's module, and checks the row's config against it. */
export async function loadVersion(candidate: Candidate, options: LoadOptions, by?: Supervisor): Promise<Version> {
  try {
    return { ...(await load(candidate, options, by)), supervisor: by }
  } catch (error) {
    await by?.unloaded([])
    throw error
  }
}

async function load(candidate: Candidate, options: LoadOptions, by?: Supervisor): Promise<Version> {
  const { row, compiled } = candidate
  const builtin = typeof row.use === 'string' && Object.hasOwn(options.builtins, row.use) && options.builtins[row.use]
  if (row.sandbox) {
    if (builtin || !compiled || !options.confine)
      throw mistake(row.at, `"${row.id}" is no file, folder or package, so it cannot have "sandbox: true"`)
    return { ...candidate, plugin: await options.confine(row, compiled), config: undefined }
  }
  let plugin = row.use as Plugin
  try {
    if (compiled) plugin = evaluate(compiled, by?.deadline(options.startMs) ?? options.startMs, by)
    else plugin = builtin ? (await builtin()).default : pluginOf(plugin)
  } catch (error) {
    throw new DshError('plugin', describeIn(candidate, error, options.cwd) ?? DshError.describe(error), {
      cause: error,
    })
  }
  const given = (row.config && plain(row.config)) ?? undefined
  if (!plugin.Config) {
    if (builtin && given && Object.keys(given).length) throw mistake(row.config!.at, `"${row.id}" takes no config`)
    return { ...candidate, plugin, config: given }
  }
  const checked = checkTree(plugin.Config, row.config)
  if ('value' in checked) return { ...candidate, plugin, config: checked.value }
  throw mistake(row.config ? nearest(row.config, checked.path).at : row.at, checked.problem)
}

/** `file.ts:line:column: message`, if the error passed through this plugin's source. */
export function describeIn({ compiled }: Candidate, error: unknown, cwd: string): string | undefined {
  const position = compiled && positionIn(compiled, error, cwd)
  return position && `${position}: ${DshError.describe(error)}`
}
