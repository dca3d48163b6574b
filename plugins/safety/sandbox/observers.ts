// A sandbox for each program that only looks at the workspace. It is not announced, so nothing guards or waits for it.
import { realpathSync } from 'node:fs'
import type { Agent } from '../../core/agent/contract.ts'
import type { ShellProcess } from '../../workspace/shell/contract.ts'
import type { SandboxRequest } from './contract.ts'
import { layOut } from './layout.ts'
import { SandboxProcess, type Launch } from './sandbox-process.ts'
import type { Owner } from './shared-sandbox.ts'

export class Observers {
  private readonly running = new Set<{ agent: string; close(): Promise<void> }>()

  async run({ folder, backend }: Owner, agent: Agent, request: SandboxRequest): Promise<ShellProcess> {
    const { boundary } = request
    const cwd = realpathSync.native(agent.cwd)
    const layout = layOut(boundary, () => [])
    const plan = (own: string): Launch => backend.plan(boundary, layout, cwd, own)
    const sandbox = new SandboxProcess(folder, plan, async () => {})
    let closing: Promise<void> | undefined
    const close = (): Promise<void> => (closing ??= sandbox.close().finally(() => this.running.delete(entry)))
    const entry = { agent: agent.id, close }
    this.running.add(entry)
    try {
      const { exited } = await sandbox.run(agent.id, cwd, request)
      return { kill: close, exited: exited.finally(() => close().catch(() => {})) }
    } catch (error) {
      await close()
      throw error
    }
  }

  /** Ends this agent's, or else all. */
  async end(agent?: string): Promise<void> {
    await Promise.all([...this.running].filter((one) => !agent || one.agent === agent).map((one) => one.close()))
  }
}
