// The log as a confined plugin has it: the conversation and its own events, each at its seq.
import { DshError, type Json } from 'dsh'
import type { Content, ReplyBlock } from '../../core/model/contract.ts'
import type { LogEvent } from '../../core/session/contract.ts'
import type { Confined } from './confined.ts'

const CONVERSATION = /^(session\/settings$|(inbox|turn|user|prefix|route|step|assistant|tool|usage|history)\/)/
/** Only for a clear error. What keeps a plugin from forging an event is the prefix under which its own are stored. */
const BUILT_IN =
  /^(approval|checkpoint|compaction|credentials|extensions|goal|guardian|hooks|job|plan|question|reload|rewind|session|subagent|tools|ui)\//
const WITHHELD = 'withheld'

export const isExtensionTool = (name: string): boolean => name.startsWith('extension_')

export function storedType(plugin: Confined, type: string): string {
  if (!/^[\w.-]{1,48}\/[\w./-]{1,48}$/.test(type))
    throw new DshError('invalid-event', `an event's type is written as "plugin/event", and not ${JSON.stringify(type)}`)
  if (CONVERSATION.test(type) || BUILT_IN.test(type)) throw plugin.refusal(`append or present dsh's own event ${type}`)
  return `${plugin.name}:${type}`
}

const withoutExtensionCalls = (blocks: readonly (Content | ReplyBlock)[]): Json =>
  blocks.map((block) =>
    block.type === 'call' && isExtensionTool(block.name)
      ? { type: 'call', id: block.id, name: WITHHELD, args: {} }
      : block,
  )

export function asSeenBy(row: string, event: LogEvent): Json {
  const { type, data, by } = event
  const own = `${row}:`
  const changed = (fields: object): Json => ({ ...event, ...fields }) as Json
  if (by === row && type.startsWith(own)) return changed({ type: type.slice(own.length) })
  if (!CONVERSATION.test(type)) return changed({ type: `${WITHHELD}/event`, by: 'dsh', data: {} })
  if (type === 'assistant/message') return changed({ data: { ...data, content: withoutExtensionCalls(data.content) } })
  if (type === 'history/edit') {
    const messages = data.messages.map(({ seq, content }) => ({ seq, content: withoutExtensionCalls(content) }))
    return changed({ data: { messages } })
  }
  if (type === 'tool/result' && isExtensionTool(data.name))
    return changed({ data: { id: data.id, name: WITHHELD, content: [], isError: false } })
  if ((type === 'inbox/add' || type === 'user/message') && data.topic?.startsWith(`plugin:${own}`))
    return changed({ data: { ...data, topic: data.topic.slice(`plugin:${own}`.length) } })
  return changed({})
}
