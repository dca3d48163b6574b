// Makes the history valid on the way out: one bad message would make every later request fail.
import type { JsonObject } from 'dsh'
import type { Content, Message, ModelRequest } from '../../core/model/contract.ts'
import { imageType } from '../../core/model/images.ts'
import type { Dialect } from './dialect.ts'
import type { CallIds } from './call-ids.ts'
import type { Input, Output, Part } from './format.ts'
import { isDamaged } from './image-damage.ts'
import { IMAGE_BYTES, longestSide } from './image-size.ts'

export type Assistant = Message & { role: 'assistant' }

/** A call as it was sent, and its id in the log. */
export type SentCall = { logged: string; id: string; name: string; args: JsonObject }

const MAX_IMAGE_PIXELS = 8000

const note = (text: string): Part => ({ type: 'text', text })

/** A model may call a name that no tool could have, and providers refuse that name when it comes back. */
const validName = (name: string): string => name.replace(/[^\w-]/g, '_').slice(0, 64) || 'unnamed'

async function loadImage(blob: string, request: ModelRequest): Promise<Part> {
  const dialect: Dialect = request.route.dialect
  if (dialect.images === false) return note('[image left out: this model takes no images]')
  const stored = await request.readBlob(blob).catch(() => undefined)
  if (!stored) return note('[image left out: its file cannot be read]')
  if (stored.length > IMAGE_BYTES) return note('[image left out: it is above 5 MB in base64]')
  const bytes = Buffer.from(stored.buffer, stored.byteOffset, stored.length)
  const kind = imageType(bytes)
  if (!kind) return note('[image left out: not a PNG, JPEG, GIF or WebP]')
  if (longestSide(bytes, kind) > MAX_IMAGE_PIXELS) {
    return note(`[image left out: a side is above ${MAX_IMAGE_PIXELS} pixels. Crop it, or scale it down]`)
  }
  if (isDamaged(bytes, kind)) return note('[image left out: it is cut short or damaged. Make it again]')
  return { type: 'image', mediaType: `image/${kind}`, data: bytes.toString('base64') }
}

async function toParts(content: readonly Content[], request: ModelRequest): Promise<Part[]> {
  const parts: Part[] = []
  for (const block of content) {
    if (block.type === 'image') parts.push(await loadImage(block.blob, request))
    else if (/\S/.test(block.text)) parts.push(block)
  }
  return parts
}

/** The messages that follow the reply which made `calls`, up to the next reply that says something. */
export async function toInput(messages: Message[], calls: SentCall[], request: ModelRequest): Promise<Input> {
  const input: Input = { results: [], messages: [] }
  const results = new Map(messages.flatMap((message) => (message.role === 'tool' ? [[message.id, message]] : [])))
  for (const { logged, ...call } of calls) {
    const result = results.get(logged)
    const parts = result ? await toParts(result.content, request) : [note('No result was recorded.')]
    input.results.push({
      ...call,
      parts: parts.length ? parts : [note('(no output)')],
      isError: result?.isError ?? true,
    })
  }
  for (const message of messages) {
    if (message.role !== 'user') continue
    const parts = await toParts(message.content, request)
    if (parts.length) input.messages.push(parts)
  }
  // A history may neither start nor end with a reply, nor have two in a row.
  if (!input.results.length && !input.messages.length) input.messages.push([note('Continue.')])
  return input
}

export function toOutput(message: Assistant, request: ModelRequest, callIds: CallIds): Output & { calls: SentCall[] } {
  const own = message.model === request.route.model && message.api === request.route.api
  const ids = callIds.of(
    message.content.filter((block) => block.type === 'call'),
    own,
  )
  const calls: SentCall[] = []
  const blocks = message.content.map((block) => {
    if (block.type !== 'call') return block
    const sent = { id: ids[calls.length]!, name: validName(block.name) }
    calls.push({ logged: block.id, args: block.args, ...sent })
    return { ...block, ...sent }
  })
  return { blocks, calls, own, samePrefix: message.seq >= request.prefixSeq }
}
