// The end of what each extension has printed and logged in this process.
import type { Context } from 'dsh'
import { plainOutput } from '../../lib/text.ts'
import type { Agent } from '../../core/agent/contract.ts'
import { rowId, stateOf } from './state.ts'

const KEPT = 6000

export class Output {
  private readonly texts: WeakMap<Agent, Map<string, string>>

  constructor(ctx: Context) {
    this.texts = ctx.row.keep('output', () => new WeakMap())
    ctx.on('confined/output', (agent, row, text) => this.add(agent, row, text))
    // One on the host has no output of its own, but its logger's lines and its errors name its row.
    ctx.on('kernel/log', (line, _level, next) => {
      const [row, name = ''] = /(?<![\w-])extension-([\w-]+)/.exec(plainOutput(line)) ?? []
      for (const agent of (row && ctx.get('agents')?.list()) || [])
        if (stateOf(agent).extensions.get(name)?.onHost) this.add(agent, row!, `${line}\n`)
      next()
    })
  }

  of(agent: Agent, name: string): string {
    return plainOutput(this.texts.get(agent)?.get(rowId(name)) ?? '').trim()
  }

  add(agent: Agent, row: string, text: string): void {
    const rows = this.texts.get(agent) ?? new Map<string, string>()
    this.texts.set(agent, rows.set(row, ((rows.get(row) ?? '') + text).slice(-KEPT)))
  }
}
