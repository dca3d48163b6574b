// Input for a job. It goes through the tool pipeline as a call of `bash`, so all that guards a command guards it.
import { DshError, type JsonObject } from 'dsh'
import type { Agent } from '../../core/agent/contract.ts'
import type { ToolCall, ToolOutput } from '../../core/tools/contract.ts'
import { waiting, type Live } from './live.ts'
import { describe, type Entry } from './records.ts'
import { Terminal } from './terminal.ts'
import { commandFor, exceeds, keysOf, limitsOf, unfinishedLine } from './typed-command.ts'
import type { Unread } from './unread.ts'

const INTERRUPT = '\x03'
/** The system's limit, for a program that leaves the editing of lines to the terminal. */
const LONGEST_LINE = process.platform === 'darwin' ? 1023 : 4095
/** Text with no Enter, and more than one key of a menu or a pager. */
const UNENTERED = /^[^\x00-\x1f\x7f]{2,}$/

type Tty = NonNullable<Live['tty']>

/** The job to type into. */
interface Target {
  find(): { entry: Entry; job?: Live }
  read(action: (job: Live) => Promise<unknown>): Promise<ToolOutput>
  /** Makes this call of `bash`, with `type` in place of running it. */
  judge(args: JsonObject, type: (approved: ToolCall) => Promise<ToolOutput>): Promise<ToolOutput>
}

export async function openTerminal(agent: Agent, unread: Unread, redact: (text: string) => string): Promise<Tty> {
  return { terminal: new Terminal(unread, redact), limits: await limitsOf(agent), line: [] }
}

function typable(target: Target): { id: number; job: Live; tty: Tty } {
  const { entry, job } = target.find()
  const again = 'start it again with bash and tty: true'
  if (entry.end || !job) {
    const remedy = `Leave out input to read its last output, or ${again}.`
    throw new DshError('job-ended', `Nothing was typed. ${describe(entry)} ${remedy}`)
  }
  if (!job.tty)
    throw new DshError('no-terminal', `Job ${entry.id} has no terminal, so it takes no input. Stop it, and ${again}.`)
  return { id: entry.id, job, tty: job.tty }
}

export async function typeInto(call: ToolCall, input: string, seconds: number, target: Target): Promise<ToolOutput> {
  const { agent } = call
  const { id, job, tty } = typable(target)
  const { command: program, escalate } = job.request
  const keys = keysOf(input).replaceAll(/\r\n?/g, '\n')

  async function type(text: string): Promise<ToolOutput> {
    const typed = (line: string): void => void (tty.line = unfinishedLine([...tty.line, line]))
    // Without its `meta`, since typing the same again and again is no waiting.
    const { content } = await target.read(() =>
      waiting(call, job, seconds, async (until) => {
        await tty.terminal.type(text, until, call.signal, typed)
        await tty.terminal.settle(until)
      }),
    )
    if (UNENTERED.test(text))
      return { content: `${String(content)}\n[Enter was not pressed. If it is needed, send \\n.]` }
    if (text.split('\n').every((line) => Buffer.byteLength(line) <= LONGEST_LINE)) return { content }
    return {
      content: `${String(content)}\n[The terminal may have cut a line at ${LONGEST_LINE} bytes. Put long text in a file.]`,
    }
  }
  // Like `stop`, it only ends work.
  if (keys === INTERRUPT) return type(keys)

  async function checkLimits(): Promise<void> {
    if (escalate === 'full' || !(await exceeds(tty.limits, agent))) return
    const remedy = 'Start a new job, which gets the present limits.'
    throw new DshError('denied', `Denied: job ${id} started with more access than commands have now. ${remedy}`)
  }
  await checkLimits()
  const command = await commandFor(call, program, [...tty.line, keys], tty.terminal.prompt)
  const reason = `it is typed into job ${id}, which has that access`
  return target.judge({ command, job: id, ...(escalate && { escalate, reason }) }, async ({ args }) => {
    // A hook or a reviewer may have taken a while.
    typable(target)
    await checkLimits()
    const rewritten = args.command !== command
    if (rewritten && keys !== `${command}\n`)
      throw new DshError('denied', `Nothing was typed, since a hook or a plugin changed it to: ${String(args.command)}`)
    const work = (): Promise<ToolOutput> => type(rewritten ? `${String(args.command)}\n` : keys)
    return agent.scope.waterfall('shell/work', agent, work) as Promise<ToolOutput>
  })
}
