// Turns a plugin's TypeScript into a plugin, with no build step. It is bundled to CommonJS and run as a function:
// unlike `import()`, that reads imported files afresh, and lets an old version be collected.
import { readFileSync, statSync } from 'node:fs'
import { createRequire, SourceMap } from 'node:module'
import { dirname, join, resolve } from 'node:path'
import { compileFunction, createContext, runInContext } from 'node:vm'
import type { BuildFailure, Metafile } from 'esbuild'
import type { Plugin } from '../runtime/context.ts'
import { DshError } from '../runtime/error.ts'
import type { Supervisor } from '../runtime/supervisor.ts'
import { pluginOf } from './forms.ts'
import { digestOf, Imports, placeOf } from './imports.ts'
import * as api from '../index.ts'
import { ancestors, entryOf, fileAt, findPackage, missingEntry, statOf } from './packages.ts'
import { isPath, resolvePath, shortPath } from '../config/presets.ts'

export interface Compiled {
  readonly entry: string
  readonly code: string
  readonly map: string
  /** The map's paths start here. */
  readonly dir: string
  /** The entry, the files that it imports, a folder's package.json, and the folder of each package that it uses. */
  readonly files: readonly string[]
  /** The SHA-256 of the very bytes that went into `code`, and of each package.json in `files`, by path. */
  readonly digests: Readonly<Record<string, string>>
  /** Other paths, present or not, that decided what the imports mean. */
  readonly looked: readonly string[]
  /** Absent paths at which a new file would be loaded in place of one of `files`. */
  readonly shadows: readonly string[]
  readonly stamp: string
}

/** A source that does not compile. Its `files` are worth watching for the fix. */
export class CompileError extends DshError {
  constructor(
    message: string,
    readonly files: readonly string[],
  ) {
    super('plugin', message)
  }
}

/** The file or folder that `use` names, or `use` itself for a package. */
export function locate(use: string, dir: string, home: string): string {
  if (!isPath(use) && !/\.[cm]?[jt]sx?$/.test(use)) return use
  const path = resolvePath(use, dir, home)
  const found = fileAt(path) ?? (statOf(path)?.isDirectory() ? path : undefined)
  if (found) return found
  if (!isPath(use) && findPackage(use, dir)) return use
  throw new CompileError(`${path} does not exist`, [path])
}

/** Changes when one of the paths does. */
export function stampOf(paths: readonly string[]): string {
  const stats = paths.map((path) => statOf(path) && statSync(path, { bigint: true, throwIfNoEntry: false }))
  return stats.map((stat) => (stat ? `${stat.ino}:${stat.size}:${stat.ctimeNs}` : '')).join()
}

/** Compiling again would give the same. */
export const isCurrent = ({ files, looked, stamp }: Compiled): boolean => stamp === stampOf([...files, ...looked])

/** A file saved while it was being read must not count as compiled. File times lag, and some count whole seconds. */
function changedSince(time: number, path: string): boolean {
  const changed = statOf(path)?.ctimeMs ?? 0
  return changed + (changed % 1000 ? 20 : 2000) >= time
}

/** The bundle's files, and the paths whose appearing or changing would make it of other files. */
function inputsOf({ inputs }: Metafile, dir: string): { files: string[]; looked: string[]; loose: string[] } {
  const loose: string[] = []
  const files: string[] = []
  const looked: string[] = []
  for (const [name, { imports }] of Object.entries(inputs)) {
    const file = resolve(dir, name)
    if (name.startsWith('es-module:')) continue
    files.push(file)
    const manifests = ancestors(dirname(file)).map((folder) => join(folder, 'package.json'))
    looked.push(...manifests)
    for (const { path, original = path, external } of imports) {
      if (original.startsWith('#')) files.push(...manifests.filter(statOf).slice(0, 1))
      if (!isPath(original)) continue
      // Written without its extension, or through a link.
      const written = resolve(dirname(file), original)
      if (external || written !== resolve(dir, path)) loose.push(written)
    }
  }
  return { files, looked: [...looked, ...loose.flatMap((path) => [path, dirname(path)])], loose }
}

/** The files that an import written as `path` can mean. */
const spellings = (path: string): string[] =>
  /\.[cm]?[jt]sx?$/.test(path) ? [path] : ['', '.tsx', '.ts', '.jsx', '.js'].map((end) => path + end)

/** Compiles a file, a folder or a package; or `source`, as if it were the file `target`. Runs none of it. */
export async function compile(target: string, dir: string, source?: string): Promise<Compiled> {
  const { build } = await import('esbuild')
  const began = Date.now()
  const local = source === undefined && isPath(target) ? resolve(dir, target) : undefined
  const manifest = local && statOf(local)?.isDirectory() ? [join(local, 'package.json')] : []
  const start = manifest.length ? entryOf(local!) : target
  if (!start) {
    const message = `the folder ${target} ${missingEntry(local!)}`
    throw new CompileError(message, [...manifest, join(local!, 'index.ts')])
  }
  const imports = new Imports()
  try {
    const { outputFiles, metafile } = await build({
      ...(source === undefined
        ? { entryPoints: [start] }
        : {
            stdin: { contents: source, loader: 'ts', sourcefile: target, resolveDir: dir },
            define: placeOf(resolve(dir, target)),
          }),
      absWorkingDir: dir,
      outfile: 'plugin.js',
      bundle: true,
      plugins: [imports.plugin],
      conditions: [],
      platform: 'node',
      format: 'cjs',
      target: `node${process.versions.node}`,
      supported: { 'dynamic-import': false },
      tsconfigRaw: {},
      sourcemap: 'external',
      sourcesContent: false,
      metafile: true,
      write: false,
      logLevel: 'silent',
    })
    if (imports.foreign()) throw new Error(imports.foreign())
    const [map, code] = outputFiles.map(({ text }) => text) as [string, string]
    const entry = resolve(dir, metafile.outputs['plugin.js']?.entryPoint ?? target)
    const inputs = inputsOf(metafile, dir)
    const own = inputs.files.filter((file) => source === undefined || file !== entry)
    const files = [...new Set([...own, ...manifest.filter(statOf), ...imports.packages])]
    const looked = [...new Set([...(local ? [local, start] : []), ...manifest, ...inputs.looked, ...imports.looked])]
    const paths = [...files, ...looked]
    const stamp = stampOf(paths)
    const stale = paths.some((path) => changedSince(began, path))
    const rivals = [...inputs.loose, ...(manifest.length ? [join(local!, 'index')] : [])].flatMap(spellings)
    const nearer = [...imports.looked].filter((path) => path.includes('/node_modules/'))
    const shadows = [...new Set([...rivals, ...manifest, ...nearer])].filter((path) => !statOf(path))
    const { digests } = imports
    for (const path of files) {
      const file = statOf(path)?.isDirectory() ? join(path, 'package.json') : path
      if (statOf(file)?.isFile()) digests[file] ??= digestOf(readFileSync(file))
    }
    return { entry, code, map, dir, files, digests, looked, shadows, stamp: stale ? 'stale' : stamp }
  } catch (error) {
    if (imports.foreign()) throw new CompileError(imports.foreign()!, Object.keys(imports.digests))
    const first = (error as Partial<BuildFailure>).errors?.[0]
    if (!first) throw error
    if (!first.location) throw new CompileError(`${first.text}; check its name, or install it in ${dir}`, [])
    const { file, line, column } = first.location
    const text = first.text
      .replace(/^Top-level await .*/, 'a plugin cannot await at its top level; await in apply()')
      .replace(/^Could not resolve "(cordis|schemastery)"/, '$&; import Context, Service and Schema from "dsh"')
      .replace(/^Could not resolve "[^.#][^"]*"$/, '$&; check its name, or install it with npm beside the plugin')
    const files = source === undefined ? [...(local ? [resolve(dir, start)] : []), ...manifest, resolve(dir, file)] : []
    const wanted = files.length ? /^Could not resolve "(\.[^"]+)"/.exec(text)?.[1] : undefined
    if (wanted) files.push(...spellings(resolve(dir, dirname(file), wanted)))
    throw new CompileError(`${file}:${line}:${column + 1}: ${text}`, files)
  }
}

const STACK_NAME = (entry: string): string => `${entry}.bundled`

export function evaluate({ entry, code }: Compiled, deadlineMs: number, supervisor?: Supervisor): Plugin {
  const { tag = '', globals = {}, modules } = supervisor ?? {}
  const required = createRequire(entry)
  const module: { exports: { default?: unknown } } = { exports: {} }
  const names = ['module', 'exports', 'require', ...Object.keys(globals)]
  const body = compileFunction(code, names, { filename: STACK_NAME(entry) + tag })
  const given: Record<string, unknown> = { __proto__: null, dsh: api, ...modules }
  const require = Object.assign((name: string): unknown => given[name] ?? required(name), required)
  interruptible(() => body(module, module.exports, require, ...Object.values(globals)), deadlineMs)
  return pluginOf(module.exports?.default ?? module.exports, module.exports)
}

let watchdog: { work?: () => unknown } | undefined

/** Runs synchronous code that may never return. */
export function interruptible<T>(work: () => T, ms: number): T {
  watchdog ??= createContext({})
  watchdog.work = work
  try {
    return runInContext('work()', watchdog, { timeout: ms, displayErrors: false })
  } catch (error) {
    const timedOut = (error as NodeJS.ErrnoException | undefined)?.code === 'ERR_SCRIPT_EXECUTION_TIMEOUT'
    throw timedOut ? new DshError('plugin', `it ran for ${ms / 1000} s without returning`) : error
  } finally {
    watchdog.work = undefined
  }
}

/** The TypeScript position of the innermost frame of `error` that lies in this plugin. */
export function positionIn(compiled: Compiled, error: unknown, cwd: string): string | undefined {
  const stack = typeof error === 'object' && error && 'stack' in error ? String(error.stack) : ''
  const frame = /^(?:~\d+)?:(\d+):(\d+)/.exec(stack.split(STACK_NAME(compiled.entry))[1] ?? '')
  if (!frame) return
  const found = new SourceMap(JSON.parse(compiled.map)).findEntry(Number(frame[1]) - 1, Number(frame[2]) - 1)
  if (!('originalSource' in found)) return shortPath(compiled.entry, cwd)
  const file = shortPath(resolve(compiled.dir, decodeURIComponent(found.originalSource)), cwd)
  return `${file}:${found.originalLine + 1}:${found.originalColumn + 1}`
}
