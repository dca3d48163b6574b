// A session in which an extension can be tried. It is a child of the real one, so every limit on that binds it too.
import type { Context, Dispose, JsonObject } from 'dsh'
import { onAbort } from '../../lib/waits.ts'
import type { Agent } from '../../core/agent/contract.ts'
import type { Reply } from '../../core/model/contract.ts'
import { NO_USAGE } from '../../core/session/usage.ts'
import type { Denial, ToolCall } from '../../core/tools/contract.ts'
import type { ApprovalDetail } from '../../safety/permission/contract.ts'
import { readOnly } from '../../safety/permission/zones.ts'
import { FORMAT, rowId, type Extension } from './state.ts'

export type Call = { name: string; args: JsonObject }

/** An extension may steer a turn on for ever, and the script has nothing more to say. */
const MOST_REQUESTS = 5
const OUTPUT_KEPT = 4000
const NOBODY = 'that needs approval, and a test has nobody to ask'
const first = { prepend: true }

/** Its log is never stored, so not even a crash leaves it behind. */
export function openScratch({ id, cwd, scope, session }: Agent): Promise<Agent> {
  const header = { ...session.header, parent: id, forkedFrom: undefined }
  const rehearsal = scope.get('sessions')!.rehearse({ header, events: [] }, { cwd, scope })
  return scope.get('agents')!.open({ rehearsal, settings: session.state.settings })
}

export class Scratch {
  /** What the extension has printed, and what went wrong with it. */
  output = ''
  private readonly stops: Dispose[] = []
  private next?: Call
  private requests = 0
  private started = false

  constructor(
    private readonly ctx: Context<'tools'>,
    readonly agent: Agent,
    private readonly extension: Extension,
    private readonly write: boolean,
  ) {
    const { session } = agent
    const { name, version, source } = extension.newest
    for (const one of extension.versions) session.append(ctx, 'extensions/define', { format: FORMAT, ...one })
    session.append(ctx, 'extensions/permit', {
      format: FORMAT,
      name,
      version,
      lifted: extension.lifted.get(source) ?? [],
    })
    this.scriptModel()
    this.refuseQuestions()
    this.limitCalls()
    this.stops.push(
      ctx.on(
        'confined/output',
        (one, _, text) => void (one === agent && (this.output = (this.output + text).slice(-OUTPUT_KEPT))),
      ),
    )
  }

  /** Runs one turn, in which the model makes this call, if any, and then ends. */
  async turn(prompt: string, call: Call | undefined, signal: AbortSignal): Promise<void> {
    this.next = call
    this.agent.followup(this.ctx, { content: [{ type: 'text', text: prompt }], source: 'user' })
    await this.settle(signal)
    this.started = true
  }

  async settle(signal: AbortSignal): Promise<void> {
    await this.agent.whenIdle().finally(onAbort(signal, () => void this.agent.cancel(this.ctx)))
    this.requests = 0
  }

  async close(): Promise<void> {
    await this.ctx.scope.get('agents')?.close(this.agent.id)
    for (const stop of this.stops) await stop()
  }

  private scriptModel(): void {
    const { ctx, agent } = this
    const reply = (isStep: boolean): Reply => {
      const call = isStep ? this.next : undefined
      if (!call) return { content: [{ type: 'text', text: 'A scripted reply.' }], stop: 'end', usage: NO_USAGE }
      this.next = undefined
      const id = `test_${agent.session.events.length}`
      return { content: [{ type: 'call', id, ...call }], stop: 'calls', usage: NO_USAGE }
    }
    this.stops.push(
      ctx.on(
        'model/stream',
        async (request, { scope }, next) => (scope === agent.scope ? reply(!request.purpose) : next()),
        first,
      ),
      // Or the real session would log it as a subagent's.
      ctx.on('agent/reply', (step, next) =>
        step.agent === agent ? ({ ...next(), usage: undefined } as never) : next(),
      ),
      ctx.on(
        'agent/pre-step',
        (step, next) => {
          if (step.agent !== agent || ++this.requests <= MOST_REQUESTS) return next()
          agent.cancel(ctx, { status: 'stopped', reason: `it was still going after ${MOST_REQUESTS} requests` })
        },
        first,
      ),
    )
  }

  private refuseQuestions(): void {
    const { ctx, agent } = this
    const deny = ({ reasons }: ApprovalDetail): Denial => ({ kind: 'deny', reason: `${reasons.join('; ')}; ${NOBODY}` })
    this.stops.push(
      ctx.on('approval/review', (call, request, next) => (call.agent === agent ? deny(request) : next()), first),
      ctx.on('approval/review-live', (one, request, _, next) => (one === agent ? deny(request) : next()), first),
      ctx.on('session/event', (session, { type, seq }) => {
        if (session !== agent.session || type !== 'question/ask') return
        // Whoever asked has yet to start waiting for the answer.
        queueMicrotask(() => {
          if (agent.answer(ctx, seq, { declined: true, reason: 'a test has nobody to ask' })) agent.wake()
        })
      }),
    )
  }

  /** After the verdicts, so that the extension's guards see each call. */
  private limitCalls(): void {
    const { ctx, agent } = this
    if (!this.write)
      this.stops.push(ctx.on('policy/boundary', (one, next) => (one === agent ? readOnly(next()) : next())))
    this.stops.push(
      ctx.on(
        'tools/start',
        (call, next) => {
          if (call.agent !== agent || this.mayRun(call)) return next()
          const text = `The call was allowed, but a test does not run ${call.tool.name}.`
          return { content: [{ type: 'text', text }], isError: true, code: 'denied' }
        },
        first,
      ),
    )
  }

  /** The boundary holds these. Another tool could change anything, or start an agent that has a real model. */
  private mayRun({ tool, args }: ToolCall): boolean {
    if (tool.readOnly || (tool.name === 'extension_run' && !this.started && !args.host)) return true
    const { by } = this.ctx.tools.specs(this.agent.scope).find(({ name }) => name === tool.name) ?? {}
    if (by === rowId(this.extension.newest.name)) return true
    const { command, escalate, write, installs } = tool.access?.(args) ?? {}
    return !escalate && !installs && (command !== undefined || (this.write && Boolean(write)))
  }
}
