// PreToolUse, PermissionRequest and PostToolUse.
import { isDeepStrictEqual } from 'node:util'
import type { JsonObject } from 'dsh'
import { sha256 } from '../../lib/files.ts'
import type { AskDetail, Concern } from '../../safety/permission/contract.ts'
import type { Ask, ToolCall, Verdict } from '../../core/tools/contract.ts'
import { combine, type Answer } from './answer.ts'
import type { Hook, HookEvent } from './declared.ts'
import { hookState, type Run } from './log.ts'
import type { Invocation, Runner } from './runner.ts'
import type { Begin } from './sessions.ts'
import { argsFrom, responseOf, viewsOf } from './translate.ts'

const NO_REASON = 'no reason was given'

const idOf = ({ id, parent }: ToolCall): string => (parent ? `${idOf(parent)}/${id}` : id)

const digestOf = ({ tool, args }: ToolCall): string =>
  sha256(JSON.stringify([tool.name, args]), 'base64url').slice(0, 22)

/** What the hooks have said of these very arguments, or of those that they turned into these. */
function logged(call: ToolCall, event: HookEvent): Run | undefined {
  const runs = call.agent.session.project(hookState).calls.get(idOf(call))
  const made = ({ args }: Run): boolean => call.rewritten && JSON.stringify(args) === JSON.stringify(call.args)
  return runs?.findLast((run) => run.event === event && (made(run) || run.input === digestOf(call)))
}

/**
 * Whether a hook's allow settles this ask: only if an allow rule could, and never for what would leave the sandbox.
 * The user's own ask rules hold against PreToolUse. PermissionRequest is there to answer them.
 */
async function mayApprove(call: ToolCall, ask: Ask, event: HookEvent): Promise<boolean> {
  const findings = await call.agent.scope.serial('rules/findings', call)
  if (!findings || findings.denial) return false
  const { liftable, risk }: AskDetail = ask.detail ?? {}
  const fromRules = findings.concerns.some(({ reason }) => reason === ask.reason)
  if (!fromRules && (liftable !== true || risk === 'unconfined')) return false
  // An escalation and a write beyond the boundary cite no rule.
  const approvable = ({ rule, grants, personOnly }: Concern): boolean =>
    Boolean(rule && !personOnly && grants?.every(({ over }) => !over || event === 'PermissionRequest'))
  return findings.concerns.every(approvable)
}

export function onCalls(runner: Runner, begin: Begin): void {
  const { ctx } = runner

  function invocationsOf(call: ToolCall, event: HookEvent): Invocation[] {
    return viewsOf(call, ctx.kernel).map((subject) => {
      const fields = { tool_name: subject.names[0], tool_input: subject.input, tool_use_id: call.id }
      // Only a hook that asks for MultiEdit by name can be expected to know that name.
      const fieldsFor = ({ matches }: Hook): JsonObject =>
        subject.names.includes('MultiEdit') && matches(['MultiEdit']) && !matches(['AnyEdit'])
          ? { tool_name: 'MultiEdit' }
          : {}
      return { agent: call.agent, event, subject, fields, fieldsFor, signal: call.signal }
    })
  }

  /** One answer for all the files of a patch. It is allowed only if each file is, and cannot be rewritten by file. */
  async function answerForPatch(invocations: readonly Invocation[]): Promise<Answer | undefined> {
    const answers: (Answer | undefined)[] = []
    for (const invocation of invocations) {
      const answer = await runner.run(invocation)
      const shown = invocation.subject!.input!
      const rewrites = Object.entries(answer?.updatedInput ?? {}).some(
        ([key, value]) => !isDeepStrictEqual(value, shown[key]),
      )
      const refusal = {
        decision: 'deny',
        reason: 'it rewrites edits, which cannot be done to a patch. Use write',
      } as const
      answers.push(
        answer && { ...answer, updatedInput: undefined, ...(rewrites && answer.decision !== 'deny' && refusal) },
      )
    }
    if (!answers.some(Boolean)) return
    const all = combine(answers.flatMap((answer) => answer ?? []))
    const partly = all.decision === 'allow' && answers.some((answer) => answer?.decision !== 'allow')
    return partly ? { ...all, decision: undefined, reason: undefined } : all
  }

  /** A call is judged again after each answer, perhaps in another process, but its hooks run once. */
  async function runOnce(call: ToolCall, event: HookEvent): Promise<Run | undefined> {
    const earlier = logged(call, event)
    if (earlier || !runner.has(call.agent, event)) return earlier
    const invocations = invocationsOf(call, event)
    const invocation = invocations[0]!
    const answer = await (call.tool.name === 'apply_patch' ? answerForPatch(invocations) : runner.run(invocation))
    if (!answer) return
    const args = answer.updatedInput && argsFrom(answer.updatedInput, call, ctx.kernel)
    const about = { call: idOf(call), input: digestOf(call) }
    const refuse = (reason: string): Run => runner.log(invocation, { ...answer, decision: 'deny', reason }, about)
    runner.inject(invocation, answer.context)
    if (!args || answer.decision === 'deny') return runner.log(invocation, answer, about)
    if (event === 'PermissionRequest') return refuse('it allows only other arguments; rewrite them in PreToolUse')
    if (call.rewritten) return refuse('it rewrote arguments that a plugin had already rewritten')
    const stored = call.agent.session.normalize('hooks/run', { version: 1, event, args }).args
    if (JSON.stringify(stored) !== JSON.stringify(args)) return refuse('it put a secret into the arguments')
    return runner.log(invocation, answer, { ...about, args })
  }

  ctx.on('tools/pre-execute', async (call, next): Promise<Verdict> => {
    const ended = await begin(call.agent, call.signal)
    if (ended) return { kind: 'deny', reason: ended }
    const verdict = await next()
    // If a plugin rewrites the arguments, the hooks see its version, when that is judged.
    if (verdict.kind === 'deny' || (verdict.args && !call.rewritten)) return verdict
    const { stop, decision, reason = NO_REASON, args } = (await runOnce(call, 'PreToolUse')) ?? {}
    if (stop) return { kind: 'deny', reason: stop }
    if (decision === 'deny') return { kind: 'deny', reason: `a PreToolUse hook blocked this call: ${reason}` }
    if (args && !call.rewritten) return { kind: 'allow', args }
    if (decision !== 'ask') return verdict
    const other = verdict.kind === 'ask' ? verdict : undefined
    const reasons = [`a PreToolUse hook asks for approval: ${reason}`, ...(other ? [other.reason] : [])]
    return { kind: 'ask', reason: reasons.join('; '), detail: { risk: other?.detail?.risk } }
  })

  // An allow acts here, where the ask is whole: the rules and the sandbox have added to it since `tools/pre-execute`.
  const asks = new WeakMap<ToolCall, Ask>()
  ctx.on(
    'tools/approve',
    async (call, ask, next) => {
      asks.set(call, ask)
      const allowed = logged(call, 'PreToolUse')?.decision === 'allow' && (await mayApprove(call, ask, 'PreToolUse'))
      return allowed ? { kind: 'allow' } : next()
    },
    { prepend: true },
  )

  ctx.on('approval/review', async (call, _request, next) => {
    const { stop, decision, reason = NO_REASON } = (await runOnce(call, 'PermissionRequest')) ?? {}
    if (stop) return { kind: 'deny', reason: stop }
    if (decision === 'deny') return { kind: 'deny', reason: `a PermissionRequest hook refused this call: ${reason}` }
    const later = await next()
    const ask = asks.get(call)
    if (decision !== 'allow' || later.kind !== 'pass' || !ask) return later
    if (await mayApprove(call, ask, 'PermissionRequest')) return { kind: 'allow' }
    return { kind: 'pass', note: later.note ?? 'a hook had no objection, but may not allow this' }
  })

  ctx.on('tools/post-execute', async (call, next) => {
    const result = await next()
    if (result.isError || !runner.has(call.agent, 'PostToolUse')) return result
    const { id, tool, agent, signal } = call
    // As the log will hold it, and so without known secrets.
    const { content } = agent.session.normalize('tool/result', { ...result, id, name: tool.name })
    for (const { fields, ...about } of invocationsOf(call, 'PostToolUse')) {
      const response = responseOf(call, about.subject!.input!, content)
      const invocation = { ...about, fields: { ...fields, tool_response: response } }
      const answer = await runner.run(invocation).catch((error: unknown) => {
        // The call has run, and an interruption must not cost its result.
        if (!signal.aborted) throw error
      })
      if (!answer) continue
      runner.log(invocation, answer, { call: idOf(call) })
      if (answer.decision === 'deny') runner.inject(invocation, answer.reason ?? `It objects, but ${NO_REASON}.`)
      runner.inject(invocation, answer.context)
    }
    return result
  })
}
