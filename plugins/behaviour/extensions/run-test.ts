// Takes an extension through scripted steps in a scratch session, and tells the model what happened.
import { DshError, type Context, type JsonObject } from 'dsh'
import { clipped, plainOutput, quoted } from '../../lib/text.ts'
import { unlessAborted } from '../../lib/waits.ts'
import type { Agent } from '../../core/agent/contract.ts'
import type { LogEvent } from '../../core/session/contract.ts'
import { readableText } from '../../core/session/transcript.ts'
import type { ToolCall } from '../../core/tools/contract.ts'
import type { Mounts } from './mounts.ts'
import { openScratch, Scratch } from './scratch.ts'
import { extensionOf, rowId } from './state.ts'

type Step = { prompt?: string; tool?: string; args?: JsonObject }
type Host = Context<'tools'>

const PROMPT = 'Go on with the test.'
const MOST_SHOWN = 2000

const labelled = (label: string, text: string): string => `${label}:${quoted(clipped(text.trimEnd(), MOST_SHOWN))}`

export async function runTest(
  ctx: Host,
  mounts: Mounts,
  { name, steps, write }: { name: string; steps: readonly Step[]; write: boolean },
  { agent: parent, signal }: ToolCall,
): Promise<string> {
  const extension = extensionOf(ctx.kernel, parent, name)
  const empty = steps.findIndex(({ prompt, tool }) => !prompt && !tool)
  if (empty >= 0) throw new DshError('bad-arguments', `Step ${empty + 1} needs a tool or a prompt.`)

  const agent = await openScratch(parent)
  mounts.testing.set(agent.scope, name)
  const scratch = new Scratch(ctx, agent, extension, write)
  const lines = [`Tested ${name} version ${extension.newest.version}${write ? '' : ', with files read-only'}.`]
  let failure: string | undefined
  try {
    if (!write && !(await agent.scope.get('shell')?.confines?.(agent)))
      throw new DshError('no-sandbox', 'The test did not start: no sandbox works here to keep it from changing files.')
    // By the usual tool, so that whatever forbids that forbids this.
    await scratch.turn(PROMPT, { name: 'extension_run', args: { name } }, signal)
    const started = agent.session.events.find((event) => event.type === 'tool/result')?.data
    if (!started || started.isError)
      failure = started ? readableText(started.content) : (agent.outcome()?.reason ?? 'it was interrupted')
    else
      lines.push(
        ...offered(agent, name),
        ...(await takeSteps(ctx, scratch, name, steps, signal)),
        ...displayed(agent, name),
      )
  } finally {
    await scratch.close()
  }
  const output = plainOutput(scratch.output).trim()
  const printed = output ? [`Output and errors:${quoted(output)}`] : []
  if (failure) throw new DshError('extension-failed', [`The test did not start. ${failure}`, ...printed].join('\n'))
  return [...lines, ...printed].join('\n')
}

async function takeSteps(
  ctx: Host,
  scratch: Scratch,
  name: string,
  steps: readonly Step[],
  signal: AbortSignal,
): Promise<string[]> {
  const { agent } = scratch
  const { events } = agent.session
  let seen = 0
  function news(): string[] {
    const added = events.slice(seen)
    seen = events.length
    return [...new Set(added.flatMap((event) => describe(agent, name, event)))]
  }
  const lines = news()
  for (const [index, { prompt, tool, args = {} }] of steps.entries()) {
    if (signal.aborted) return [...lines, `Stopped before step ${index + 1}.`]
    lines.push(`Step ${index + 1}, ${tool ?? JSON.stringify(clipped(prompt!, 60))}`)
    if (!tool && prompt!.startsWith('/')) lines.push(await runCommand(ctx, scratch, name, prompt!, signal))
    else await scratch.turn(prompt ?? PROMPT, tool ? { name: tool, args } : undefined, signal)
    lines.push(...news())
  }
  return lines
}

/** Any other command is the user's to run. */
async function runCommand(
  ctx: Host,
  scratch: Scratch,
  name: string,
  line: string,
  signal: AbortSignal,
): Promise<string> {
  const [, word = '', args = ''] = /^\/(\S*)\s*(.*)/s.exec(line.trim())!
  const { agent } = scratch
  const command = ctx
    .get('commands')
    ?.list(agent)
    .find((one) => one.name === word && one.by === rowId(name))
  if (!command) return `${name} has no command ${JSON.stringify(`/${word}`)}.`
  try {
    const said = (await unlessAborted(signal, Promise.resolve(command.run(args, agent)))) ?? ''
    await scratch.settle(signal)
    return labelled('Reply', typeof said === 'string' ? said : said.text)
  } catch (error) {
    return labelled('Error', DshError.describe(error))
  }
}

/** What the extension adds to each request. */
function offered({ session }: Agent, name: string): string[] {
  const { tools = [], parts = [] } = session.state.prefix ?? {}
  const own = ({ by }: { by: string }): boolean => by === rowId(name)
  return [
    ...tools.filter(own).map((spec) => labelled('Tool sent to the model', JSON.stringify({ ...spec, by: undefined }))),
    ...parts.filter(own).map(({ text }) => labelled('Prompt part sent to the model', text)),
  ]
}

function describe(agent: Agent, name: string, event: LogEvent): string[] {
  const { type, data, by } = event
  if (type === 'tool/result') {
    if (data.name === 'extension_run' && !data.isError) return []
    const card = data.card ? [labelled('Card', JSON.stringify(data.card))] : []
    return [labelled(data.isError ? 'Error result' : 'Result', readableText(data.content)), ...card]
  }
  if (type === 'turn/end' && data.status !== 'completed')
    return [labelled(`The turn ended as ${data.status}`, data.reason ?? '')]
  if (type === 'question/ask') return [labelled('Question, which was declined', data.text)]
  if (by !== rowId(name)) return []
  if (type === 'inbox/add') return [labelled('Message to the model', readableText(data.content))]
  if (type === 'usage/add') return ['It asked the model, and got a scripted reply.']
  const card = agent.scope.get('ui')?.show(agent, event)?.card
  return [card ? labelled('Note', JSON.stringify(card)) : labelled('Logged', `${type} ${JSON.stringify(data)}`)]
}

function displayed(agent: Agent, name: string): string[] {
  const { statuses = [], panels = [], modes = [] } = agent.scope.get('ui')?.display(agent) ?? {}
  return Object.entries({ Status: statuses, Panel: panels, Mode: modes }).flatMap(([label, all]) =>
    all.filter((one) => one.name.startsWith(`${rowId(name)}:`)).map((one) => labelled(label, JSON.stringify(one))),
  )
}
