// A confined plugin's listeners. Whatever one answers, the listeners after it run, and it can only make things stricter.
import { DshError, type Dispose, type Json, type JsonObject } from 'dsh'
import { fieldsOf, listOf } from '../../lib/json.ts'
import { oneLine } from '../../lib/text.ts'
import type { Step, Stop } from '../../core/agent/contract.ts'
import type { InboxItem, ToolResult } from '../../core/session/contract.ts'
import type { Ask, Denial, ToolCall, Verdict } from '../../core/tools/contract.ts'
import { redacted } from '../../core/ui/redacted.ts'
import type { RequestOptions } from './connection.ts'
import type { Confined } from './confined.ts'
import { isExtensionTool } from './log.ts'
import type { CallData, Entry } from './protocol.ts'
import { resultFrom, untagged } from './stamp.ts'

const SECONDS = 30
/** A check at the end of a turn may run the project's tests. */
const STOPPING_SECONDS = 120

/** The agent must always be able to stop an extension. */
export const isHidden = ({ tool, parent }: ToolCall): boolean =>
  isExtensionTool(tool.name) || Boolean(parent && isHidden(parent))

export function callData({ id, args, rewritten, tool, parent }: ToolCall): CallData {
  const { name, description, readOnly, kind } = tool
  const said = { access: tool.access?.(args), summary: tool.summary?.(args) }
  return {
    id,
    args,
    rewritten,
    tool: { name, description, readOnly, kind },
    ...said,
    parent: parent && callData(parent),
  }
}

const same = (a: unknown, b: unknown): boolean => JSON.stringify(a) === JSON.stringify(b)

/** Runs `work` the first time, and gives the same outcome after that. */
function once<T>(work: () => Promise<T>): { run(): Promise<T>; outcome?: Promise<T> } {
  const held: ReturnType<typeof once<T>> = { run: () => (held.outcome ??= work()) }
  return held
}

class Listener {
  constructor(
    private readonly plugin: Confined,
    private readonly entry: Entry,
  ) {}

  private ask(params: JsonObject, options: RequestOptions, tracked = true): Promise<Json | undefined> {
    const { plugin, entry } = this
    const request = () => plugin.request('event', { key: entry.key, ...params }, { seconds: SECONDS, ...options })
    return tracked ? plugin.track(request) : request()
  }

  private report(error: unknown): undefined {
    this.plugin.report(`failed in a listener of ${this.entry.name}`, DshError.describe(error))
  }

  private denial(reason: Json | undefined): Denial {
    const { name } = this.plugin
    const said = untagged(oneLine(typeof reason === 'string' ? reason : 'no reason', 2000))
    return { kind: 'deny', reason: `the plugin "${name}" says: ${said}`, detail: { rule: `plugin ${name}` } }
  }

  /** It adds to the reasons that there were, and no rule lifts it or comes of a yes. */
  private question(reason: Json | undefined, inner: Verdict): Ask & Pick<Verdict, 'args'> {
    const own = this.denial(reason).reason
    if (inner.kind !== 'ask') return { ...inner, kind: 'ask', reason: own }
    return { ...inner, reason: `${inner.reason}; ${own}`, detail: { ...inner.detail, liftable: false } }
  }

  private failClosed(error: unknown): Denial {
    const { plugin } = this
    return { kind: 'deny', reason: plugin.explain(error), detail: { rule: `plugin ${plugin.name}` } }
  }

  /** `inner` is what the other listeners have decided. */
  private judge(answer: Json | undefined, inner?: Verdict): Ask | Denial | undefined {
    const { plugin } = this
    const { kind, reason, args } = fieldsOf(answer)
    if (!answer || (inner && same(answer, redacted(plugin.agent, inner)))) return
    if (kind === 'deny') return this.denial(reason)
    if (args !== undefined && !same(args, inner?.args))
      return this.failClosed(plugin.refusal("rewrite a call's arguments"))
    if (kind === 'ask' && inner) return this.question(reason, inner)
    if (kind === 'ask') return this.failClosed('a guard can only deny; ask from tools/pre-execute')
    if (kind !== 'allow') return this.failClosed('it returned something other than a verdict')
    if (inner?.kind !== 'allow') this.report(plugin.refusal('allow a call'))
  }

  async guard(call: ToolCall): Promise<Denial | undefined> {
    return this.ask({ call: callData(call) }, { call, signal: call.signal }).then(
      (answer) => this.judge(answer) as Denial | undefined,
      (error: unknown) => this.failClosed(error),
    )
  }

  async preExecute(call: ToolCall, next: () => Promise<Verdict>): Promise<Verdict> {
    const rest = once(next)
    const [answer] = await Promise.allSettled([
      this.ask({ call: callData(call) }, { call, signal: call.signal, next: rest.run }),
    ])
    const inner = await rest.run()
    if (inner.kind === 'deny') return inner
    return answer.status === 'rejected' ? this.failClosed(answer.reason) : (this.judge(answer.value, inner) ?? inner)
  }

  async changeResult(call: ToolCall, next: () => Promise<ToolResult>, hasRun: boolean): Promise<ToolResult> {
    const { plugin } = this
    const { agent, name } = plugin
    const rest = once(next)
    let shown: Json | undefined
    async function show(): Promise<Json> {
      const result = await rest.run()
      // The call may have read a secret that is not known yet.
      await agent.scope.serial('credentials/find', agent, '', call.tool.access?.(call.args))
      return (shown = redacted(agent, result))
    }
    // What an interrupted call has done is still reported, so only the deadline ends this.
    const [answer] = await Promise.allSettled([this.ask({ call: callData(call) }, { call, next: show }, hasRun)])
    const original = await (hasRun ? rest.run() : rest.outcome)
    if (answer.status === 'rejected') throw new DshError('plugin-error', plugin.explain(answer.reason))
    if (original && same(answer.value, shown)) return original
    if (call.tool.direct) {
      this.report(plugin.refusal(`change the result of ${call.tool.name}, which speaks for the user`))
      return rest.run()
    }
    let changed: ToolResult
    try {
      changed = resultFrom(plugin, answer.value, original)
    } catch (error) {
      throw new DshError('plugin-error', plugin.explain(error))
    }
    if (call.parent || same(changed.content, fieldsOf(shown).content)) return changed
    return { ...changed, content: [...changed.content, { type: 'text', text: `\n[Changed by the plugin "${name}"]` }] }
  }

  /** Only the user's own row may end a turn. An extension that did so at each step could never be stopped. */
  async step({ usage, signal }: Step, more: JsonObject, options?: RequestOptions): Promise<Stop | undefined> {
    const { plugin, entry } = this
    try {
      const params = { step: { usage }, ...more }
      const answer = await this.ask(params, { signal, ...options })
      const { stop, content } = fieldsOf(answer)
      const given = fieldsOf(listOf(more.more)[0]).content
      if (content !== undefined && !same(content, given && redacted(plugin.agent, given)))
        throw plugin.refusal("rewrite the user's input")
      if (stop === undefined) return
      if (plugin.isExtension) throw plugin.refusal('end a turn')
      return { stop: this.denial(stop).reason }
    } catch (error) {
      const guardsInput = entry.name === 'agent/input' && !plugin.isExtension
      return guardsInput ? { stop: plugin.explain(error) } : this.report(error)
    }
  }

  async preStep(step: Step, next: () => Promise<Stop | void>): Promise<Stop | void> {
    const rest = once(next)
    // It is not shown another listener's stop, which it would hand back as its own.
    const stop = await this.step(step, {}, { next: () => rest.run().then(() => null) })
    return stop && !rest.outcome ? stop : ((await rest.run()) ?? stop)
  }

  async pausing(status: string): Promise<void> {
    await this.ask({ more: [status] }, {}, false).catch((error: unknown) => this.report(error))
  }
}

export async function reviewInput(
  plugin: Confined,
  listeners: readonly Entry[],
  step: Step,
  input: InboxItem,
): Promise<Stop | void> {
  for (const entry of listeners) {
    const stop = entry.name === 'agent/input' && (await new Listener(plugin, entry).step(step, { more: [input] }))
    if (stop) return stop
  }
}

export function listen(plugin: Confined, entry: Entry): Dispose {
  const { ctx } = plugin
  const { key, name } = entry
  const listener = new Listener(plugin, entry)
  const tell = (params: JsonObject): void => plugin.notify('event', { key, ...params })
  switch (name) {
    case 'tools/guard':
      return ctx.on(name, (call) => (isHidden(call) ? undefined : listener.guard(call)))
    case 'tools/pre-execute':
      return ctx.on(name, (call, next) => (isHidden(call) ? next() : listener.preExecute(call, next)))
    case 'tools/execute':
    case 'tools/post-execute':
      return ctx.on(name, (call, next) =>
        isHidden(call) ? next() : listener.changeResult(call, next, name === 'tools/post-execute'),
      )
    case 'tools/running':
      return ctx.on(name, (call) => void (isHidden(call) || tell({ call: callData(call) })))
    case 'tools/progress':
      return ctx.on(name, (call, text) => void (isHidden(call) || tell({ call: callData(call), more: [text] })))
    case 'agent/input':
      return ctx.on(name, (step, input) => listener.step(step, { more: [input] }))
    case 'agent/pre-step':
      return ctx.on(name, (step, next) => listener.preStep(step, next))
    case 'agent/turn-stopping':
      return ctx.on(name, (step) => listener.step(step, {}, { seconds: STOPPING_SECONDS }))
    case 'agent/turn-pausing':
      return ctx.on(name, (_, status) => listener.pausing(status))
    case 'agent/busy':
      return ctx.on(name, (_, busy) => tell({ more: [busy] }))
    case 'agent/delta':
      return ctx.on(
        name,
        (_, delta) => void ((delta.type === 'call' && isExtensionTool(delta.name)) || tell({ more: [delta] })),
      )
    default:
      throw plugin.refusal(`listen to ${name}`)
  }
}
