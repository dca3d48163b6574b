import type { Agent, Step, Stop } from '../../core/agent/contract.ts'
import type { Route, Usage } from '../../core/model/contract.ts'
import type { Ending } from '../../core/session/contract.ts'

/** One of a turn's budgets, as it stands. */
export interface Budget {
  unit: 'steps' | 'seconds' | 'tokens' | 'dollars'
  max: number
  used: number
  /** What one more step is likely to take. */
  perStep: number
}

declare module 'dsh' {
  interface Events {
    /** serial: why a turn that has used this much may not make a request outside its steps. */
    'guards/budget'(usage: Usage, route: Route): Stop | void
    /** waterfall: add the budgets that bind this turn. */
    'guards/remaining'(step: Step, next: () => Budget[]): Budget[]
    /** waterfall: how a turn ends that has run out of budget in the middle of an action. */
    'guards/ending'(agent: Agent, next: () => Ending): Ending
  }
}
