// Calls into a plugin that do not settle: they are named, and cut off when nobody should wait for them any longer.
import type { Agent } from '../../core/agent/contract.ts'
import { clock } from '../../core/session/clock.ts'
import { topmost } from '../../core/ui/contributions.ts'
import { GRACE_MS, isStopping, turnSeconds } from './limits.ts'
import { isDebugged } from './loops.ts'
import { siteIn, type Call, type Site, type Watched } from './watched.ts'

const TICK_MS = 250
const NOTICE_SECONDS = 30

export interface Wait extends Call {
  readonly plugin: Watched
  readonly site: Site
  /** Such as `its listener of tools/guard`. */
  readonly what: string
  readonly agent?: Agent
  readonly signal?: AbortSignal
  /** Its own deadline. With none, a long wait is no news. */
  readonly seconds?: number
  /** It is named and not cut off, because its caller gives up by itself. */
  readonly nameOnly?: boolean
  /** Added to a type error that it throws. */
  readonly hint?: string
  /** It is no part of a turn, and may wait for turns or cancel one. */
  readonly command?: boolean
  /** It waits for `next()`, so any delay is somebody else's. */
  passedOn?: boolean
}

interface Clock {
  ms: number
  /** The value of `ms` when it was asked to stop. */
  askedAt?: number
  readonly limitMs: number
  reject(error: Error): void
}

const waits = new Map<Wait, Clock>()
let timer: NodeJS.Timeout | undefined

/** The agent and the signal among a listener's arguments, or among their fields. */
export function subjectOf(args: readonly unknown[]): Pick<Wait, 'agent' | 'signal'> {
  const values = args.flatMap((one) => [one, (one as Wait | undefined)?.agent, (one as Wait | undefined)?.signal])
  return {
    agent: values.find((one): one is Agent => typeof (one as Agent | undefined)?.whenIdle === 'function'),
    signal: values.find((one) => one instanceof AbortSignal),
  }
}

function waitsForPerson({ plugin, agent }: Wait): boolean {
  const agents = agent ? [agent, topmost(agent)] : (plugin.ctx.get('agents')?.list() ?? [])
  return agents.some(({ session }) => session.state.liveQuestions.length)
}

function adviceFor({ plugin, agent, command, signal }: Wait): string {
  if (agent?.busy && !command && plugin.code.includes('.whenIdle('))
    return 'If it awaits whenIdle(), take that out: the turn would wait for itself'
  return `Make sure that its promise settles${signal ? ', and heed its signal' : ''}`
}

function cutOff(wait: Wait, why: string): void {
  const text = `${wait.what} ${why}. ${adviceFor(wait)}`
  const { askedAt, reject } = waits.get(wait)!
  if (wait.nameOnly && !wait.lost) wait.plugin.warn(wait.site, text)
  // Work that was asked to stop shows no error of its own.
  else reject(wait.plugin.fault(wait.site, text, askedAt !== undefined))
  forget(wait)
}

function tick(): void {
  for (const [wait, time] of waits) {
    const { agent, signal, seconds, main, command } = wait
    if (main || wait.passedOn) continue
    // What has a signal is told by it. A server that drains lets such work finish.
    const turn = command ? undefined : agent?.session.state.turn
    if (signal ? signal.aborted : isStopping() || (turn?.cancel && !turn.end)) time.askedAt ??= time.ms
    if (wait.lost) time.askedAt ??= time.ms
    if (time.askedAt === undefined && ((command && agent?.busy) || waitsForPerson(wait) || isDebugged())) continue
    time.ms += TICK_MS
    if (time.ms >= (time.askedAt ?? Infinity) + GRACE_MS)
      cutOff(wait, `did not return ${wait.lost ? 'after its loop was stopped' : 'when it was asked to stop'}`)
    else if (time.ms >= time.limitMs) cutOff(wait, `did not return in ${Math.round(time.ms / 1000)} s`)
    else if (seconds && time.ms === NOTICE_SECONDS * 1000)
      wait.plugin.warn(wait.site, `${wait.what} has kept dsh waiting for ${NOTICE_SECONDS} s; Ctrl-C stops it`)
  }
}

/** Node has nothing left to wait for, so nothing can settle these. */
function drained(): void {
  for (const wait of waits.keys()) if (!wait.passedOn) cutOff(wait, 'waits for something that can never happen')
}

function forget(wait: Wait): void {
  if (!waits.delete(wait) || waits.size) return
  clearInterval(timer)
  process.off('beforeExit', drained)
}

/** `--max-seconds` holds also where the turn's own timer does not reach: in a command, and as a turn ends. */
function limitMsOf({ plugin, agent, signal, command, seconds = Infinity }: Wait): number {
  const most = signal ? Infinity : turnSeconds(plugin) * 1000
  const inTurn = most < Infinity && !command && agent?.busy && !agent.session.state.turn?.end
  const used = inTurn ? agent.session.project(clock).turnMs : 0
  return Math.min(seconds * 1000, Math.max(most - used, 0) + GRACE_MS)
}

export function bounded<T>(wait: Wait, work: PromiseLike<T>): Promise<T> {
  if (!waits.size) {
    timer = setInterval(tick, TICK_MS).unref()
    process.on('beforeExit', drained)
  }
  return new Promise<T>((resolve, reject) => {
    waits.set(wait, { ms: 0, limitMs: limitMsOf(wait), reject })
    work.then(resolve, reject)
  }).finally(() => forget(wait))
}

/** A command, or a listener with no signal, learns of a cancel in no other way. */
export function cancelled(agent: Agent): void {
  for (const [wait, time] of waits) {
    const byItself = siteIn(wait.plugin)
    if (wait.agent === agent && !wait.signal && !byItself) time.askedAt ??= time.ms
  }
}
