import type { Context } from 'dsh'
import type { Agent } from '../../core/agent/contract.ts'
import type { Ending } from '../../core/session/contract.ts'

/** Stops a turn at once. */
export function stopOverBudget(ctx: Context, agent: Agent, reason: string): void {
  const stopped: Ending = { status: 'stopped', reason, code: 'budget' }
  const ending = agent.scope.waterfall('guards/ending', agent, () => stopped)
  endTurn(ctx, agent, ending)
}

/** Ends this turn alone: what the user has queued still runs. */
export function endTurn(ctx: Context, agent: Agent, ending: Ending): void {
  for (const { content, source, topic } of agent.cancel(ctx, ending)) {
    if (source === 'user') agent.followup(ctx, { content, source, topic })
  }
}
