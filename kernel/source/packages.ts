// Finds a plugin's entry file, and the npm packages that it uses.
import { readdirSync, readFileSync, realpathSync, statSync, type Stats } from 'node:fs'
import { dirname, join } from 'node:path'
import { DshError } from '../runtime/error.ts'
import { readText } from '../config/text.ts'

const EXTENSIONS = ['.ts', '.js', '.mts', '.mjs', '.cts', '.cjs', '.tsx', '.jsx']
const CONDITIONS = new Set(['.', 'node', 'import', 'require', 'default'])
export const IMPORTS_DSH = /\b(from|import|require)\s*\(?\s*['"`]dsh['"`]/

/** Undefined too for a path that leads through a file. */
export function statOf(path: string): Stats | undefined {
  try {
    return statSync(path, { throwIfNoEntry: false })
  } catch {
    return undefined
  }
}

/** `dir`, and each folder above it. */
export function ancestors(dir: string): string[] {
  return dir === dirname(dir) ? [dir] : [dir, ...ancestors(dirname(dir))]
}

/** The file that `path` names, with or without its extension. */
export const fileAt = (path: string): string | undefined =>
  ['', ...EXTENSIONS].map((extension) => path + extension).find((file) => statOf(file)?.isFile())

function manifestOf(folder: string): Record<string, unknown> {
  try {
    return { ...JSON.parse(readText(join(folder, 'package.json'))) }
  } catch {
    // A folder needs none, and esbuild reports a malformed one with its line.
    return {}
  }
}

function exported(target: unknown): string | undefined {
  if (typeof target !== 'object' || !target) return typeof target === 'string' ? target : undefined
  const entries = Object.entries(target).filter(([key]) => Array.isArray(target) || CONDITIONS.has(key))
  return entries.map(([, inner]) => exported(inner)).find(Boolean)
}

/** Why `entryOf` found nothing. */
export function missingEntry(folder: string): string {
  const file = join(folder, 'package.json')
  try {
    if (statOf(file)) JSON.parse(readText(file))
  } catch (error) {
    return `has a package.json that cannot be read (${DshError.describe(error)}); npm too takes only strict JSON`
  }
  return 'has no index.ts, and no package.json whose "exports" or "main" names a file'
}

/** What a folder's package.json names in `exports` or `main`, or else its index file. */
export function entryOf(folder: string): string | undefined {
  const { exports, main } = manifestOf(folder)
  const names = [exported(exports), exported(main), '.'].filter((name) => name !== undefined)
  return names
    .map((name) => (name !== '.' && fileAt(join(folder, name))) || fileAt(join(folder, name, 'index')))
    .find(Boolean)
}

export function isEsModule(file: string): boolean {
  const root = ancestors(dirname(file)).find((dir) => statOf(join(dir, 'package.json')))
  return file.endsWith('.mjs') || (file.endsWith('.js') && root !== undefined && manifestOf(root).type === 'module')
}

/** The real folder of the package that `specifier` names. Each place that it looks in is added to `looked`. */
export function findPackage(specifier: string, from: string, looked?: Set<string>): string | undefined {
  const name = /^(@[^/]+\/)?[^/]*/.exec(specifier)![0]
  for (const dir of ancestors(from)) {
    const folder = join(dir, 'node_modules', name)
    looked?.add(folder)
    if (statOf(folder)?.isDirectory()) return realpathSync(folder)
  }
}

/** The folder of a package, and of every installed package that it depends on. */
export function withDependencies(folder: string, looked: Set<string>): string[] {
  const folders = new Set([folder])
  for (const one of folders) {
    looked.add(join(one, 'package.json'))
    const { dependencies, optionalDependencies, peerDependencies } = manifestOf(one)
    for (const name of Object.keys(Object.assign({}, dependencies, optionalDependencies, peerDependencies))) {
      const found = name !== 'dsh' && findPackage(name, one, looked)
      if (found) folders.add(found)
    }
  }
  return [...folders]
}

/** Judged by the code, since a package that uses the host's `dsh` has no reason to declare it. */
export function importsDsh(folder: string): boolean {
  return readdirSync(folder, { withFileTypes: true }).some((entry) => {
    const path = join(folder, entry.name)
    if (entry.isDirectory()) return entry.name !== 'node_modules' && entry.name !== '.git' && importsDsh(path)
    if (!entry.isFile() || !/(?<!\.d)\.[cm]?[jt]sx?$/.test(entry.name)) return false
    const bytes = readFileSync(path)
    return bytes.includes('dsh') && IMPORTS_DSH.test(bytes.toString())
  })
}
