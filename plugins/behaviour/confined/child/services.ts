// The services of a confined plugin. Most forward to dsh.
import { DshError, type Dispose, type JsonObject, type SchemaOf } from 'dsh'
import type { Agent } from '../../../core/agent/contract.ts'
import type { Command } from '../../../core/control/contract.ts'
import type { ModelRequest, Reply, StreamOptions } from '../../../core/model/contract.ts'
import type { PromptPart } from '../../../core/prompt/contract.ts'
import { textOf } from '../../../core/session/transcript.ts'
import type { ToolCall } from '../../../core/tools/contract.ts'
import type { Asking } from '../../../core/ui/contract.ts'
import { unlessAborted } from '../../../lib/waits.ts'
import { fsOf, programsOf, shellOf } from './local.ts'
import type { Runtime, Serving } from './runtime.ts'
import { storageOf } from './storage.ts'
import { toolsOf } from './tools.ts'

/** `own` ties a registration to the context that made it. */
type Build = (runtime: Runtime, own: (dispose: Dispose) => Dispose) => object

const commandsOf: Build = (runtime, own) => ({
  register(command: Command): Dispose {
    const { name, description, hint, menu, alias, key } = command
    if (typeof command.run !== 'function')
      throw new DshError('bad-command', `cannot register the command ${JSON.stringify(name)}: it needs a run function`)
    const run = (_: string, { args }: JsonObject, { signal }: Serving): unknown =>
      command.run(String(args), runtime.agent, signal)
    return own(runtime.register('command', name, { description, hint, menu, alias, key }, run).dispose)
  },
})

const promptOf: Build = (runtime, own) => ({
  add({ name, text }: PromptPart): Dispose {
    if (typeof name !== 'string' || (typeof text !== 'string' && typeof text !== 'function'))
      throw new DshError('bad-part', 'a prompt part is { name, text }, where text is a string or a function')
    const compute = async (): Promise<string> =>
      typeof text === 'string' ? text : String((await text(runtime.agent)) ?? '')
    return own(runtime.register('prompt', name, typeof text === 'string' ? { text } : {}, compute).dispose)
  },
})

const uiOf: Build = (runtime, own) => {
  const { link, kernel } = runtime
  function register(kind: 'status' | 'panel' | 'mode' | 'present', name: string, get: unknown) {
    if (typeof name !== 'string' || typeof get !== 'function')
      throw new DshError('bad-ui', `cannot show ${JSON.stringify(name)}: give a name and a function`)
    return runtime.register(kind, name, {}, () => {})
  }
  const display = (kind: 'status' | 'panel' | 'mode') => (name: string, get: (agent: Agent) => unknown) => {
    const { key, dispose } = register(kind, name, get)
    runtime.displays.set(key, { get })
    setImmediate(() => runtime.refresh())
    return own(dispose)
  }
  function requireAgent(method: string, to: ToolCall | Agent): void {
    if (to !== runtime.agent && (to as ToolCall | undefined)?.agent !== runtime.agent)
      throw new DshError('bad-ui', `ui.${method} takes an agent or a tool's call as its first argument`)
  }
  return {
    status: display('status'),
    panel: display('panel'),
    mode: display('mode'),
    present(type: string, get: (data: unknown, agent: Agent) => unknown): Dispose {
      const { dispose } = register('present', type, get)
      runtime.presenters.set(type, get)
      for (const { seq, data } of runtime.agent.session.events.filter((event) => event.type === type))
        link.tell('card', { seq, card: runtime.attempt(`"${type}"`, () => get(data, runtime.agent)) })
      return own(() => (runtime.presenters.delete(type), dispose()))
    },
    refresh: () => runtime.refresh(),
    note: (to: ToolCall | Agent, card: unknown) => (requireAgent('note', to), void link.askNow('note', { card })),
    notify: (to: ToolCall | Agent, notice: unknown) => (
      requireAgent('notify', to),
      void link.askNow('notify', { notice })
    ),
    async ask(asker: ToolCall | Agent, question: Asking & { form?: SchemaOf<unknown> | JsonObject }): Promise<unknown> {
      requireAgent('ask', asker)
      const typed = typeof question?.form === 'function' ? (question.form as SchemaOf<unknown>) : undefined
      const of = asker === runtime.agent ? undefined : runtime.lent.get((asker as ToolCall).signal)
      const answer = await link.ask('ask', { ...question, of, ...(typed && { form: kernel.jsonSchema(typed) }) })
      const valid = typed && answer ? kernel.check(typed, answer) : { value: answer }
      return 'value' in valid ? valid.value : undefined
    },
  }
}

const modelsOf: Build = (runtime) => ({
  resolve: (_scope: unknown, choice?: { model?: string }) => runtime.link.ask('route', { model: choice?.model }),
  async stream({ route, system, tools, messages }: ModelRequest, options?: StreamOptions): Promise<Reply> {
    const other = messages.some(({ role, content }) => role === 'tool' || content.some(({ type }) => type !== 'text'))
    if (tools?.length || other) throw runtime.refusal('send the model tools, calls or images')
    const texts = messages.map(({ role, content }) => ({ role, text: textOf(content, 'text', '\n') }))
    const asked = { model: route?.model, maxOutput: route?.maxOutput, system, messages: texts }
    const reply = await unlessAborted(options?.signal, runtime.link.ask<Reply>('model', asked))
    options?.onDelta?.({ type: 'text', text: textOf(reply.content, 'text', '') })
    return reply
  },
})

export const SERVICES: ReadonlyMap<string, Build> = new Map<string, Build>([
  ['tools', toolsOf],
  ['commands', commandsOf],
  ['prompt', promptOf],
  ['ui', uiOf],
  ['models', modelsOf],
  ['fs', fsOf],
  ['shell', shellOf],
  ['programs', programsOf],
  ['storage', storageOf],
  ['policy', ({ link }) => ({ commandsIn: (line: string, cwd: string) => link.ask('commands', { line, cwd }) })],
])
