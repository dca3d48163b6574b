import type { Agent } from '../../core/agent/contract.ts'
import type { ToolCall } from '../../core/tools/contract.ts'

/** A call of `bash` that never runs, so that `rules/findings` can judge a program that dsh starts for the agent. */
export function commandCall(agent: Agent, id: string, command: string): ToolCall {
  const tool = {
    name: 'bash',
    description: '',
    parameters: { type: 'object' },
    access: () => ({ command }),
    execute: () => '',
  }
  const unused = { signal: new AbortController().signal, progress() {}, ask: () => null }
  return { id, agent, tool, args: { command }, rewritten: false, ...unused }
}
