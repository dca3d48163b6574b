import { once } from 'node:events'
import { rm } from 'node:fs/promises'
import { definePlugin, DshError, type Context } from 'dsh'
import type { Agent, Outcome } from '../../core/agent/contract.ts'
import { spending, totalTokens } from '../../core/session/usage.ts'
import { check, enterImage, solve } from './check.ts'
import { injectFaults } from './faults.ts'
import { place } from './files.ts'
import { noMeasures } from './results.ts'
import type { Measures, Message, TrialSpec, Task, Verdict } from './types.ts'

const inject = ['agents', 'sessions', 'models', 'shell', 'sandbox', 'policy', 'failures'] as const
type Host = Context<(typeof inject)[number]>

/** These say nothing of the agent, and would end every other trial too. */
const FATAL = ['auth', 'quota', 'config', 'no-sandbox']

const tell = (message: Message): Promise<unknown> => new Promise((sent) => process.send?.(message, sent))

/** Keeps the runner up to date, so that it knows what was spent if this process dies. Subagents count too. */
function measure(ctx: Host, session: string): Measures {
  const measures: Measures = { ...noMeasures(), session }
  const calls = new Map<string, number>()
  ctx.on('session/event', (log, { type, data }) => {
    if (type === 'tool/result') {
      measures.calls = Object.fromEntries(calls.set(data.name, (calls.get(data.name) ?? 0) + 1))
      if (data.code === 'denied') measures.violations++
      if (data.code === 'bad-arguments' || data.code === 'unknown-tool') measures.badCalls++
    } else if (type === 'assistant/message' || type === 'usage/add') {
      if (type === 'assistant/message') measures.steps++
      // What a subagent spends is added to its parent's log.
      if (log.header.id === session) {
        const usage = log.project(spending)
        measures.tokens = totalTokens(usage)
        measures.costUsd = usage.costUsd
        measures.unpriced = Boolean(usage.unpriced)
      }
    } else if (type !== 'turn/start' && type !== 'turn/end') return
    void tell({ measures })
  })
  return measures
}

async function converse(ctx: Host, agent: Agent, task: Task, { faults }: TrialSpec): Promise<Outcome | undefined> {
  const measures = measure(ctx, agent.id)
  if (faults) injectFaults(ctx, faults, () => measures.faults++)
  for (const text of task.prompts) {
    agent.followup(ctx, { content: [{ type: 'text', text }], source: 'user' })
    await agent.whenIdle()
    if (agent.outcome()?.status !== 'completed') break
  }
  const outcome = agent.outcome()
  if (outcome?.code && FATAL.includes(outcome.code)) throw new DshError(outcome.code, outcome.reason ?? outcome.code)
  return outcome
}

async function attempt(ctx: Host, open: () => Promise<Agent>, task: Task, order: TrialSpec): Promise<Verdict> {
  let agent = await open()
  const { id, cwd } = agent
  const { workdir = '/' } = task.harbor ?? {}
  if (workdir !== '/') await enterImage(ctx, agent, workdir)
  const usesModel = order.source === 'model' || order.source === 'scripted'
  let problem = order.source === 'reference' ? await solve(ctx, agent, task) : undefined
  if (usesModel) problem = (await converse(ctx, agent, task, order))?.reason

  // Harbor's checks look at the container itself, with what was installed and what still runs.
  if (!task.harbor) {
    await ctx.agents.close(id)
    place(task.fixture, cwd, task.restore)
    place(task.checkFiles, cwd)
    agent = await open()
  }
  const { passed, detail } = await check(ctx, agent, task)
  await ctx.agents.close(agent.id)
  const log = usesModel ? await ctx.sessions.read(id) : undefined
  const failure = log && ctx.failures.classify({ header: log.header, events: [...log.events] }, passed)
  return { passed, failure, detail: [problem, detail].filter(Boolean).join('\n') }
}

async function runSpec(ctx: Host, order: TrialSpec): Promise<Message> {
  const { task, hidden } = order
  ctx.on('policy/boundary', (_, next) => {
    const boundary = next()
    if (task?.harbor) return { ...boundary, network: task.harbor.network }
    return { ...boundary, hidden: [...boundary.hidden, ...hidden] }
  })
  // Such a task says for itself whether it has the network, and the user's rules would change its score.
  if (task?.harbor) ctx.on('rules/network', () => [], { prepend: true })
  const status = await ctx.sandbox.status()
  if (!status.works && !order.containers)
    throw new DshError('no-sandbox', `trials need a sandbox. ${status.reason} ${status.remedy}`)

  const opened: Agent[] = []
  let cache: string | undefined
  async function open(): Promise<Agent> {
    const agent = await ctx.agents.open({ cwd: ctx.kernel.cwd })
    opened.push(agent)
    cache = ctx.policy.boundary(agent).cache
    return agent
  }
  const stopped = once(process, 'disconnect').then((): Message => ({ fatal: 'the runner has gone' }))
  async function work(): Promise<Message> {
    if (task) return { verdict: await attempt(ctx, open, task, order) }
    const { model, api } = await ctx.models.resolve((await open()).scope)
    return { ready: { preset: ctx.kernel.preset(), model, scripted: api === 'scripted' } }
  }
  try {
    return await Promise.race([work(), stopped])
  } finally {
    for (const { id } of opened) await ctx.agents.close(id)
    if (cache) await rm(cache, { recursive: true, force: true }).catch((error: unknown) => ctx.logger.debug(error))
  }
}

/** One trial, in the workspace that this process was started in. It ends when the runner lets go of it. */
export default definePlugin({
  name: 'eval-trial',
  inject,
  apply(ctx) {
    // Trials load the machine, and must all be sent the same first request.
    ctx.on('surroundings/wait', (next) => Math.max(next(), 60))
    ctx.on('control/main', async ({ command }) => {
      if (command !== 'eval-trial') return
      if (!process.connected) throw new DshError('usage', 'eval-trial is started by dsh eval')
      const [order] = (await once(process, 'message')) as [TrialSpec]
      await tell(
        await runSpec(ctx, order).catch((error: unknown) => {
          if (error instanceof DshError && FATAL.includes(error.code)) return { fatal: error.message }
          throw error
        }),
      )
      return { exit: 0 }
    })
  },
})
