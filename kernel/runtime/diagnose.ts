// Cordis leaves a plugin that failed, or waits for a service, in silence. This names it.
import { DshError } from './error.ts'
import type { Slot } from './slot.ts'
import { suggest } from '../config/schema.ts'

/** Why a plugin is not running. */
export function diagnose(slot: Slot, all: readonly Slot[]): string {
  const { id, error, waitsFor } = slot.status()
  if (error) return `plugin "${id}" failed: ${error}`
  const provided = all.flatMap((other) => other.status().provides)
  const [first = ''] = waitsFor
  const hint = provided.includes(first)
    ? '; it is provided where this row cannot see it (see "scope" and "isolate")'
    : suggest(first, provided) || '; take it out of inject, or add a plugin that provides it'
  return `plugin "${id}" waits for ${waitsFor.map((name) => `"${name}"`).join(' and ')}, which no running plugin provides${hint}`
}

/** After a scope's first mount: throws for a mistake in the config or a missing required plugin, and warns of the rest. */
export function checkStarted(slots: readonly Slot[], all: readonly Slot[], warn: (message: string) => void): void {
  const inactive = slots.filter(({ state }) => state !== 'active')
  const mistaken = inactive.find(({ refusal }) => refusal?.code === 'config')
  if (mistaken) throw mistaken.refusal
  // A failure comes first, since the plugins that wait are likely to be waiting for it.
  const failed = inactive.filter(({ state }) => state === 'failed')
  const missing = [...failed, ...inactive].find(({ required }) => required)
  if (missing) {
    const causes = missing.state === 'failed' ? [missing] : [...failed, missing]
    const message = `${causes.map((slot) => diagnose(slot, all)).join('\n')}\n"${missing.row.id}" is required, so dsh cannot start.`
    throw new DshError('config', message, { cause: missing.refusal })
  }
  for (const slot of inactive) warn(diagnose(slot, all))
}
