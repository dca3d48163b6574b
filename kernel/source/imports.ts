// How a plugin's imports are bundled. Its own files, linked packages and packages that import `dsh` go into the bundle.
// Other packages are left to Node, since they may hold native code or be large.
import { isUtf8 } from 'node:buffer'
import { readFileSync } from 'node:fs'
import { isBuiltin } from 'node:module'
import { basename, dirname, isAbsolute, join, sep } from 'node:path'
import { pathToFileURL } from 'node:url'
import type { Loader, OnLoadResult, OnResolveArgs, OnResolveResult, Plugin, PluginBuild } from 'esbuild'
import { findPackage, IMPORTS_DSH, importsDsh, isEsModule, statOf, withDependencies } from './packages.ts'
import { decodeText } from '../config/text.ts'

const ES_MODULE = 'es-module'

/** Packages that other products' plugins import. pi's is a library too, so it counts only with pi's extension API. */
const FOREIGN = Object.entries({
  'DeepSeek Harness, which is another product whose command is dsh too': '@deepseek-ai/(?:dsh|cordis)[\\w-]*',
  'pi, which is another product': '@[\\w-]+/pi-coding-agent(?=[^]*(?:\\(pi\\b|: Extension(?:API|Factory)))',
  'opencode, which is another product': '@opencode-ai/plugin',
}).map(([product, name]) => ({ product, pattern: new RegExp(`\\b(?:from|import|require)[\\s(]*['"](${name})['"/]`) }))

/** What each installed package was found to import, so that a reload does not read them all again. */
const scanned = new Map<string, { changed: number | undefined; needsHost: boolean }>()

const isInstalled = (path: string): boolean => path.includes(`${sep}node_modules${sep}`)

function needsHost(folder: string): boolean {
  const changed = statOf(join(folder, 'package.json'))?.ctimeMs
  let known = scanned.get(folder)
  if (!known || known.changed !== changed) scanned.set(folder, (known = { changed, needsHost: importsDsh(folder) }))
  return known.needsHost
}

/** Makes `import.meta` and `__dirname` tell of this file, and not of the bundle. */
export const placeOf = (file: string): Record<string, string> => ({
  'import.meta.url': JSON.stringify(pathToFileURL(file).href),
  'import.meta.dirname': JSON.stringify(dirname(file)),
  'import.meta.filename': JSON.stringify(file),
  __dirname: JSON.stringify(dirname(file)),
  __filename: JSON.stringify(file),
})

export const digestOf = (bytes: Buffer): string =>
  `sha256:${process.getBuiltinModule('node:crypto').createHash('sha256').update(bytes).digest('hex')}`

/** Code may speak of its place, and need not be UTF-8. */
async function load({ esbuild }: PluginBuild, file: string, bytes: Buffer): Promise<OnLoadResult> {
  const asItIs = { contents: bytes, loader: 'default' } as const
  const loader = /\.[cm]?([jt]sx?)$/.exec(file)?.[1] as Loader | undefined
  if (!loader) return asItIs
  const text = decodeText(bytes)
  const decoded = isUtf8(bytes) ? asItIs : { contents: text, loader }
  if (!/import\.meta|__dirname|__filename/.test(text)) return decoded
  const options = { loader, define: placeOf(file), sourcefile: basename(file), sourcemap: 'inline' } as const
  // A file that does not parse is left for the bundler to report.
  return esbuild.transform(text, options).then(
    ({ code }) => ({ contents: code, loader: 'js' }),
    () => decoded,
  )
}

/** Resolves the imports of one build. */
export class Imports {
  /** The folder of each installed package in use, and the package.json of each linked one. */
  readonly packages = new Set<string>()
  /** The paths that decided which those are. */
  readonly looked = new Set<string>()
  /** The digest of each file, as the bundler was given it. */
  readonly digests: Record<string, string> = {}
  readonly plugin: Plugin = { name: 'imports', setup: (build) => this.setup(build) }

  private readonly texts: string[] = []

  /** Why this is no plugin for dsh, if its imports show that. */
  foreign(): string | undefined {
    if (this.texts.some((text) => IMPORTS_DSH.test(text))) return
    for (const { product, pattern } of FOREIGN) {
      const name = this.texts.map((text) => pattern.exec(text)?.[1]).find(Boolean)
      const advice = 'Its plugins do not run here. To port it, start from: dsh plugin new NAME'
      if (name) return `it imports ${name}, so it was written for ${product}. ${advice}`
    }
  }

  private setup(build: PluginBuild): void {
    build.onResolve({ filter: /.*/, namespace: ES_MODULE }, ({ path }) => ({ path, external: true }))
    build.onResolve({ filter: /^[^./#]|\.node$/ }, (args) => (args.pluginData ? undefined : this.resolve(build, args)))
    build.onLoad({ filter: /.*/, namespace: 'file' }, ({ path }) => {
      const bytes = readFileSync(path)
      this.digests[path] = digestOf(bytes)
      this.texts.push(bytes.toString('latin1'))
      return load(build, path, bytes)
    })
    // Imported directly from an ES module, its whole namespace would be taken for its default export.
    build.onLoad({ filter: /.*/, namespace: ES_MODULE }, ({ path }) => {
      const name = JSON.stringify(path.slice(0, -1))
      return { contents: `import * as all from ${name}; export * from ${name}; export default all.default` }
    })
  }

  private async resolve(build: PluginBuild, args: OnResolveArgs): Promise<OnResolveResult | undefined> {
    const { path: name, kind, resolveDir, importer } = args
    if (name === 'dsh' || isBuiltin(name)) return { path: name, external: true }
    const folder = name.startsWith('.') || isAbsolute(name) ? undefined : findPackage(name, resolveDir, this.looked)
    if (!folder && !name.endsWith('.node')) return

    const attempt = (as: typeof kind): Promise<{ path: string }> =>
      build.resolve(name, { kind: as, resolveDir, importer, pluginData: true })
    let { path } = await attempt(kind)
    if (!path) ({ path } = await attempt(kind === 'require-call' ? 'import-statement' : 'require-call'))
    if (!path) return

    const installed = folder && isInstalled(folder) ? withDependencies(folder, this.looked) : []
    for (const one of installed) this.packages.add(one)
    // Of a linked package, the rest of the folder is the user's to work in.
    if (folder && !installed.length) this.packages.add(join(folder, 'package.json'))
    this.looked.add(path)
    const forNode = kind !== 'entry-point' && installed.length && /\.[cm]?js$/.test(path) && !installed.some(needsHost)
    if (!forNode && !path.endsWith('.node')) return { path }
    // The path is absolute, because a package may have its own copy of a dependency.
    if (kind === 'require-call' || !isEsModule(path)) return { path, external: true }
    // With its own ending, esbuild would take the stand-in for an .mjs file too.
    return { path: `${path}~`, namespace: ES_MODULE }
  }
}
