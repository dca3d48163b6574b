// What the model knows of a file, from the log: whether it has seen this content, and in which encoding.
import { isAscii, isUtf8 } from 'node:buffer'
import { encodingOf, type Context, type Encoding, type JsonObject } from 'dsh'
import { sha256 } from '../../lib/files.ts'
import type { Agent } from '../../core/agent/contract.ts'
import type { Projection } from '../../core/session/contract.ts'
import type { ToolCall } from '../../core/tools/contract.ts'
import type { Seen } from './contract.ts'

export interface Knowledge {
  state: 'current' | 'stale' | 'unread'
  /** Undefined for a binary file. */
  encoding: Encoding | undefined
  /** The model chose the encoding. */
  chosen: boolean
}

/** Made from the content, so that `touch`, or a checkout there and back, is no change. */
const stampOf = (bytes: Uint8Array): string => `sha256:${sha256(bytes, 'base64url').slice(0, 16)}`

const lastSeen: Projection<Map<string, Seen>> = {
  init: () => new Map(),
  apply(state, event) {
    const seen = event.type === 'fs/seen' ? event.data : event.type === 'tool/result' ? event.data.meta?.seen : null
    if (typeof seen !== 'object' || !seen || !('path' in seen)) return
    const { path, stamp, encoding, chosen } = seen
    if (typeof path !== 'string' || typeof stamp !== 'string') return
    state.set(path, { path, stamp, ...(typeof encoding === 'string' && { encoding, chosen: chosen === true }) })
  },
}

export function knowledgeOf(agent: Agent, path: string, bytes: Buffer): Knowledge {
  const seen = agent.session.project(lastSeen).get(path)
  const state = !seen ? 'unread' : seen.stamp === stampOf(bytes) ? 'current' : 'stale'
  // A guess holds for the content that it was made for. A choice holds until something converts the file to UTF-8.
  const holds = seen?.encoding && (state === 'current' || (seen.chosen && (isAscii(bytes) || !isUtf8(bytes))))
  const known = holds ? encodingOf(bytes, seen.encoding) : undefined
  return { state, encoding: known ?? encodingOf(bytes), chosen: Boolean(known && seen?.chosen) }
}

/** For the report of a change. With no read tool, the model could never clear it. */
export const unreadNote = ({ tools }: Context<'tools'>, { scope }: Agent, knowledge?: Knowledge): string =>
  knowledge?.state === 'stale' && tools.get(scope, 'read') ? ' It also has changes that you have not read.' : ''

/** The encoding in which to show a file. Its content is hashed only if an encoding is on record. */
export function encodingFor(agent: Agent, path: string, bytes: Buffer): Omit<Knowledge, 'state'> {
  const recorded = agent.session.project(lastSeen).get(path)?.encoding
  return recorded ? knowledgeOf(agent, path, bytes) : { encoding: encodingOf(bytes), chosen: false }
}

export function seenAs(path: string, bytes: Buffer, as?: Partial<Knowledge>): Seen {
  const { encoding, chosen } = as ?? {}
  const seen: Seen = { path, stamp: stampOf(bytes) }
  // An edit may leave plain ASCII, which is UTF-8 from then on.
  const plain = (): boolean => encoding?.name === 'UTF-8' || (isAscii(bytes) && !bytes.includes(0))
  if (encoding && (chosen || !plain())) Object.assign(seen, { encoding: encoding.name, chosen: Boolean(chosen) })
  return seen
}

/** Returns the `meta` by which the log will say that the model knows these bytes. */
export function markSeen(ctx: Context, call: ToolCall, ...content: Parameters<typeof seenAs>): JsonObject {
  const seen = seenAs(...content)
  if (call.parent) call.agent.session.append(ctx, 'fs/seen', seen)
  return { seen }
}
