// The context window: how full it is, and what happens when history is summarised to make room.
import type { Awaitable } from 'dsh'
import type { Agent } from '../../core/agent/contract.ts'
import type { Message, Route } from '../../core/model/contract.ts'

/** Something that the model must still know once the messages that told it are hidden. */
export interface Kept {
  title: string
  text: string
}

/** In tokens. */
export interface Fullness {
  /** The next request: the provider's last count, and an estimate of what came since. */
  used: number
  /** The most that a request may hold: the window, less what is set aside for the reply. */
  room: number
  window: number
}

export interface ContextWindow {
  /** For the model of the last request. Undefined before the first. Cheap enough to call at every event. */
  measure(agent: Agent): Fullness | undefined
}

export interface Compaction {
  /** The window is filling, the provider refused a request as too long, or the user or the model asked. */
  readonly cause: 'threshold' | 'overflow' | 'user' | 'model'
  readonly focus?: string
  /** The model that the next request goes to. */
  readonly route: Route
  /** The next request should hold fewer tokens than this. */
  readonly limit: number
  readonly signal: AbortSignal
}

declare module 'dsh' {
  interface Services {
    /** Provided in a preset's realm, so look it up from the agent's scope. */
    window: ContextWindow
  }
  interface Events {
    /** waterfall: history is about to be replaced. Add what must be carried over word for word, such as a goal. */
    'context/keep'(agent: Agent, next: () => Promise<Kept[]>): Awaitable<Kept[]>
    /**
     * serial: a summary is about to be requested, and no call is open. Return `veto` with a reason to leave the history
     * as it is, which counts as a failed summary. Return `handled` once you have made room in a way of your own.
     */
    'context/compacting'(agent: Agent, compaction: Compaction): Awaitable<{ veto: string } | { handled: true } | void>
    /** serial: return a summary of the messages that are to be replaced, and the model is not asked for one. */
    'context/summarise'(agent: Agent, messages: readonly Message[], compaction: Compaction): Awaitable<string | void>
  }
}

declare module '../../core/session/contract.ts' {
  interface LogEvents {
    /** The model asked for a compaction, which happens before its next step. */
    'compaction/ask': { focus?: string }
    /** One request for a summary: the session's request at this point, sent to `route` and reshaped as stated. */
    'compaction/request': {
      route: Route
      instruction: string
      noCalls?: boolean
      /** The seq of the last message sent. */
      to: number
      /** Messages between the first and seq `from` are left out, and texts are cut to `each` tokens (`first`). */
      shrink?: { from: number; first: number; each: number }
    }
    /** With `summarised`, the `history/replace` comes just before. */
    'compaction/end': {
      cause: Compaction['cause']
      model: string
      outcome: 'summarised' | 'handled' | 'failed'
      reason?: string
    }
    /** The user undid a compaction, so history is left whole for as long as it fits. */
    'compaction/undo': {}
    /** `model` refused a request, which is sent again without `what`. `events` are the `history/*` ones that hide it. */
    'rescue/try': {
      name: string
      kind: 'images' | 'thinking' | 'size' | 'content' | 'history'
      what: string
      model: string
      events: readonly number[]
    }
    /** The `rescue/try` at `seq` is undone: it did not help, or the session has moved to another model. */
    'rescue/undo': { seq: number }
  }
}
