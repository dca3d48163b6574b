// How a plugin runs a program and reads its output. `shell` is for a command line, a stream or a long life.
import type { Agent } from '../../core/agent/contract.ts'

export interface Programs {
  /**
   * Runs a program through the agent's shell, so in its sandbox, and no word is expanded. The permission rules for tools
   * are not asked. `output` has stdout and stderr, unredacted. Rejects if it is aborted, takes over `seconds` (120) or
   * writes over a million characters. A rewind undoes what it changed; `readOnly` saves the snapshots for that.
   */
  run(
    agent: Agent,
    words: readonly string[],
    options?: { signal?: AbortSignal; seconds?: number; readOnly?: boolean },
  ): Promise<{ code: number | null; output: string }>
}

declare module 'dsh' {
  interface Services {
    programs: Programs
  }
}
