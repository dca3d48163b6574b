import type { Agent } from '../../core/agent/contract.ts'
import type { ToolCall, ToolOutput } from '../../core/tools/contract.ts'
import type { ShellRequest } from '../shell/contract.ts'

export type JobRequest = Pick<ShellRequest, 'command' | 'env' | 'escalate'>

export interface Jobs {
  /** Starts a command that outlives its call, in the agent's sandbox, and returns its id. It ends with the agent. */
  start(agent: Agent, request: JobRequest): Promise<number>
  /** The same with a terminal, for the `bash` tool. Its result has the first output, once that has settled. */
  startInTerminal(call: ToolCall, request: JobRequest): Promise<ToolOutput>
  /** If this call of `bash` stands for input to a job, types that. The `bash` tool must then run nothing. */
  typeApproved(call: ToolCall): Promise<ToolOutput> | undefined
}

declare module '../../core/session/contract.ts' {
  interface LogEvents {
    'job/start': { id: number; command: string }
    /** Something is typed into the job's terminal. */
    'job/input': { id: number }
    /** `lost` means that dsh died while the job ran. */
    'job/end': { id: number; status: 'exited' | 'stopped' | 'lost'; exitCode?: number | null }
  }
}

declare module 'dsh' {
  interface Services {
    /** Provided in a preset's realm. */
    jobs: Jobs
  }
}
