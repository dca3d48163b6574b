// What some turns may have done with git that no record shows.
import type { Context } from 'dsh'
import type { Agent } from '../../core/agent/contract.ts'
import type { LogEvent } from '../../core/session/contract.ts'
import type { GitDigests } from '../../safety/git/contract.ts'
import type { Rewinding } from '../checkpoint/contract.ts'
import { AREAS, Stamps, type Area } from './reading.ts'
import { allDigests, readAll } from './recorder.ts'
import { isRemote } from './state.ts'
import type { Step } from './step.ts'

const NAMES: Record<Area, string> = {
  refs: 'HEAD or a branch or tag',
  stash: 'the stash',
  index: 'the index',
  config: 'the config',
  files: 'a merge, rebase or similar',
  other: 'a hook or a worktree',
}
const PUSH = /\bgit(\s+(-[Cc]\s+\S+|--\S+))*\s+push\b/

/** The seqs at which calls began that never ended. A result with no duration was written after a crash. */
function cutShort(events: readonly LogEvent[]): number[] {
  const open = new Map<string, number>()
  for (const { seq, type, data } of events) {
    if (type === 'tool/start' && !data.resumable) open.set(data.id, seq)
    // The calls that it made have ended with it.
    if (type === 'tool/result' && data.ms !== undefined)
      for (const id of open.keys()) if (`${id}.`.startsWith(`${data.id}.`)) open.delete(id)
    if (type === 'question/ask' && !data.live) open.delete(data.call ?? '')
  }
  return [...open.values()]
}

/** What differs between the state in which this call began and the next that is known. */
function changedAfter(ctx: Context, agent: Agent, seq: number): Area[] {
  const { events } = agent.session
  const end = events.find((event) => event.seq > seq && /^turn\/(start|resume|end)$/.test(event.type))?.seq ?? Infinity
  const states = events.filter((event) => event.type === 'git/state')
  const before = states.findLast((event) => event.seq < end)?.data.digests
  if (!before) return []
  const after: GitDigests =
    states.find((event) => event.seq > end)?.data.digests ?? allDigests(readAll(ctx, agent, new Stamps()))
  return AREAS.filter((area) => Object.keys(before).some((gitDir) => before[gitDir]![area] !== after[gitDir]?.[area]))
}

export function unrecorded(ctx: Context, agent: Agent, { events, work }: Rewinding, steps: readonly Step[]): string[] {
  const lines: string[] = []
  const areas = new Set(cutShort(events).flatMap((seq) => changedAfter(ctx, agent, seq)))
  if (areas.size) {
    const names = [...areas].map((area) => NAMES[area]).join(', ')
    lines.push(`${names}: changed during a command that was cut short, or since; see git status and git reflog`)
  }
  if (events.some(({ type }) => type === 'git/skip'))
    lines.push("what a command did while git's state could not be read")
  // A push of a tag, or to a URL, leaves no trace in the repository.
  const traced = steps.some(({ changes }) => changes.some(({ area, key }) => area === 'refs' && isRemote(key)))
  const pushed = work[0]?.calls.some(({ args }) => PUSH.test(String(args.command)))
  if (!traced && pushed) lines.push('whatever git push sent: a rewind never touches a remote')
  return lines
}
