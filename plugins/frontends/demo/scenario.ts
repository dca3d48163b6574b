import type { JsonObject } from 'dsh'
import type { LogEvent } from '../../core/session/contract.ts'

/** A scratch project, a task in it, and what the scripted model does about it. */
export interface Scenario {
  /** The subject of a sentence that says what is not scripted. */
  readonly real: string
  readonly files: Readonly<Record<string, string>>
  readonly task: string
  /** What the model says and calls at each step, and whether that call should fail. */
  readonly script: readonly { say: string; tool: string; args: JsonObject; fails?: true }[]
  readonly answer: string
  /** A prompt with which a real model could go on. */
  readonly followup: string
  /** From what happened, and never from what the model says. */
  verdict(cwd: string, events: readonly LogEvent[]): { good: boolean; text: string }
}
