// The service that runs commands. The agent picks the workspace, and with it any sandbox or container.
import type { Readable, Writable } from 'node:stream'
import type { Awaitable } from 'dsh'
import type { Agent } from '../../core/agent/contract.ts'

export type Environment = Readonly<Record<string, string | undefined>>

export interface ShellRequest {
  /** Run by a fresh bash in the workspace, with nothing on stdin, unless it has a terminal. */
  command: string
  /** Laid over the provider's own environment. `undefined` removes a variable. */
  env?: Environment
  /** Variables of the user's own environment that the command does not inherit. */
  withhold?: readonly string[]
  /** Stdout and stderr in the order written, in whole characters. It must not throw, and is not called after `exited`. */
  onOutput(text: string): void
  /** Aborting it before `exited` is the same as `kill`. */
  signal?: AbortSignal
  /** Opens the network, or leaves the sandbox. The caller has had it approved, as a tool does through `access`. */
  escalate?: 'network' | 'full'
  /** For a program that dsh talks to. It is called before the command starts. */
  onChannel?(channel: Channel): void
  /**
   * Gives the command a terminal of its own, in place of a channel, and is called with its keyboard before it starts.
   * The output is then what the terminal is sent, with the reports that `terminal.ts` describes.
   */
  onTerminal?(keys: Writable): void
  /** Rejects with `no-sandbox` rather than run the command unconfined. */
  confinedOnly?: boolean
  /**
   * For a program that only looks at the workspace, such as a language server. In every mode it gets a sandbox of its
   * own, with no network, in which it can write only temporary files and caches. No change is put down to it, and it
   * keeps its first limits until it is ended. It runs unconfined only with full access and no sandbox that works.
   */
  observer?: boolean
}

/** A command's own line to dsh, apart from its output. It closes when the command exits. */
export interface Channel {
  /** What the command reads from descriptor 3. */
  readonly input: Writable
  /** What it writes to descriptor 4. */
  readonly output: Readable
  /** An empty folder that the command can read and not write, by its path on the host and its path for the command. */
  readonly folder: { readonly host: string; readonly inside: string }
}

/** `code` is null when a signal ended the shell. */
export type Exit = { code: number | null; signal?: string }

export interface ShellProcess {
  /** Resolves when the shell has ended and its output is delivered. It waits for no background child, and never rejects. */
  readonly exited: Promise<Exit>
  /** Ends the shell and its children, with TERM and then KILL, and resolves when they are gone. It works after `exited` too. */
  kill(): Promise<void>
}

export interface Shell {
  /**
   * What the command leaves running lives through reloads, until the agent closes or the provider is removed.
   * Rejects, having run nothing, with `bad-command`, `no-workspace`, `no-shell`, `no-sandbox` or the signal's reason.
   */
  spawn(agent: Agent, request: ShellRequest): Promise<ShellProcess>
  /** Whether a sandbox would keep this agent's commands within limits now. */
  confines?(agent: Agent): Promise<boolean>
}

declare module 'dsh' {
  interface Services {
    shell: Shell
  }
  interface Events {
    /**
     * waterfall: around each command's start. Before `next`, a listener may change the request or throw to refuse it.
     */
    'shell/spawn'(agent: Agent, request: ShellRequest, next: () => Promise<ShellProcess>): Promise<ShellProcess>
    /** waterfall: around work that dsh gives to a command that is already running, to guard it as a new command is. */
    'shell/work'(agent: Agent, work: () => Promise<unknown>): Promise<unknown>
    /** waterfall: a command's whole environment. Every provider dispatches it on the agent's scope, for each command. */
    'shell/env'(agent: Agent, next: () => Promise<Environment>): Awaitable<Environment>
  }
}
