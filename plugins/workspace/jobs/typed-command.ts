// Typing into a job is running a command. This finds the command as which the rules, hooks and reviewers judge it.
import { basename } from 'node:path'
import { shellQuoted } from '../../lib/text.ts'
import type { Agent } from '../../core/agent/contract.ts'
import type { ToolCall } from '../../core/tools/contract.ts'
import type { Boundary } from '../../safety/permission/contract.ts'
import { isWider } from '../../safety/sandbox/layout.ts'
import { afterEditing } from './line-editing.ts'

const SHELLS = /^((ba|da|z|k|a|fi|t?c)?sh|nu|pwsh)$/
/** With these, a shell's last word need not be a script. */
const SHELL_OPTIONS = /^([-+][a-z]*[iso][a-z]*|--rcfile|--init-file)$/i
/** These give a shell too, unless they are told what to run. */
const OPENS_SHELL = /^(ssh|su|tmux|screen|script|nix-shell)$/
/** Keys such as Tab, Backspace and the arrows, and history expansion: only the shell knows what line they make. */
const EDITS = /[\x00-\x02\x05-\x09\x0b-\x1f\x7f]|[^\n\x03]\x03[^]|^\^|![^\s=("']/m
/** How the prompts of the usual shells and their themes look. */
const SHELL_PROMPT = /([$#❯➜]|(?<!\d)%|\w@.*>)(\s|$)/
const KEYS = /[\x00-\x08\x0b-\x1f\x7f]/g
const MOST_PARTS = 8

/** What a job may touch. It keeps that when the agent's own limits change. */
export type Limits = { boundary?: Boundary; confined?: boolean }

export async function limitsOf(agent: Agent): Promise<Limits> {
  const { scope } = agent
  return { boundary: scope.get('policy')?.boundary(agent), confined: await scope.get('shell')?.confines?.(agent) }
}

/** Whether a job that started within these limits can do what a new command could not. */
export async function exceeds(started: Limits, agent: Agent): Promise<boolean> {
  const { boundary, confined } = await limitsOf(agent)
  if (confined && !started.confined) return true
  if (!boundary || !started.boundary) return false
  // Where a running sandbox's mounts follow the policy, only the writable folders and the network are fixed.
  const follows = agent.scope.get('sandbox')?.remounts?.()
  const { mode } = started.boundary
  const fixed = (one: Boundary): Boundary => (follows ? { ...one, protected: [], hidden: [], readable: [] } : one)
  if (mode === 'danger-full-access') return boundary.mode !== mode
  return isWider(fixed(started.boundary), fixed(boundary))
}

/** The model may spell a lone key out, as `^C` or `\x03`. */
export function keysOf(input: string): string {
  const [, letter, code] = /^(?:\^([A-Z[\\])|\\(?:x|u00)([01][\da-fA-F]))$/.exec(input) ?? []
  if (letter) return String.fromCharCode(letter.charCodeAt(0) - 64)
  return code ? String.fromCharCode(parseInt(code, 16)) : input.toWellFormed()
}

/** Of the inputs so far, those that make up a line that has not been entered. */
export function unfinishedLine(inputs: readonly string[]): string[] {
  const typed = inputs.join('')
  let entered = ([...typed.matchAll(/(?<!\\)\n|\x03/g)].at(-1)?.index ?? -1) + 1
  const parts = inputs
    .map((input) => input.slice(Math.max((entered -= input.length) + input.length, 0)))
    .filter(Boolean)
  return parts.length > MOST_PARTS ? [parts[0]! + parts[1]!, ...parts.slice(2)] : parts
}

const withoutKeys = (typed: string): string => typed.replaceAll('\x03', '\n').replaceAll(KEYS, '').replace(/\n$/, '')

async function isShell({ scope, cwd }: Agent, command: string): Promise<boolean> {
  const parts = (await scope.get('policy')?.commandsIn(command, cwd)) ?? []
  return parts.some(({ words }) => {
    const names = words.map((word) => basename(word))
    const [first = '', last = ''] = [names[0], names.findLast((name) => !name.startsWith('-'))]
    const interactive = SHELLS.test(first) && words.some((word) => SHELL_OPTIONS.test(word))
    return interactive || OPENS_SHELL.test(first) || SHELLS.test(last)
  })
}

/** Whether a rule plainly names something in the text, read as a command. */
async function isRuled(call: ToolCall, command: string): Promise<boolean> {
  const tool = { ...call.tool, name: 'bash', access: () => ({ command }) }
  const { denial, concerns = [] } = (await call.agent.scope.serial('rules/findings', { ...call, tool })) ?? {}
  return Boolean(denial?.rule) || concerns.some(({ rule = '', grants }) => grants && /\((?!\*\))/.test(rule))
}

/**
 * What is typed into a shell is the command. For any other program it is that program with the text as its input,
 * since Python or SQL would not parse. A program may hide a shell, though, so text that a rule names counts as it is,
 * and so does an edited line at what looks like a shell's `prompt`.
 */
export async function commandFor(
  call: ToolCall,
  program: string,
  inputs: readonly string[],
  prompt: string,
): Promise<string> {
  const typed = inputs.join('')
  // An earlier input may be the start of this line, or may have gone to a program that has ended, as `q` to a pager.
  const readings = inputs.map((_, at) => inputs.slice(at).join('')).toReversed()
  const text = readings.map(withoutKeys).filter(Boolean).join('\n')
  const shell = await isShell(call.agent, program)
  if (readings.some((one) => EDITS.test(one))) {
    const likely = [...new Set([...readings.map(afterEditing), text])].filter(Boolean).join('\n')
    // A program that is known only at run time makes every deny or ask rule ask.
    if (shell || SHELL_PROMPT.test(prompt.slice(0, 500)) || (await isRuled(call, likely)))
      return `${likely}\n$EDITED_LINE ${shellQuoted(JSON.stringify(typed))}`
  } else if (shell ? text.trim() : await isRuled(call, text)) return text
  const spelled = typed.replace(/\n$/, '').replaceAll(KEYS, caret)
  return `${/[\n#;&|]/.test(program) ? `{ ${program}\n}` : program} <<< ${shellQuoted(spelled)}`
}

const caret = (key: string): string => `^${String.fromCharCode(key.charCodeAt(0) ^ 64)}`
