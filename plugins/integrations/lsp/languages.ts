// The languages that dsh knows, and how to find the server of each. Finding one runs nothing.
import { basename, dirname, isAbsolute, join } from 'node:path'
import type { JsonObject, Kernel } from 'dsh'
import { identityOf, pathsIn, statAt, textAt } from '../../lib/files.ts'
import { fieldsOf, parseJson } from '../../lib/json.ts'
import { expandHome, realOr } from '../../lib/paths.ts'
import { isProgram } from '../../lib/process.ts'
import { usersStores } from '../../workspace/shell/stores.ts'
import type { Config, Written } from './config.ts'

export interface Search {
  readonly kernel: Kernel
  /** The project's root, and those above it in the workspace. */
  readonly folders: readonly string[]
  /** The server would run in a container, which has none of this machine's programs. */
  readonly container: boolean
}

export interface Language {
  readonly name: string
  /** The protocol's name for the language of each file ending. */
  readonly ids: Readonly<Record<string, string>>
  /** Groups of names that mark a root. The first group that is found decides, by its nearest folder. */
  readonly roots: readonly (readonly string[])[]
  /** What to install, for a person. */
  readonly program: string
  readonly env?: Readonly<Record<string, string>>
  /** Lines for the shell that starts it. */
  readonly prepare?: string
  readonly options?: JsonObject
  /** It is not ready until it says so with `experimental/serverStatus`. */
  readonly reportsStatus?: boolean
  command(search: Search): string[] | undefined
  settings?(search: Search): JsonObject
  /** Paths that change when packages are installed. A server does not notice that, and has to start again. */
  packages?(search: Search): string[]
}

const VENVS = ['.venv', 'venv']
const LOCAL_FOLDERS = ['node_modules/.bin', ...VENVS.map((name) => `${name}/bin`)]

const under = (folders: readonly string[], names: readonly string[]): string[] =>
  folders.flatMap((folder) => names.map((name) => join(folder, name)))

const runs = (path: string): boolean => Boolean(statAt(path)?.isFile()) && isProgram(path)

/** The project's own come first. In a container, what is on its PATH shows only when it is started. */
function programs({ kernel, folders, container }: Search, name: string, more: string[] = []): string[] {
  const path = container ? [] : [...(kernel.env.PATH ?? '').split(':'), ...more].filter(isAbsolute)
  return [...under([...under(folders, LOCAL_FOLDERS), ...path], [name]).filter(runs), ...(container ? [name] : [])]
}

/** The first of these programs that is installed, with the arguments. */
function firstOf(search: Search, names: readonly string[], ...args: string[]): string[] | undefined {
  const found = names.flatMap((name) => programs(search, name))
  const program = found.find(isAbsolute) ?? found[0]
  return program ? [program, ...args] : undefined
}

/** From version 7 on the compiler is the server, and there is no tsserver for another to use. */
function nativeServer(folder: string | undefined): string[] | undefined {
  if (!folder) return
  const { version } = fieldsOf(parseJson(textAt(join(folder, 'package.json'))))
  return parseInt(String(version)) >= 7 ? [join(folder, 'bin/tsc'), '--lsp', '--stdio'] : undefined
}

const typescript: Language = {
  name: 'typescript',
  ids: {
    ...Object.fromEntries(['.ts', '.mts', '.cts'].map((ending) => [ending, 'typescript'])),
    ...Object.fromEntries(['.js', '.mjs', '.cjs'].map((ending) => [ending, 'javascript'])),
    '.tsx': 'typescriptreact',
    '.jsx': 'javascriptreact',
  },
  // One server takes all the projects that use one compiler.
  roots: [['node_modules/typescript']],
  program: 'TypeScript 7, or typescript-language-server',
  options: { disableAutomaticTypingAcquisition: true, tsserver: { useSyntaxServer: 'never' } },
  command(search) {
    const own = under(search.folders, ['node_modules/typescript']).find((folder) => statAt(folder))
    const [tsc] = programs(search, 'tsc').filter((path) => isAbsolute(path) && !path.includes('/node_modules/.bin/'))
    const global = nativeServer(tsc && dirname(dirname(realOr(tsc))))
    return (
      (own ? nativeServer(own) : global) ??
      firstOf(search, ['typescript-language-server'], '--stdio') ??
      firstOf(search, ['tsgo'], '--lsp', '--stdio') ??
      global
    )
  },
  packages: ({ folders }) =>
    under(under(folders, ['node_modules']), [
      '.package-lock.json',
      '.modules.yaml',
      '.yarn-state.yml',
      '.yarn-integrity',
    ]),
}

function venvOf({ kernel: { env }, folders }: Search): string | undefined {
  const all = [...under(folders, VENVS), env.VIRTUAL_ENV, env.CONDA_PREFIX]
  return all.find((folder) => folder && statAt(join(folder, 'bin'))?.isDirectory())
}

const python: Language = {
  name: 'python',
  ids: { '.py': 'python', '.pyi': 'python' },
  roots: [['pyrightconfig.json'], ['pyproject.toml', 'setup.py', 'setup.cfg', 'Pipfile', ...VENVS]],
  program: 'pyright',
  command: (search) =>
    firstOf(search, ['pyright-langserver', 'basedpyright-langserver'], '--stdio') ??
    firstOf(search, ['ty'], 'server') ??
    firstOf(search, ['pylsp']),
  settings(search) {
    const venv = venvOf(search)
    return { python: venv ? { pythonPath: join(venv, 'bin/python') } : {} }
  },
  packages(search) {
    const venv = venvOf(search)
    return venv
      ? under(
          pathsIn(join(venv, 'lib')).filter((path) => /\/py[^/]*$/.test(path)),
          ['site-packages'],
        )
      : []
  },
}

const go: Language = {
  name: 'go',
  ids: { '.go': 'go' },
  roots: [['go.work'], ['go.mod']],
  program: 'gopls',
  options: { pullDiagnostics: true },
  command(search) {
    const { env, dirs } = search.kernel
    const installed = env.GOBIN || join(usersStores({ home: dirs.home, env }).GOPATH, 'bin')
    const [program] = programs(search, 'gopls', [installed])
    return program ? [program] : undefined
  },
}

/** rustup puts a `rust-analyzer` on PATH, as a link to itself, whether or not a toolchain has one. */
function isStub({ env, dirs }: Kernel, program: string): boolean {
  const rustup = identityOf(statAt(join(dirname(program), 'rustup')))
  if (basename(realOr(program)) !== 'rustup' && (!rustup || rustup !== identityOf(statAt(program)))) return false
  const toolchains = pathsIn(join(env.RUSTUP_HOME || join(dirs.home, '.rustup'), 'toolchains'))
  return !under(toolchains, ['bin/rust-analyzer']).some(runs)
}

/**
 * The standard library's Cargo.toml needs crates from the network, and without them correct code gets errors. Given
 * only the library's folders, rust-analyzer joins them itself.
 */
const RUST_LIBRARY = `library=\${RUST_SRC_PATH:-$(RUSTUP_AUTO_INSTALL=0 rustc --print sysroot)/lib/rustlib/src/rust/library}
[ -d "$library/core" ] || { echo "Rust's source is missing; run: rustup component add rust-src"; exit 1; }
export RUST_SRC_PATH=$(mktemp -d) && ln -s "$library"/*/ "$RUST_SRC_PATH"`

const rust: Language = {
  name: 'rust',
  ids: { '.rs': 'rust' },
  // A workspace's members have no lock file of their own.
  roots: [['Cargo.lock'], ['Cargo.toml']],
  program: 'rust-analyzer',
  reportsStatus: true,
  prepare: RUST_LIBRARY,
  env: { CARGO_NET_OFFLINE: 'true', RUSTUP_AUTO_INSTALL: '0', CARGO_TARGET_DIR: '${cache}/rust-analyzer' },
  // `cargo check` reads the disk, and so cannot say which errors were there before an edit.
  options: { checkOnSave: false, cachePriming: { enable: false }, diagnostics: { experimental: { enable: true } } },
  command(search) {
    const program = programs(search, 'rust-analyzer').find((path) => !isStub(search.kernel, path))
    return program ? [program] : undefined
  },
}

const BUILT_IN = [typescript, python, go, rust]

function configuredCommand([program = '', ...args]: readonly string[], search: Search): string[] | undefined {
  if (!program.includes('/')) return firstOf(search, [program], ...args)
  const path = expandHome(program, search.kernel.dirs.home)
  const found = isAbsolute(path) ? (search.container || runs(path)) && path : under(search.folders, [path]).find(runs)
  return found ? [found, ...args] : undefined
}

function configured(name: string, written: Written, base?: Language): Language {
  const { command, extensions, roots, languageId = name } = written
  const endings = extensions.map((ending) => `.${ending.replace(/^\*?\./, '').toLowerCase()}`)
  const ids = Object.fromEntries(
    endings.map((ending) => [ending, written.languageId ?? base?.ids[ending] ?? languageId]),
  )
  return {
    ...base,
    name,
    ids: endings.length ? ids : (base?.ids ?? {}),
    roots: roots.length ? [roots] : (base?.roots ?? []),
    program: command[0] ?? base?.program ?? '',
    env: { ...base?.env, ...written.env },
    options: { ...base?.options, ...written.options },
    command: (search) => (command.length ? configuredCommand(command, search) : base?.command(search)),
    settings: (search) => ({ ...base?.settings?.(search), ...written.settings }),
  }
}

/** Those from config come first, and so take a file ending from one that is built in. */
export function languagesOf(servers: Config['servers']): Language[] {
  const builtIn = (name: string): Language | undefined => BUILT_IN.find((one) => one.name === name)
  return [
    ...Object.entries(servers).flatMap(([name, written]) => (written ? configured(name, written, builtIn(name)) : [])),
    ...BUILT_IN.filter(({ name }) => !(name in servers)),
  ]
}
