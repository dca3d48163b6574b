// Starting a confined extension is running a command, so what holds commands back holds it back.
import { DshError } from 'dsh'
import type { Agent } from '../../core/agent/contract.ts'
import { commandCall } from '../../safety/permission/command-call.ts'
import { rowId, stateOf, type Version } from './state.ts'

/** A reason to ask. An approval is logged under its `key`. */
export type Obstacle = { key: string; reason: string }

export const UNCONFINED = 'unconfined'

/** Throws if commands are denied. */
export async function obstaclesTo(agent: Agent, name: string): Promise<Obstacle[]> {
  const { scope } = agent
  const call = commandCall(agent, rowId(name), `node ${rowId(name)}.ts`)
  const { denial, concerns = [] } = (await scope.serial('rules/findings', call)) ?? {}
  if (denial) throw new DshError('denied', `Denied: starting an extension is running a command, and ${denial.reason}.`)
  const obstacles = concerns.map(({ rule, reason }) => ({
    key: `rule ${rule ?? reason}`,
    reason: `it runs as a command, and ${reason}`,
  }))
  if (!scope.get('tools')?.get(scope, 'bash'))
    obstacles.push({ key: 'no bash', reason: 'it can run commands, which this agent has no tool for' })
  if (!(await scope.get('shell')?.confines?.(agent)))
    obstacles.push({
      key: UNCONFINED,
      reason: "no sandbox confines commands here, so the agent's code would have the user's own access",
    })
  return obstacles
}

/** What was approved when this source was started must cover what stands in its way now. */
export async function permit(agent: Agent, { name, source }: Version): Promise<{ unconfined: boolean }> {
  const lifted = stateOf(agent).extensions.get(name)?.lifted.get(source) ?? []
  const obstacles = await obstaclesTo(agent, name)
  const left = obstacles.find(({ key }) => !lifted.includes(key))
  if (left)
    throw new DshError('denied', `starting it now needs approval, since ${left.reason}. Use extension_run to ask`)
  return { unconfined: obstacles.some(({ key }) => key === UNCONFINED) }
}
