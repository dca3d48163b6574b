// The hooks that the config declares. A malformed one throws, with its line.
import { DshError, parseJson, type Context, type Kernel, type Written } from 'dsh'
import { isObject } from '../../lib/json.ts'
import type { Config } from './config.ts'
import type { HookSource } from './contract.ts'
import { fillLine, fillWord } from './folders.ts'
import { compileCondition, compileMatcher, type Condition } from './matching.ts'
import { fromConfig, mistake } from './written.ts'

const EVENTS = [
  'SessionStart',
  'SessionEnd',
  'UserPromptSubmit',
  'PreToolUse',
  'PermissionRequest',
  'PostToolUse',
  'PreCompact',
  'SubagentStart',
  'SubagentStop',
  'Stop',
] as const
export type HookEvent = (typeof EVENTS)[number]

const GROUP_KEYS = ['matcher', 'hooks', 'description']
const HOOK_KEYS = ['type', 'command', 'args', 'timeout', 'if', 'async', 'onFailure', 'statusMessage', 'description']
const DEFAULT_SECONDS = 600
/** Nothing can cancel a SessionEnd hook, and someone is waiting to leave. */
const CLOSING_SECONDS = 10

export interface Hook {
  readonly event: HookEvent
  readonly at: string
  readonly command: string
  /** With these, `command` is a program, and no shell is used. */
  readonly args?: readonly string[]
  readonly seconds: number
  /** Nothing waits for it, so it decides nothing. */
  readonly background: boolean
  readonly failureBlocks: boolean
  /** It does not run, but its scripts are still protected. */
  readonly disabled: boolean
  readonly condition?: Condition
  /** If another plugin added it. */
  readonly source?: HookSource
  matches(names: readonly string[]): boolean
}

export interface SettingsFile {
  readonly text: string
  /** The file's name in messages. */
  readonly shown: string
}

const isText = (value: unknown): value is string => typeof value === 'string'
const isFlag = (value: unknown): value is boolean => typeof value === 'boolean'
const isCommand = (value: unknown): value is string => isText(value) && value.trim() !== '' && !value.includes('\0')
const isWords = (value: unknown): value is string[] => Array.isArray(value) && value.every(isText)
const isSeconds = (value: unknown): value is number => typeof value === 'number' && value > 0
const isPolicy = (value: unknown): value is string => value === 'block' || value === 'continue'

/** An empty value counts as absent. */
function entriesOf(written: Written, what: string): Written['inside'] {
  if (!isObject(written.value)) throw mistake(written, `${what} must be a map of keys and values`)
  return written.inside.filter(([, { value }]) => value !== null && value !== undefined)
}

function itemsOf(written: Written, what: string): Written[] {
  if (!Array.isArray(written.value)) throw mistake(written, `${what} must be a list`)
  return written.inside.map(([, item]) => item)
}

const under = (entries: Written['inside'], key: string): Written[] =>
  entries.flatMap(([name, value]) => (name === key ? value : []))

function field<T>(entries: Written['inside'], key: string, fits: (value: unknown) => value is T, kind: string) {
  const [found, again] = under(entries, key)
  if (again) throw mistake(again, `"${key}" is written twice; keep one`)
  if (!found) return undefined
  if (!fits(found.value)) throw mistake(found, `"${key}" must be ${kind}`)
  return found.value
}

function compiled<T>(entries: Written['inside'], key: string, compile: (text: string) => T): T {
  const text = field(entries, key, isText, 'text') ?? ''
  try {
    return compile(text)
  } catch (error) {
    throw mistake(under(entries, key)[0]!, `"${key}" cannot be used: ${DshError.describe(error)}`)
  }
}

/** Adds to `ignored` all that dsh leaves out. */
function readerFor(kernel: Pick<Kernel, 'suggest'>, ignored: string[]) {
  function ignore(what: string, name: string, { at }: Written, known: readonly string[]): void {
    const subject = `the ${what} ${JSON.stringify(name.slice(0, 60))}`
    // Some files have the same key on every hook.
    if (!ignored.some((one) => one.startsWith(`${subject} (`)))
      ignored.push(`${subject} (${at}${kernel.suggest(name, known)})`)
  }
  function ignoreOthers(entries: Written['inside'], known: readonly string[]): void {
    for (const [key, value] of entries) if (!known.includes(key)) ignore('key', key, value, known)
  }

  function hookIn(written: Written, shared: Pick<Hook, 'event' | 'matches' | 'disabled'>): Hook | [] {
    const entries = entriesOf(written, 'a hook')
    const type = field(entries, 'type', isText, 'text') ?? 'command'
    if (type !== 'command') return (ignore('hook type', type, written, ['command']), [])
    const command = field(entries, 'command', isCommand, 'a command line, as text')
    if (!command) throw mistake(written, 'a hook needs a "command"')
    ignoreOthers(entries, under(entries, 'shell')[0]?.value === 'bash' ? [...HOOK_KEYS, 'shell'] : HOOK_KEYS)
    const usual = shared.event === 'SessionEnd' ? CLOSING_SECONDS : DEFAULT_SECONDS
    return {
      ...shared,
      at: written.at,
      command,
      args: field(entries, 'args', isWords, 'a list of strings'),
      seconds: field(entries, 'timeout', isSeconds, 'a number of seconds above 0, without quotes') ?? usual,
      background: field(entries, 'async', isFlag, 'true or false') ?? false,
      failureBlocks: field(entries, 'onFailure', isPolicy, '"block" or "continue"') === 'block',
      condition: compiled(entries, 'if', compileCondition),
    }
  }

  function hooksIn(section: Written, disabled: boolean): Hook[] {
    return entriesOf(section, '"hooks"').flatMap(([name, groups]) => {
      const event = EVENTS.find((known) => known === name)
      if (!event) return (ignore('event', name, groups, EVENTS), [])
      return itemsOf(groups, `"${event}"`).flatMap((group) => {
        const entries = entriesOf(group, `an entry of "${event}"`)
        const lists = under(entries, 'hooks')
        if (!lists.length) throw mistake(group, `an entry of "${event}" needs "hooks": [{ "command": "…" }]`)
        ignoreOthers(entries, GROUP_KEYS)
        const shared = { event, disabled, matches: compiled(entries, 'matcher', compileMatcher) }
        return lists.flatMap((list) => itemsOf(list, '"hooks"')).flatMap((hook) => hookIn(hook, shared))
      })
    })
  }

  return { ignore, hooksIn }
}

export const describeIgnored = (ignored: readonly string[]): string | undefined =>
  ignored.length ? `dsh does not support, and so ignores, ${ignored.join(', ')}` : undefined

/** The hooks that another plugin adds. */
export function readSource(kernel: Pick<Kernel, 'suggest'>, source: HookSource): { hooks: Hook[]; ignored: string[] } {
  const ignored: string[] = []
  const hooks = readerFor(kernel, ignored)
    .hooksIn(source.events, false)
    .map(({ command, args, ...hook }) => ({
      ...hook,
      source,
      command: args ? fillWord(command, source) : fillLine(command, source),
      args: args?.map((word) => fillWord(word, source)),
    }))
  return { hooks, ignored }
}

/**
 * The settings files' hooks in the order given, then those of dsh.yaml. `warning` names all that dsh leaves out, and
 * `allOff` is the settings' `disableAllHooks`.
 */
export function readHooks(
  { kernel, row }: Context,
  config: Config,
  files: readonly SettingsFile[],
): { hooks: Hook[]; warning?: string; allOff?: boolean } {
  const ignored: string[] = []
  const { ignore, hooksIn } = readerFor(kernel, ignored)
  const settings = files
    .flatMap(({ text, shown }) => parseJson(text, shown, 'fix it, as it may hold hooks') ?? [])
    .map((root) => entriesOf(root, 'the file'))
  for (const [key, value] of settings.flat())
    if (/^hooks$/i.test(key) && key !== 'hooks') ignore('key', key, value, ['hooks'])
  const switches = settings.flatMap((entries) => field(entries, 'disableAllHooks', isFlag, 'true or false') ?? [])
  const hooks = [
    ...under(settings.flat(), 'hooks').flatMap((one) => hooksIn(one, config.disabled || switches.at(-1) === true)),
    ...hooksIn(fromConfig(config.events, row.origin, ['events']), config.disabled),
  ]
  if (config.disabled) return { hooks, warning: hooks.length ? 'hooks are disabled, so none runs' : undefined }
  return { hooks, warning: describeIgnored(ignored), allOff: switches.at(-1) }
}
