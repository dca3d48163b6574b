// Ties an approval to the exact source that the user was asked about.
import { DshError, type Awaitable, type Context } from 'dsh'
import { sha256 } from '../../lib/files.ts'
import type { Agent } from '../../core/agent/contract.ts'
import type { AskDetail, Risk } from '../../safety/permission/contract.ts'
import type { ToolCall } from '../../core/tools/contract.ts'
import type { Version } from './state.ts'

interface Requirement {
  /** The version that the call would act on. */
  version: Version
  /** Why that needs approval, if it does. */
  reason: string | undefined
  /** Whether an allow rule that matches the call is enough. */
  liftable: boolean
  confined: boolean
  /** By default, `unconfined`. */
  risk?: Risk
  /** For a confined run, the reasons to ask that going ahead settles. */
  lifted?: readonly string[]
}

export class Consent {
  /** By the call's arguments, which are one object from the verdict to the execution. */
  private readonly checked = new WeakMap<ToolCall['args'], Requirement>()

  constructor(private readonly ctx: Context) {}

  /** If `judge` throws, the call is refused and nobody is asked. */
  require(tool: string, judge: (agent: Agent, name: string, call: ToolCall) => Awaitable<Requirement>): void {
    this.ctx.on('tools/pre-execute', async (call, next) => {
      if (call.tool.name !== tool) return next()
      const requirement = await judge(call.agent, String(call.args.name), call)
      const { version, reason, liftable, risk = 'unconfined' } = requirement
      this.checked.set(call.args, requirement)
      const verdict = await next()
      if (!reason || verdict.kind === 'deny') return verdict
      // An approval for the session covers every ask with the same reason, and version numbers can be reused.
      const exact = `${reason} (source ${sha256(version.source, 'base64url').slice(0, 22)})`
      const other = verdict.kind === 'ask' ? verdict : undefined
      const detail: AskDetail = {
        liftable: liftable && (!other || other.detail?.liftable === true),
        risk,
      }
      return { kind: 'ask', reason: other ? `${exact}; ${other.reason}` : exact, detail, args: verdict.args }
    })
    this.ctx.on(
      'approval/review',
      async (call, _request, next) => {
        const review = await next()
        if (call.tool.name !== tool || review.kind !== 'allow') return review
        return { kind: 'pass', note: 'the reviewer had no objection, but only a person or a rule may allow this' }
      },
      { prepend: true },
    )
  }

  /** A program may define a newer version while the call waits; this is still the one that was judged. */
  judged({ args }: ToolCall): Requirement {
    const requirement = this.checked.get(args)
    if (!requirement) throw new DshError('denied', 'Denied: a plugin skipped the approval that this call needs.')
    return requirement
  }
}
