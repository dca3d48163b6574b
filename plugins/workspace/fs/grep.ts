// The lines of a search, as ripgrep prints them.
import { join, relative } from 'node:path/posix'
import { DshError, type Context } from 'dsh'
import { within } from '../../lib/paths.ts'
import type { Agent } from '../../core/agent/contract.ts'
import type { ToolCall } from '../../core/tools/contract.ts'
import type { Match } from './contract.ts'
import { locate, matcherOf } from './listing.ts'
import { Reach, type Filter } from './reach.ts'
import { searchText } from './search-encodings.ts'

export interface Args {
  pattern: string
  path?: string
  glob?: string
  context?: number
  files_only?: boolean
  ignore_case?: boolean
  literal?: boolean
}

const MOST_CONTEXT = 100
/** More lines than are shown are searched for secrets, since only its first or last line gives a private key away. */
const MARGIN = 60
const MOST_IN_GROUP = 2000
/** The globs for a file's name that ripgrep reads as we do. */
const PLAIN_NAME = /^(?!.*\*\*)[\w.*-]+(\{[\w.-]+(,[\w.-]+)+\})?$/
const CUT = ' [... omitted end of long line]'

type Named = Match & { name: string }

/** Several globs may be given, between commas. `prefix` is the folder searched, which a glob may repeat. */
function filterOf(glob: string, prefix: string): Filter & { names?: string } {
  const globs = glob.split(/,(?![^{]*\})|\s+(?=[*!])/).flatMap((one) => one.trim() || [])
  const matcher = (pattern: string): ((path: string) => boolean) => {
    if (/^(~|\.\.)?\//.test(pattern))
      throw new DshError('bad-pattern', 'glob is relative to the folder searched. Put the folder in path.')
    const matches = matcherOf(pattern)
    return (path) => matches(path) || matches(join(prefix, path))
  }
  const wanted = globs.filter((one) => !one.startsWith('!')).map(matcher)
  // As in an ignore file, excluding a folder excludes what it holds.
  const excluded = globs.flatMap((one) => (one.startsWith('!') ? one.slice(1).replace(/\/$/, '') : []))
  const unwanted = excluded.flatMap((one) => [one, `${one.includes('/') ? '' : '**/'}${one}/**`]).map(matcher)
  const name = globs.length === 1 && !excluded.length ? globs[0]!.split('/').at(-1)! : ''
  return {
    matches: (path) => (!wanted.length || wanted.some((one) => one(path))) && !unwanted.some((one) => one(path)),
    byFolder: glob.includes('/') || excluded.length > 0,
    names: PLAIN_NAME.test(name) ? name : undefined,
  }
}

export async function* grep(ctx: Context<'fs'>, args: Args, call: ToolCall): AsyncGenerator<string> {
  const root = await locate(ctx, call, args.path || '.')
  const workspace = await ctx.fs.realpath(call.agent, '.', call)
  const prefix = root.kind === 'directory' && within(workspace, root.path) ? relative(workspace, root.path) : ''
  const filter = args.glob ? filterOf(args.glob, prefix) : undefined
  const reach = await Reach.of(ctx, call, root, filter)
  const context = args.files_only ? 0 : Math.min(args.context ?? 0, MOST_CONTEXT)
  const options = { context: context && context + MARGIN, first: args.files_only, names: filter?.names }
  const regex = args.literal ? args.pattern.replaceAll(/[\\.+*?()|[\]{}^$]/g, '\\$&') : args.pattern
  const pattern = args.ignore_case ? `(?i)${regex}` : regex

  async function* matches(): AsyncGenerator<Named> {
    for await (const place of reach.places()) {
      const names = new Map<string, string | undefined>()
      for await (const match of searchText(ctx.fs, call, place.path, pattern, options)) {
        if (!names.has(match.path)) names.set(match.path, await reach.take(place, match.path))
        else if (args.files_only) continue
        const name = names.get(match.path)
        if (name) yield { ...match, name, text: wholeWords(match) }
      }
    }
  }

  if (context) yield* withContext(call.agent, matches(), context)
  else for await (const match of matches()) yield args.files_only ? match.name : lineOf(match)
  yield* reach.notes()
}

/** Drops the word in which a long line was cut, since half of a secret would not be recognised. */
function wholeWords({ text, context }: Match): string {
  if (!text.endsWith(CUT)) return text
  // A matching line loses less, as it may be minified code.
  return text.slice(0, -CUT.length).replace(context ? /\S{1,200}$/ : /(?<=[\s"'=])[\w+/.-]{1,200}$/, '') + CUT
}

const lineOf = ({ name, line, text, context }: Named): string => [name, line, text].join(context ? '-' : ':')
const follows = (last: Named, next: Named): boolean => last.path === next.path && last.line + 1 === next.line

async function* withContext(agent: Agent, lines: AsyncIterable<Named>, context: number): AsyncGenerator<string> {
  let group: Named[] = []
  let last: Named | undefined
  function* flush(): Generator<string> {
    for (const line of shown(agent, group, context)) {
      if (last && !follows(last, line)) yield '--'
      yield lineOf((last = line))
    }
    group = []
  }
  for await (const line of lines) {
    // A long group is parted between two matches, where no context is lost.
    const full = group.length >= MOST_IN_GROUP && !line.context
    if (full) group.push(line)
    if (full || (group.length && !follows(group.at(-1)!, line))) yield* flush()
    group.push(full ? { ...line, name: '' } : line)
  }
  if (group.length) yield* flush()
}

/** Of consecutive lines, those near a match, without secrets. One with no name has been shown. */
function shown({ scope }: Agent, group: readonly Named[], context: number): Named[] {
  const texts = String(scope.waterfall('credentials/redact', () => group.map(({ text }) => text).join('\n'))).split(
    '\n',
  )
  // A secret of several lines has become one marker, so the lines can no longer be told apart.
  if (texts.length !== group.length) return group.filter((line) => line.name && !line.context)
  const isNear = (at: number): boolean =>
    group.slice(Math.max(0, at - context), at + context + 1).some((line) => !line.context)
  return group.flatMap((line, at) => (line.name && isNear(at) ? { ...line, text: texts[at]! } : []))
}
