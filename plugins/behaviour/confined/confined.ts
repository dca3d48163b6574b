import { DshError, type Context, type Json, type JsonObject, type Services } from 'dsh'
import type { Agent } from '../../core/agent/contract.ts'
import type { RequestOptions } from './connection.ts'

export const SERVICES = ['tools', 'prompt', 'commands', 'ui', 'models'] as const
export type Host = Context<(typeof SERVICES)[number]>

/** A confined plugin in one agent, as the code that forwards to it has it. */
export interface Confined {
  /** It registers in the agent's scope. */
  readonly ctx: Host
  readonly agent: Agent
  /** The row's id, which stamps all that comes from the plugin. */
  readonly name: string
  /** The file, folder or package that its row names. An extension has none. */
  readonly origin: string | undefined
  /** The agent wrote it. */
  readonly isExtension: boolean
  /** Starts its process if there is none. `params` are redacted. */
  request(method: string, params: JsonObject, options: RequestOptions): Promise<Json | undefined>
  /** What the plugin changes in files meanwhile belongs to the turn, as a command's change does. */
  track<T>(work: () => Promise<T>): Promise<T>
  /** A process that has ended misses it. */
  notify(method: string, params: JsonObject): void
  /** The error for what the plugin may not do. */
  refusal(what: string): DshError
  /** Why a request failed, for whoever made it. */
  explain(error: unknown): string
  /** Tells the model and the user of a problem that no call's result shows. `detail` may be the plugin's own text. */
  report(what: string, detail: string): void
  output(text: string): void
}

/** For the services that few plugins use, and that a preset may lack. */
export function serviceOf<K extends 'policy' | 'storage'>({ ctx }: Confined, name: K): Services[K] {
  const service = ctx.get(name)
  if (!service) throw new DshError('no-service', `no plugin provides the service "${name}"`)
  return service
}
