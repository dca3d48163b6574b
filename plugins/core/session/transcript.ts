// A log as a person reads it, for every front end and export. It runs in a browser too.
import type { JsonObject } from 'dsh'
import type {} from '../../integrations/code/contract.ts'
import type {} from '../control/contract.ts'
import type { Content, ReplyBlock, Usage } from '../model/contract.ts'
import type { Card, Shown } from '../ui/contract.ts'
import type { CallLabel } from '../tools/contract.ts'
import type { Ending, LogEvent, LogEvents, Projection, ToolResult } from './contract.ts'

export type Call = {
  kind: 'call'
  id: string
  name: string
  args: JsonObject
  label?: CallLabel
  /** With a body, it is shown in place of the result's text. */
  card?: Card
  /** Absent while it is open, and if its turn ended first. */
  result?: ToolResult & { ms?: number }
  /** The calls that it made itself, as a program does. They are in no other list. */
  inner?: (Call & Place)[]
  /** Of an inner call: the id of the call that made it, and its title as it was logged. */
  parent?: string
  title?: string
}

type Body =
  | { kind: 'user'; content: readonly Content[]; source: 'user' | 'harness' }
  | { kind: 'thinking' | 'reply'; text: string }
  | Call
  | { kind: 'note'; card: Card }
  /** A reply that stopped before its end. */
  | { kind: 'cut'; stop: 'length' | 'refusal' }
  /** A failed attempt, which voids what it had streamed. */
  | ({ kind: 'failure' } & LogEvents['step/error'])
  | ({ kind: 'question' } & { question: LogEvents['question/ask']; answer?: LogEvents['question/answer'] })
  /** The person's own command. */
  | ({ kind: 'shell' } & LogEvents['control/shell'])
  | ({ kind: 'summary' } & LogEvents['history/replace'])
  | { kind: 'model'; model: string }
  /** A turn that did not complete. */
  | ({ kind: 'ending' } & Ending)

type Place = {
  /** The event that began it. */
  seq: number
  /** Unique, and the same after a rewind. */
  key: string
  /** The model now sees a summary in its place. */
  summarised?: boolean
  /** On the first entry of a reply: what the reply cost. */
  usage?: Usage
}

export type Entry = Body & Place

export interface Transcript {
  readonly entries: Entry[]
  /** The calls that have no result yet, inner ones too, by id. */
  readonly openCalls: Map<string, Call & Place>
  /** The questions that wait for an answer, by seq. */
  readonly questions: Map<number, Entry & { kind: 'question' }>
  /** The person's input that the agent has not read, by seq. */
  readonly queued: Map<number, readonly Content[]>
}

export const textOf = (
  blocks: readonly (Content | ReplyBlock)[],
  type: 'text' | 'thinking' = 'text',
  separator = '\n\n',
): string => blocks.flatMap((block) => (block.type === type ? block.text : [])).join(separator)

/** The text, with a placeholder for each image. */
export const readableText = (blocks: readonly (Content | ReplyBlock)[]): string =>
  blocks
    .flatMap((one) => (one.type === 'text' ? one.text : one.type === 'image' ? `[${one.mediaType}]` : []))
    .join('\n')

/** Project it, and what was taken back is left out. `shown` has the labels and cards, by seq. */
export const transcriptWith = (shown: Readonly<Record<number, Shown>>): Projection<Transcript> => ({
  init: () => ({ entries: [], openCalls: new Map(), questions: new Map(), queued: new Map() }),
  apply: (state, event) => void advance(state, event, shown[event.seq]),
})

export const transcript = transcriptWith({})

/**
 * Takes in one event, and returns the entries that it began or settled, for a front end that can only append: a call
 * comes once when it is made, and again when it is closed. After an event that `changesThePast`, start again.
 */
export function advance(state: Transcript, event: LogEvent, { calls, card }: Shown = {}): Entry[] {
  const { seq, type, data } = event
  const owner = card && state.openCalls.get(type === 'tool/result' ? data.id : (card.call ?? ''))
  if (owner) owner.card = { ...owner.card, ...card }
  const isNote = card && type !== 'tool/result' && !card.call && card.display !== 'hidden'
  const bodies: Body[] = isNote ? [...bodiesOf(event), { kind: 'note', card }] : bodiesOf(event)
  const settled = settle(state, event)
  const begun = bodies.map((body, index): Entry => ({ ...body, seq, key: `${seq}.${index}` }))
  if (begun[0] && event.type === 'assistant/message') begun[0].usage = event.data.usage
  for (const entry of begun) {
    if (entry.kind === 'question') state.questions.set(seq, entry)
    if (entry.kind === 'call') state.openCalls.set(entry.id, Object.assign(entry, { label: calls?.[entry.id] }))
    if (entry.kind !== 'call' || entry.parent === undefined) state.entries.push(entry)
    else {
      const parent = state.openCalls.get(entry.parent)
      // A program that is taken up again may log a call a second time.
      if (parent) parent.inner = [...(parent.inner ?? []).filter(({ id }) => id !== entry.id), entry]
    }
  }
  return [...settled, ...begun]
}

function bodiesOf({ type, data }: LogEvent): Body[] {
  switch (type) {
    case 'user/message':
      return [{ kind: 'user', content: data.typed ?? data.content, source: data.source }]
    case 'assistant/message': {
      const { content, stop } = data
      const written = (kind: 'thinking' | 'reply', text: string): Body[] => (text.trim() ? [{ kind, text }] : [])
      return [
        ...written('thinking', textOf(content, 'thinking')),
        ...written('reply', textOf(content)),
        ...content.flatMap((block): Body[] =>
          block.type === 'call' ? [{ kind: 'call', id: block.id, name: block.name, args: block.args }] : [],
        ),
        ...(stop === 'length' || stop === 'refusal' ? [{ kind: 'cut', stop } as const] : []),
      ]
    }
    case 'code/call':
      return [
        { kind: 'call', id: data.id, name: data.name, args: data.args ?? {}, parent: data.call, title: data.title },
      ]
    case 'step/error':
      return [{ kind: 'failure', ...data }]
    case 'question/ask':
      return [{ kind: 'question', question: data }]
    case 'control/shell':
      return [{ kind: 'shell', ...data }]
    case 'history/replace':
      return [{ kind: 'summary', ...data }]
    case 'route/set':
      return [{ kind: 'model', model: data.model }]
    case 'turn/end':
      return data.status === 'completed' ? [] : [{ kind: 'ending', ...data }]
    default:
      return []
  }
}

function settle({ entries, openCalls, questions, queued }: Transcript, { seq, type, data }: LogEvent): Entry[] {
  function close(id: string, result?: Call['result']): Entry[] {
    const call = openCalls.get(id)
    if (!call) return []
    openCalls.delete(id)
    call.result = result
    for (const [at, { question }] of questions) if (question.call === id) questions.delete(at)
    return [...(call.inner ?? []).flatMap((inner) => close(inner.id)), call]
  }
  switch (type) {
    case 'inbox/add':
      if (data.source === 'user') queued.set(seq, data.content)
      break
    case 'inbox/drop':
      for (const dropped of data.seqs) queued.delete(dropped)
      break
    case 'user/message':
      queued.delete(data.inbox ?? 0)
      break
    case 'history/rewind':
      queued.clear()
      break
    case 'history/replace':
      for (const entry of entries) {
        const at = entry.kind === 'summary' ? entry.from : entry.seq
        if (data.from <= at && at <= data.to) entry.summarised = true
      }
      break
    case 'tool/result':
      return close(data.id, data)
    case 'code/result':
      return close(data.id, {
        content: 'text' in data ? [{ type: 'text', text: data.text }] : [],
        isError: data.isError,
      })
    case 'question/answer': {
      const entry = questions.get(data.question)
      questions.delete(data.question)
      return entry ? [Object.assign(entry, { answer: data })] : []
    }
    case 'turn/end':
      for (const [at, { question }] of questions) if (!question.live) questions.delete(at)
      return [...openCalls.keys()].flatMap((id) => close(id))
  }
  return []
}
