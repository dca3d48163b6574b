import { definePlugin, Schema } from 'dsh'
import type { Agent } from '../../core/agent/contract.ts'
import type { Projection } from '../../core/session/contract.ts'
import { unlessAborted } from '../../lib/waits.ts'
import { describe } from './describe.ts'
import { findRepository, readStatus, type Repository, type Status } from './repository.ts'

const TOPIC = 'git-state:'

/** The latest note that the model can still see, and whether to compare it with the repository before the next step. */
const told: Projection<{ due: boolean; note?: { topic: string; seq: number } }> = {
  init: () => ({ due: true }),
  apply(state, { seq, type, data }) {
    if (type === 'turn/end' || type === 'turn/start') state.due = true
    if (type === 'step/start') state.due = false
    if ((type === 'inbox/add' || type === 'user/message') && data.topic?.startsWith(TOPIC))
      state.note = { topic: data.topic, seq }
    if (type === 'history/replace' && state.note && state.note.seq >= data.from && state.note.seq <= data.to)
      return { due: true }
  },
}

type Reading = { topic: string; repository: Repository; status: Promise<Status | undefined> }

/**
 * Tells the model which branch is out and what is uncommitted. It is a note and no part of the system prompt, which
 * sessions on different branches can therefore share in the provider's cache.
 */
export default definePlugin({
  name: 'git-state',
  Config: Schema.object({
    seconds: Schema.number().min(0.01).max(600).default(1).description('How long to wait for the list of changes.'),
  }),
  apply(ctx, { seconds }) {
    const { kernel } = ctx
    const early = new WeakMap<Agent, Reading | undefined>()

    /** Starts git, unless the model knows what is checked out. A replay, or a look at the prompt, finds no agent busy. */
    function read({ session, cwd, busy }: Agent): Reading | undefined {
      const { due, note } = session.project(told)
      const repository = due && busy && !ctx.get('trust')?.bare && findRepository(cwd, kernel.dirs.home)
      if (!repository) return
      const { branch, commit, operation } = repository
      const topic = TOPIC + JSON.stringify([cwd, branch ?? commit, operation])
      if (topic === note?.topic) return
      const wait = ctx.waterfall('surroundings/wait', () => seconds)
      return { topic, repository, status: readStatus(kernel, repository, wait) }
    }

    // Git works while the first request is put together.
    ctx.on('agent/busy', (agent, busy) => {
      if (busy && agent.session.state.inbox.length) early.set(agent, read(agent))
      else early.delete(agent)
    })
    ctx.on(
      'agent/request',
      async ({ agent, signal }, next) => {
        const reading = early.get(agent) ?? read(agent)
        early.delete(agent)
        const plan = await next()
        // A compaction plans the request again, so the note may have been sent meanwhile.
        if (!reading || reading.topic === agent.session.project(told).note?.topic) return plan
        const text = await describe(agent, reading.repository, await unlessAborted(signal, reading.status))
        if (text) agent.inject(ctx, { content: [{ type: 'text', text }], source: 'harness', topic: reading.topic })
        return plan
      },
      { prepend: true },
    )
  },
})
