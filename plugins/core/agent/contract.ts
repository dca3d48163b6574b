// An agent is an open session with a scope. Its events are dispatched on that scope, and so flow up to its preset
// and the host. A listener that throws ends the turn, never the process.
import type { Awaitable, Context, Json, Scope } from 'dsh'
import type { Content, Delta, ModelError, Reply, Route, Usage } from '../model/contract.ts'
import type { Ending, InboxItem, Prefix, Question, Rehearsal, Session, Settings, Turn } from '../session/contract.ts'

/** A string is a note from the harness, and is marked as one for the model. */
export type Input = string | { content: readonly Content[]; source: 'user' | 'harness'; topic?: string }

/** What a turn that did not complete has to show, built from the log. */
export interface Progress {
  done: string[]
  pending: string[]
  blocker: string
}

export interface Outcome {
  status: Ending['status'] | 'suspended'
  /** The model's last words in the turn. */
  text: string
  reason?: string
  code?: string
  steps: number
  usage: Usage
  progress?: Progress
  /** What a suspended turn waits for. */
  questions: (Question & { seq: number; live?: boolean })[]
}

/** It outlives reloads, though its `session` may be replaced. In each method `ctx` says who is writing. */
export interface Agent {
  /** The session's id. */
  readonly id: string
  /** The workspace. */
  readonly cwd: string
  readonly session: Session
  readonly scope: Scope
  /** It is running a turn or maintenance. */
  readonly busy: boolean
  /** `dsh replay` is showing it a recorded log, so do nothing for real. Such an agent is never busy. */
  readonly replaying?: boolean
  /** Queues a turn. */
  followup(ctx: Context, input: Input): void
  /** Joins the next step, and starts a turn if there is none. */
  steer(ctx: Context, input: Input): void
  /** Joins the next step, without waking the agent. */
  inject(ctx: Context, input: Input): void
  /** Logs the answer to an open question. False if another came first. Call `wake` to go on. */
  answer(ctx: Context, question: number, answer: Json): boolean
  /** Continues whatever work the log shows to be unfinished. */
  wake(): void
  /** Ends the turn, keeping partial text and output and answering every call. Returns the queued input it dropped. */
  cancel(ctx: Context, ending?: Ending): InboxItem[]
  /** Aborts the running action and starts no other. The turn stays open, for another process; close the agent next. */
  halt(): void
  /** Resolves when no work is left or the turn is suspended, across reloads too. Never await it inside a turn. */
  whenIdle(): Promise<void>
  /** Runs `work` between turns, and holds turns back until it ends. */
  runMaintenance<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T>
  /** How the newest turn stands. Undefined before the first, and while one is running. */
  outcome(): Outcome | undefined
}

export interface Agents {
  /** The agents here only follow their logs. They run elsewhere, under their own workspace's rules. */
  readonly remote?: boolean
  /**
   * Starts a new session, or opens the one with this id and answers the calls that a crash left open. Runs nothing.
   * With `keyless`, the model in `settings` need not have a key yet, since a slash command may come first.
   * With `rehearsal`, that is its session, so nothing is stored.
   */
  open(options: {
    id?: string
    cwd?: string
    parent?: string
    settings?: Settings
    keyless?: boolean
    rehearsal?: Rehearsal
  }): Promise<Agent>
  get(id: string): Agent | undefined
  list(): Agent[]
  /** Interrupts a running turn, and lets go of the session and the scope. A suspended turn stays suspended. */
  close(id: string): Promise<void>
}

export interface Loop {
  /** Does the one action that the log calls for, and appends its outcome. Keeps no state, and does not reject. */
  advance(agent: Agent, signal: AbortSignal): Promise<'more' | 'idle' | 'suspended'>
}

export interface Step {
  readonly agent: Agent
  readonly turn: Turn
  /** What counts against the budgets: the turn's usage, unless an earlier listener has put more here. */
  usage: Usage
  readonly signal: AbortSignal
}

/** What the next request is made of, besides the history. The loop logs it when it differs from the last. */
export type RequestPlan = Prefix & { route: Route }

/**
 * Ends a turn for this reason. The `code` goes into its `turn/end`, for programs; the shipped ones are `budget`, `loop`,
 * `failing-calls`, `call-as-text`, `refusal`, `cut-off`, `goal-blocked` and `goal-unmet`.
 */
export type Stop = { stop: string; code?: string }

declare module 'dsh' {
  interface Services {
    agents: Agents
    loop: Loop
  }
  interface Events {
    /** parallel: the agent is open, and has run nothing yet. */
    'agent/open'(agent: Agent): Awaitable<void>
    /** parallel: let go of what was held for this agent. Its session is still open. */
    'agent/close'(agent: Agent): Awaitable<void>
    /**
     * parallel: the agent's plugins are needed, so bring its scope up to date. With `acting`, this is the start of one
     * of a turn's actions; without, its commands are being looked up, outside any action.
     */
    'agent/prepare'(agent: Agent, acting: boolean): Awaitable<void>
    /** emit: the user or a guard has asked the agent to stop, whether or not a turn is running. */
    'agent/cancel'(agent: Agent): void
    /** emit: the agent became busy or idle. */
    'agent/busy'(agent: Agent, busy: boolean): void
    /**
     * serial: the user's input is about to join the history. `{ stop }` or a throw drops it unseen, and ends the turn.
     * `{ content }` rewrites it for the later listeners and the model, except in a subagent. A string keeps the images.
     */
    'agent/input'(step: Step, input: InboxItem): Awaitable<Stop | { content: string | readonly Content[] } | void>
    /** waterfall: before each attempt. Return `{ stop }` to end the turn. Input injected here joins this step. */
    'agent/pre-step'(step: Step, next: () => Promise<Stop | void>): Awaitable<Stop | void>
    /** waterfall: choose the model, the prompt parts and the tools. */
    'agent/request'(step: Step, next: () => Promise<RequestPlan>): Awaitable<RequestPlan>
    /** emit: part of the reply. It is not logged, and a `step/error` voids what came before it. */
    'agent/delta'(agent: Agent, delta: Delta): void
    /** waterfall: the reply is about to be logged. What is returned is what is logged, shown, judged and run. */
    'agent/reply'(step: Step, next: () => Reply): Reply
    /** waterfall: an attempt failed. Return a delay to try the step again; with nothing, the turn ends in the error. */
    'agent/request-error'(
      step: Step,
      error: ModelError,
      next: () => Promise<{ retryInMs: number } | void>,
    ): Awaitable<{ retryInMs: number } | void>
    /**
     * serial: the model has finished. Steer to keep the turn going, or return `{ stop }` to end it as stopped. A
     * listener that has waited for something returns `{ more }`, and the loop looks at the log again.
     */
    'agent/turn-stopping'(step: Step): Awaitable<Stop | { more: true } | void>
    /** parallel: the turn is about to end or suspend, for whatever reason. What is appended here is part of it. */
    'agent/turn-pausing'(agent: Agent, status: Outcome['status']): Awaitable<void>
    /** waterfall: describe an unfinished turn. */
    'agent/progress'(agent: Agent, next: () => Progress): Progress
  }
}
