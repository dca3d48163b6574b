// What cuts a plugin's time short.
import type { JsonObject } from 'dsh'
import type { Watched } from './watched.ts'

export const STOP_SIGNALS: readonly (string | symbol)[] = ['SIGINT', 'SIGTERM', 'SIGHUP']

/** How long a plugin has to finish once it has been asked to stop. The loop gives up on a step a little later. */
export const GRACE_MS = 3000

/** When the last stop signal came. */
export const stopping = { since: -Infinity }

/** A program that embeds dsh may handle a signal and go on. */
export const isStopping = (): boolean => performance.now() - stopping.since < 15_000

/** What `--max-seconds` allows a turn. */
export function turnSeconds({ ctx }: Watched): number {
  const config = ctx.kernel.configOf('guard-seconds', 'host').config as JsonObject | undefined
  return Number(config?.max ?? Infinity)
}
