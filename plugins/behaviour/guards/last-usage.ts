import type { Usage } from '../../core/model/contract.ts'
import type { Projection } from '../../core/session/contract.ts'
import { NO_USAGE } from '../../core/session/usage.ts'

/** What the latest step used. The next sends the same history and more, so this is a better guide than an average. */
export const lastUsage: Projection<Usage> = {
  init: () => NO_USAGE,
  apply: (_, { type, data }) => (type === 'assistant/message' ? data.usage : undefined),
}
