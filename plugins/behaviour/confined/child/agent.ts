// The agent and its session, as a confined plugin has them.
import type { JsonObject } from 'dsh'
import type { Agent, Input } from '../../../core/agent/contract.ts'
import { freeze } from '../../../core/model/frozen.ts'
import type { LogEvent, Projection, SessionStore } from '../../../core/session/contract.ts'
import { View } from '../../../core/session/view.ts'
import type { ToolCall } from '../../../core/tools/contract.ts'
import type { CallData } from '../protocol.ts'
import type { Runtime, Serving } from './runtime.ts'

/** The log is fetched when it is first read, so a plugin that never reads it pays nothing for it. */
function sessionOf(runtime: Runtime): object {
  const { link, start } = runtime
  const store = runtime.only('session', {} as SessionStore)
  let view = new View({ header: start.header, events: [] }, store)
  function current(): View {
    // A replay goes back in the log.
    if (view.events.length > link.status.log)
      view = new View({ header: start.header, events: view.events.slice(0, link.status.log) }, store)
    while (view.events.length < link.status.log)
      for (const event of link.askNow<LogEvent[]>('log', { from: view.events.length })) view.push(freeze(event))
    return view
  }
  return runtime.only('session', {
    header: start.header,
    closed: false,
    get events() {
      return current().events
    },
    get state() {
      return current().state
    },
    project: <S>(projection: Projection<S>): S => current().project(projection),
    request: (seq?: number) => current().request(seq),
    append(_ctx: unknown, type: string, data: JsonObject): LogEvent | undefined {
      const present = runtime.presenters.get(type)
      const card = present && runtime.attempt(`"${type}"`, () => present(data, runtime.agent))
      const seq = link.askNow<number>('append', { type, data, card })
      return current().events[seq - 1]
    },
    // dsh syncs the log before each request and each tool with effects.
    sync: async () => {},
  })
}

export function agentOf(runtime: Runtime, service: (name: string) => unknown): Agent {
  const { link, start } = runtime
  const { id, cwd } = start.header
  const sender = (kind: string) => (_ctx: unknown, input: Input) => {
    if (typeof input === 'string') return void link.askNow('send', { kind, text: input })
    if (!Array.isArray(input?.content)) throw new TypeError(`agent.${kind} takes ctx, and then a text or { content }`)
    if (input.content.some(({ type }) => type !== 'text')) throw runtime.refusal('send the model anything but text')
    const text = input.content.map((block) => block.text).join('\n')
    link.askNow('send', { kind, text, topic: input.topic })
  }
  return runtime.only('agent', {
    id,
    cwd,
    session: sessionOf(runtime),
    scope: runtime.only('agent.scope', { name: id, get: service }),
    get busy() {
      return link.status.busy
    },
    replaying: start.replaying,
    followup: sender('followup'),
    steer: sender('steer'),
    inject: sender('inject'),
  }) as unknown as Agent
}

export function callOf(runtime: Runtime, data: CallData, serving: Serving): ToolCall {
  const { access, summary, tool, parent, ...rest } = data
  const call: ToolCall = {
    ...rest,
    agent: runtime.agent,
    tool: {
      ...tool,
      access: access && (() => access),
      summary: summary === undefined ? undefined : () => summary,
    } as ToolCall['tool'],
    parent: parent && callOf(runtime, parent, serving),
    signal: serving.signal,
    progress: (text) => runtime.progress(serving.id, String(text)),
    ask() {
      throw runtime.refusal('use call.ask, but it can use ctx.ui.ask')
    },
  }
  // By its signal, since a plugin may pass on a copy of the call.
  runtime.lent.set(call.signal, serving.id)
  return call
}
