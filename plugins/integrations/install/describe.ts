// What a package brings, for the person who decides whether to enable it.
import { join, relative } from 'node:path'
import { createInterface } from 'node:readline'
import { textAt } from '../../lib/files.ts'
import { fieldsOf, parseJson } from '../../lib/json.ts'
import { oneLine, spelledOut, visibleLine } from '../../lib/text.ts'
import { unlessAborted } from '../../lib/waits.ts'
import type { Composer } from '../../behaviour/authoring/composer.ts'
import { print } from '../../behaviour/authoring/terminal.ts'
import type { Invocation } from '../../core/control/contract.ts'
import { contentsOf, type Contents } from '../packages/contents.ts'
import { hasLayout, isPluginEntry } from '../packages/detect.ts'
import { idFrom } from './installed.ts'

export interface Found extends Contents {
  /** The file that its package.json or its index names. */
  readonly entry: string | undefined
  /** That file is loaded as a plugin. */
  readonly code: boolean
  readonly content: boolean
}

/** Runs none of it. `name` is for a package that gives none. */
export function examine(composer: Composer, folder: string, name: string): Found {
  const manifest = fieldsOf(parseJson(textAt(join(folder, 'package.json'))))
  const text = (key: string): string | undefined => (typeof manifest[key] === 'string' ? manifest[key] : undefined)
  const contents = contentsOf(folder, idFrom(text('name') ?? name))
  const {
    skills,
    commands,
    agents,
    hooks,
    servers,
    version = text('version'),
    description = text('description'),
  } = contents
  const content = hasLayout(folder) && [skills, commands, agents, hooks, servers].some(({ length }) => length)
  const entry = composer.entryOf(folder)
  const code = entry !== undefined && (!content || isPluginEntry(folder, entry, composer.importsDsh))
  const problems = hasLayout(folder) ? contents.problems.map((one) => one.replaceAll(`${folder}/`, '')) : []
  const ignored = content ? contents.ignored : []
  return {
    ...contents,
    version,
    description,
    problems,
    ignored,
    content,
    code,
    entry: entry && relative(folder, entry),
  }
}

/** One line for each thing. Nothing that runs is cut short, and the package's text cannot add a line. */
export function itemsOf(found: Found, sandbox: boolean): string[] {
  const access = sandbox ? 'runs in the sandbox' : 'runs in dsh, with your access to files, keys and the network'
  const items = {
    code: found.code ? [`${found.entry}, which ${access}`] : [],
    hook: found.hooks.map(({ event, command }) => `${event}: ${command}`),
    'MCP server': found.servers.map(({ name, target }) => `${name}: ${target}`),
    skill: found.skills,
    command: found.commands.map((name) => `/${name}`),
    agent: found.agents,
    ignored: [...found.ignored, ...(found.entry && !found.code ? [`${found.entry}, which is no dsh plugin`] : [])],
    broken: found.problems,
  }
  return Object.entries(items).flatMap(([kind, all]) =>
    all.map((one) => `${kind.padEnd(10)}  ${visibleLine(spelledOut(one))}`),
  )
}

export const warningFor = ({ hooks, servers }: Found): string[] =>
  hooks.length || servers.length ? ['Hooks and MCP servers run outside the sandbox, with your access.'] : []

export function describe(found: Found, sandbox: boolean): string[] {
  const { name, version = '', description } = found
  return [
    `${oneLine(`${name} ${version}`, 80)}${description ? ` (${oneLine(description, 200)})` : ''} brings:`,
    ...itemsOf(found, sandbox).map((item) => `  ${item}`),
    ...warningFor(found),
  ]
}

interface Asking {
  readonly flags: Invocation['flags']
  readonly signal: AbortSignal
  readonly offerSandbox: boolean
}

/** With no terminal, naming the package was the yes. Undefined is a no. */
export async function ask(
  question: string,
  { flags, signal, offerSandbox }: Asking,
): Promise<'yes' | 'sandbox' | void> {
  if (flags.yes || !process.stdin.isTTY) return 'yes'
  const lines = createInterface({ input: process.stdin, terminal: false })
  process.stderr.write(`${question} ${offerSandbox ? '(s runs its code in the sandbox) [y/s/N]' : '[y/N]'} `)
  const typed = new Promise<string>((resolve) => lines.once('line', resolve).once('close', () => resolve('')))
  const answer = (await unlessAborted(signal, typed).finally(() => lines.close())).trim()
  if (/^y(es)?$/i.test(answer)) return 'yes'
  if (offerSandbox && /^s(andbox)?$/i.test(answer)) return 'sandbox'
  print('Nothing was changed.')
}
