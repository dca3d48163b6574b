// One compaction: choose what to replace, get its summary, and log the result.
import { setTimeout as sleep } from 'node:timers/promises'
import { DshError, type Context } from 'dsh'
import { sum } from '../../lib/figures.ts'
import type { Agent } from '../../core/agent/contract.ts'
import type { Message, ModelError, ModelRequest, Reply } from '../../core/model/contract.ts'
import type { LogEvents, SessionView } from '../../core/session/contract.ts'
import { isWrittenCall } from '../guards/written-call.ts'
import { sideRequest } from '../../core/model/side-request.ts'
import { textOf } from '../../core/session/transcript.ts'
import { replacementFor } from './replacement.ts'
import type { Compaction } from './contract.ts'
import type { Reading } from './meter.ts'
import { compactionState } from './compaction-state.ts'
import { fit, instructionFor, newest, summaryRequest } from './summary-request.ts'
import { tokensOf } from './tokens.ts'

/** The share of the limit that the newest messages may keep, beside those that the model has yet to answer. */
const RECENT = 0.25
const RETRY_DELAYS_MS = [500, 2000]
const LONGEST_WAIT_MS = 30_000
/** How often the request is halved when the provider finds it too long. */
const HALVINGS = 3
/** However short a request the provider refused, this much room is assumed for what is carried word for word. */
const MIN_ROOM = 8000

export type CompactionResult = Pick<LogEvents['compaction/end'], 'outcome' | 'reason'>

/** The oldest messages, which a summary would replace. Empty when that is nothing but the last summary. */
export function replaceable(session: SessionView, { size, prefix }: Reading, limit: number): readonly Message[] {
  const { messages, turn } = session.state
  const lastReply = messages.findLastIndex(({ role }) => role === 'assistant')
  const unanswered = messages[lastReply + 1]?.role === 'tool' ? lastReply : lastReply + 1
  // What an earlier turn left unanswered may be the very thing that does not fit.
  const firstPending = turn && !turn.end ? messages.findIndex(({ seq }, at) => at >= unanswered && seq > turn.seq) : -1
  let count = firstPending < 0 ? messages.length : firstPending

  let left = Math.min((limit - prefix) * RECENT, sum(messages.map(size)) / 3)
  for (let at = messages.length - 1; at > 0; at--) {
    const message = messages[at]!
    if ((left -= size(message)) < 0) break
    if (message.role !== 'tool') count = Math.min(count, at)
  }
  return count > (session.project(compactionState).replaced.length ? 1 : 0) ? messages.slice(0, count) : []
}

/** Never rejects for a failed summary, which leaves the history as it was; only when the signal aborts. */
export async function compact(
  ctx: Context<'models'>,
  agent: Agent,
  compaction: Compaction,
  reading: () => Reading,
): Promise<CompactionResult> {
  const { cause, route, signal } = compaction
  let ended: CompactionResult
  try {
    const verdict = await agent.scope.serial('context/compacting', agent, compaction)
    if (verdict && 'veto' in verdict) ended = { outcome: 'failed', reason: `a plugin refused it: ${verdict.veto}` }
    else if (verdict) ended = { outcome: 'handled' }
    else ended = await summarise(ctx, agent, compaction, reading())
  } catch (error) {
    signal.throwIfAborted()
    ended = { outcome: 'failed', reason: ctx.kernel.explain(error) }
  }
  agent.session.append(ctx, 'compaction/end', { cause, model: route.model, ...ended })
  return ended
}

async function summarise(
  ctx: Context<'models'>,
  agent: Agent,
  compaction: Compaction,
  reading: Reading,
): Promise<CompactionResult> {
  const { session, scope } = agent
  const { route, focus, signal } = compaction
  // Asked first, so that a listener's failure wastes no request.
  const kept = await scope.waterfall('context/keep', agent, async () => [])
  let { room } = reading
  function replace(old: readonly Message[], summary: string): CompactionResult {
    const [from, to] = [old[0]!.seq, newest(old)]
    const carried = Math.max(room, Math.min(MIN_ROOM, reading.window / 2)) / reading.scale
    const content = replacementFor(agent, to, { summary, whole: true, kept }, carried)
    const [before, after] = [sum(old.map(reading.size)), tokensOf({ content }) * reading.scale]
    if (after >= before && after > route.contextWindow / 10) {
      return { outcome: 'failed', reason: 'the summary was no shorter than what it would replace' }
    }
    session.append(ctx, 'history/replace', { from, to, content })
    return { outcome: 'summarised' }
  }

  const offered = replaceable(session, reading, Math.min(compaction.limit, room))
  const given = offered.length ? await scope.serial('context/summarise', agent, offered, compaction) : undefined
  signal.throwIfAborted()
  if (given && typeof given !== 'string')
    throw new DshError('plugin', 'context/summarise must be answered with a string')
  if (given) return replace(offered, given)
  // Forbidding calls costs the prompt cache with some providers, so it is kept for a model that needs it.
  let noCalls: true | undefined
  for (let retries = 0, halvings = 0; ;) {
    const { messages } = session.state
    const old = replaceable(session, reading, Math.min(compaction.limit, room))
    if (!old.length) return { outcome: 'failed', reason: 'there is nothing older than the current step to summarise' }
    const instruction = instructionFor(room, focus)
    const shape = { route, instruction, noCalls, ...fit(messages, old.length, { ...reading, room }, instruction) }
    const request = summaryRequest(session.request(), session.append(ctx, 'compaction/request', shape).data)
    await session.sync()

    let reply: Reply
    try {
      reply = await sideRequest(ctx, agent, request, { signal })
    } catch (error) {
      if (!(error instanceof Error && 'retryable' in error)) throw error
      const { code, retryable, retryAfterMs = 0, status } = error as ModelError
      // A limit may be worded in a way that is not known, which is worth one shorter try.
      const tooLong = code === 'overflow' || (code === 'bad-request' && status === 400 && !halvings)
      if (tooLong && halvings++ < HALVINGS) {
        room = Math.min(room, reading.prefix + (sum(request.messages.map(tokensOf)) * reading.scale) / 2)
        continue
      }
      const delay = RETRY_DELAYS_MS[retries++]
      if (!retryable || code === 'empty-reply' || delay === undefined || retryAfterMs > LONGEST_WAIT_MS) throw error
      await sleep(Math.max(delay, retryAfterMs), undefined, { signal })
      continue
    }
    if (!noCalls && callsTool(reply, request)) {
      noCalls = true
      continue
    }

    return replace(old, textOfSummary(reply, request))
  }
}

function callsTool({ content }: Reply, { tools }: ModelRequest): boolean {
  const names = tools.map(({ name }) => name)
  return content.some(({ type }) => type === 'call') || isWrittenCall(textOf(content, 'text', ''), names)
}

function textOfSummary(reply: Reply, request: ModelRequest): string {
  const { content, stop } = reply
  if (stop === 'end' && !callsTool(reply, request)) return textOf(content, 'text', '')
  const why = { length: 'the summary was cut off by the output limit', refusal: 'the model declined to summarise' }
  const text = stop === 'length' || stop === 'refusal' ? why[stop] : 'the model called a tool in place of a summary'
  throw new DshError('bad-summary', text)
}
