// The log, folded into turns, steps and calls. It is pure, and reads each event once. Times are milliseconds of work
// since the turn began.
import type { Usage } from '../../../../core/model/contract.ts'
import type { LogEvent } from '../../../../core/session/contract.ts'
import { clock, type Clock } from '../../../../core/session/clock.ts'
import { spending } from '../../../../core/session/usage.ts'
import { textOf } from '../../../../core/session/transcript.ts'
import { subjectOf } from '../state/format.ts'

/** With no `end`, it is not over. */
type Span = { start: number; end?: number; failed?: boolean }
export type CallSpan = Span & {
  id: string
  name: string
  subject: string
  nested?: boolean
  /** It has a `tool/start`, so it has side effects and the calls after it wait. */
  started?: boolean
}
/** One request. A retry is a step of its own. */
export type Step = Span & {
  /** Of its `step/start`. */
  seq: number
  /** From 1, through the whole session. */
  number: number
  text: string
  usage?: Usage
  calls: CallSpan[]
}
export type Turn = { seq: number; number: number; prompt: string; status: string; ms: number; steps: Step[] }

export interface Trajectory {
  turns: Turn[]
  steps: Step[]
  /** With what was spent outside the steps, and in turns that were taken back. */
  usage: Usage
  clock: Clock
}

export const newTrajectory = (): Trajectory => ({
  turns: [],
  steps: [],
  usage: spending.init(),
  clock: clock.init(),
})

function foldStep(step: Step, now: number, { type, data }: LogEvent): void {
  const call = (id: string): Partial<CallSpan> => step.calls.findLast((one) => one.id === id) ?? {}
  switch (type) {
    case 'step/error':
      Object.assign(step, { end: now, failed: true, text: data.message })
      break
    case 'assistant/message':
      Object.assign(step, { end: now, usage: data.usage, text: textOf(data.content).slice(0, 200) })
      for (const block of data.content)
        if (block.type === 'call')
          step.calls.push({ id: block.id, name: block.name, subject: subjectOf(block.args), start: now })
      break
    case 'code/call':
      step.calls.push({ id: data.id, name: data.name, subject: subjectOf(data.args ?? {}), start: now, nested: true })
      break
    case 'tool/start':
      Object.assign(call(data.id), { start: now, started: true })
      break
    case 'code/result':
      Object.assign(call(data.id), { end: now, failed: data.isError })
      break
    case 'tool/result': {
      // Results are logged in the model's order, so a quick call's may have waited for a slow one's.
      const span = call(data.id)
      const end = data.ms === undefined ? now : Math.min((span.start ?? now) + data.ms, now)
      Object.assign(span, { end, failed: data.isError })
      if (span.started) for (const next of step.calls) if (next.end === undefined && !next.started) next.start = now
      break
    }
    case 'turn/end':
      for (const span of [step, ...step.calls]) span.end ??= now
  }
}

export function foldTrajectory(state: Trajectory, event: LogEvent): void {
  const { seq, type, data } = event
  clock.apply(state.clock, event)
  state.usage = spending.apply(state.usage, event) ?? state.usage
  if (type === 'turn/start')
    return void state.turns.push({ seq, number: state.turns.length + 1, prompt: '', status: 'open', ms: 0, steps: [] })

  const turn = state.turns.at(-1)
  if (turn?.status !== 'open' && turn?.status !== 'waiting') return
  turn.ms = state.clock.turnMs
  if (type === 'turn/suspend') turn.status = 'waiting'
  if (type === 'turn/resume') turn.status = 'open'
  if (type === 'turn/end') turn.status = data.status
  if (type === 'user/message' && data.source === 'user')
    turn.prompt ||= textOf(data.typed ?? data.content).slice(0, 200)

  const last = turn.steps.at(-1)
  if (type !== 'step/start') return last && foldStep(last, turn.ms, event)
  if (last) last.end ??= turn.ms
  const step = { seq, number: state.steps.length + 1, start: turn.ms, text: '', calls: [] }
  turn.steps.push(step)
  state.steps.push(step)
}
