// The turn's latest steps, as the repeat and failure guards see them.
import type { Context } from 'dsh'
import { isObject } from '../../lib/json.ts'
import type { Step } from '../../core/agent/contract.ts'
import type { Projection } from '../../core/session/contract.ts'

export interface StepRecord {
  /** The seq of the reply that made the calls. */
  readonly seq: number
  /** The calls' names and arguments. */
  readonly calls: string
  readonly names: string
  /** Without timings. */
  results: string
  /** Every call failed. */
  failed: boolean
  /** A call looked at work that is still going on, such as a job. */
  pending: boolean
  /** How long the calls took. */
  ms: number
}

interface RecentSteps {
  steps: StepRecord[]
  /** The seq of each guard's latest warning. */
  warned: Map<string, number>
}

const KEPT_STEPS = 200

/** A test that ends the same way still takes a different time each run, and a job's clock always moves. */
const DURATION = /\b[\d.]{1,20} ?m?s\b|\brunning for \d+:\d\d|duration_ms:? [\d.]+|\bStart at +[\d:]+/g

const sorted = (_: string, value: unknown): unknown =>
  isObject(value) ? Object.fromEntries(Object.entries(value).toSorted(([a], [b]) => (a < b ? -1 : 1))) : value

export const recentSteps: Projection<RecentSteps> = {
  init: () => ({ steps: [], warned: new Map() }),
  apply(state, { seq, type, data }) {
    // A message from the user resets the count.
    if (type === 'turn/start' || (type === 'user/message' && data.source === 'user')) return recentSteps.init()
    if (type === 'inbox/add' && data.topic?.startsWith('guard:')) state.warned.set(data.topic, seq)
    if (type === 'assistant/message') {
      const calls = data.content.filter((block) => block.type === 'call')
      if (!calls.length) return
      const names = [...new Set(calls.map(({ name }) => name))].join(', ')
      const signature = JSON.stringify(
        calls.map(({ name, args }) => [name, args]),
        sorted,
      )
      if (
        state.steps.push({ seq, calls: signature, names, results: '', failed: true, pending: false, ms: 0 }) >
        KEPT_STEPS
      )
        state.steps.shift()
    }
    const last = state.steps.at(-1)
    if (type !== 'tool/result' || !last) return
    for (const block of data.content)
      last.results += block.type === 'text' ? block.text.replaceAll(DURATION, '') : block.blob
    last.failed &&= data.isError
    last.pending ||= data.meta?.pending === true
    last.ms += data.ms ?? 0
  },
}

/** Warns the model once about the run of steps that began at `since`. Returns true if it already has been. */
export function warnModelOnce(ctx: Context, { agent }: Step, since: number, text: string): boolean {
  const topic = `guard:${ctx.row.id}`
  if ((agent.session.project(recentSteps).warned.get(topic) ?? 0) > since) return true
  agent.inject(ctx, { content: [{ type: 'text', text }], source: 'harness', topic })
  return false
}
