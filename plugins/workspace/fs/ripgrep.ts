import type { ChildProcess, StdioOptions } from 'node:child_process'
import { existsSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { DshError } from 'dsh'
import { entryAt } from '../../lib/files.ts'
import { repositoryRoot } from '../../lib/git.ts'
import { onAbort } from '../../lib/waits.ts'
import type { FileInfo, Match, MatchOptions } from './contract.ts'
import { fsError } from './local-errors.ts'
import { fileInfo, READING } from './local-files.ts'
import { descriptorFolder, holdFolder, openExactly } from './local-open.ts'

/** Where a search runs, and what ends it. */
export interface Search {
  path: string
  env: Readonly<Record<string, string | undefined>>
  signal: AbortSignal
  encoding?: string
  options?: MatchOptions
}

const QUIET = ['--no-messages', '--no-ignore-messages']
export const COMMON = ['--no-config', ...QUIET, '--hidden', '--glob=!.git', '--sort=path']
const LINES = ['--with-filename', '--line-number', '--crlf', '--max-columns=300', '--max-columns-preview']
/** `./path NUL line : text`, with `-` for context. A notice about a binary file, and the `--` between groups, are skipped. */
export const MATCH = /(?:[^\0]* byte around offset \d+\)\r?\n)?(?:--\r?\n)?\.\/([^\0]*)\0(\d+)([:-])([^\n]*)\n/y
export const FILE = /\.\/([^\0]*)\0/y

export function walkArguments(follow?: { except: readonly string[] }): string[] {
  const except = follow?.except.map((name) => `--glob=!/${name.replaceAll(/[\\*?[\]{} ]/g, '\\$&')}`)
  return ['--files', ...(except ? ['--follow', ...except] : []), '.']
}

export async function* walk(search: Search, follow?: { except: readonly string[] }): AsyncGenerator<string> {
  const folder = join(search.path, '/')
  for await (const [, name = ''] of records(search, search.path, walkArguments(follow), FILE)) yield folder + name
}

/** Compares only the lengths of the two listings, so they need no order and no parsing. */
export async function hasLinks(search: Search): Promise<boolean> {
  let limit = Infinity
  async function measure(follow?: { except: [] }): Promise<number> {
    let length = 0
    for await (const [text = ''] of records(search, search.path, ['--sort=none', ...walkArguments(follow)], /[^]+/y)) {
      // A link may lead to a far larger tree.
      if ((length += text.length) > limit) break
    }
    return length
  }
  const [plain, followed] = await Promise.all([measure().then((length) => (limit = length)), measure({ except: [] })])
  return followed !== plain
}

export async function* matches(search: Search, pattern: string): AsyncGenerator<Match> {
  const kind = (await fileInfo(search.path))?.kind
  const { cwd, args } = matchArguments(search.path, kind, pattern, search.encoding, search.options)
  if (kind === 'file') return yield* matchesInFile(search, pattern)
  const began = Date.now()
  let last: { path: string; again: boolean } | undefined
  for await (const record of records(search, cwd, args, MATCH)) {
    const match = toMatch(cwd, record)
    const { path } = match
    if (last?.path !== path) {
      // ripgrep opens each file by its name, some time after it saw that no link is on the way.
      last = { path, again: Boolean(descriptorFolder()) && mayHaveMoved(cwd, path, began) }
      if (last.again) yield* matchesInFile({ ...search, path }, pattern, true)
    }
    if (!last.again) yield match
  }
}

/** Whether an entry was added, removed or renamed in a folder on the way to the file. File times lag behind the clock. */
function mayHaveMoved(root: string, file: string, since: number): boolean {
  for (let folder = dirname(file); ; folder = dirname(folder)) {
    const stats = entryAt(folder)
    if (!stats?.isDirectory() || stats.ctimeMs + (stats.ctimeMs % 1000 ? 20 : 2000) >= since) return true
    if (folder === root) return false
  }
}

/** With `optional`, a file that is gone or has become a link has no matches. */
async function* matchesInFile(search: Search, pattern: string, optional = false): AsyncGenerator<Match> {
  const { path } = search
  const file = await openExactly(path, READING).catch((error: unknown) =>
    optional ? undefined : Promise.reject(fsError(error, 'search', path)),
  )
  if (!file) return
  try {
    // The open file is descriptor 3 of the child.
    const descriptors = descriptorFolder()
    const { cwd, args } = matchArguments(
      descriptors ? `${descriptors}/3` : path,
      'file',
      pattern,
      search.encoding,
      search.options,
    )
    for await (const record of records(search, cwd, args, MATCH, file.fd)) yield { ...toMatch(cwd, record), path }
  } finally {
    await file.close()
  }
}

export function matchArguments(
  path: string,
  kind: FileInfo['kind'] | undefined,
  pattern: string,
  encoding = 'auto',
  { context, first, names }: MatchOptions = {},
): { cwd: string; args: string[] } {
  if (pattern.includes('\0')) throw new DshError('bad-pattern', 'A pattern cannot hold a NUL byte.')
  if (kind === 'other') throw new DshError('not-a-file', `${path} is not a regular file.`)
  const target = kind === 'file' ? ['--text', `./${basename(path)}`] : ['.']
  const options = [
    ...(context ? [`--context=${context}`] : []),
    ...(first ? ['--max-count=1'] : []),
    // A type, since --glob would bring back ignored files.
    ...(names ? [`--type-add=wanted:${names}`, '--type=wanted'] : []),
  ]
  return {
    cwd: kind === 'file' ? dirname(path) : path,
    args: [...LINES, ...options, `--encoding=${encoding}`, '--regexp', pattern, ...target],
  }
}

export function toMatch(cwd: string, [, name = '', line, sign, text = '']: string[]): Match {
  return {
    path: join(cwd, name),
    line: Number(line),
    text: text.replace(/\r$/, ''),
    ...(sign === '-' && { context: true }),
  }
}

export async function* parse(output: AsyncIterable<string>, record: RegExp): AsyncGenerator<string[]> {
  let rest = ''
  for await (const chunk of output) {
    rest += chunk
    const cursor = new RegExp(record)
    let used = 0
    for (let found = cursor.exec(rest); found; found = cursor.exec(rest)) {
      used = cursor.lastIndex
      yield found
    }
    rest = rest.slice(used)
  }
}

export function badPattern(stderr: string): DshError {
  const cause = stderr.replace(/^rg: |\n\nConsider [^]*/g, '').trim()
  return new DshError(
    'bad-pattern',
    `${cause}\nPatterns match within one line. Escape ( [ { . * + ? with \\, or set literal.`,
  )
}

async function* records(search: Search, cwd: string, args: string[], record: RegExp, fd?: number) {
  const [{ spawn }, { rgPath }] = await Promise.all([import('node:child_process'), import('@vscode/ripgrep')])
  if (!existsSync(cwd)) throw new DshError('not-found', `${cwd} does not exist.`)
  // Inside a repository the flag would also apply the .gitignore files above its root, which git does not.
  const ignore = repositoryRoot(cwd) ? [] : ['--no-require-git']
  search.signal.throwIfAborted()
  // These two lead to the user's global ignore file.
  const env = { HOME: search.env.HOME, XDG_CONFIG_HOME: search.env.XDG_CONFIG_HOME }
  const held = fd === undefined ? holdFolder(cwd) : undefined
  let child: ChildProcess
  try {
    const stdio: StdioOptions = ['ignore', 'pipe', 'pipe', ...(fd === undefined ? [] : [fd])]
    child = spawn(rgPath, [...COMMON, ...ignore, '--null', ...args], { cwd: held?.path ?? cwd, env, stdio })
  } finally {
    held?.close()
  }
  const ended = new Promise<number | null | Error>((resolve) => child.on('error', resolve).on('close', resolve))
  const kill = (): void => void child.kill('SIGKILL')
  const stopListening = onAbort(search.signal, kill)
  try {
    let stderr = ''
    child.stderr!.setEncoding('utf8').on('data', (text: string) => (stderr = (stderr + text).slice(0, 2000)))
    yield* parse(child.stdout!.setEncoding('utf8'), record)
    const status = await ended
    search.signal.throwIfAborted()
    if (typeof status !== 'number') throw new DshError('io', `ripgrep failed: ${status?.message ?? 'it was killed'}.`)
    // Exit 2 in silence means only that some files could not be read.
    if (status === 2 && stderr) throw badPattern(stderr)
  } finally {
    stopListening()
    kill()
    await ended
  }
}
