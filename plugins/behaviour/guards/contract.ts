import type { Stop } from '../../core/agent/contract.ts'
import type { Route, Usage } from '../../core/model/contract.ts'

declare module 'dsh' {
  interface Events {
    /** serial: why a turn that has used this much may not make a request outside its steps. */
    'guards/budget'(usage: Usage, route: Route): Stop | void
  }
}
