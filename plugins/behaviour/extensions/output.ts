// The end of what each extension has printed and logged in this process.
import type { Context } from 'dsh'
import { plainOutput } from '../../lib/text.ts'
import type { Agent } from '../../core/agent/contract.ts'
import { rowId } from './state.ts'

const KEPT = 6000

export class Output {
  private readonly texts: WeakMap<Agent, Map<string, string>>

  constructor(ctx: Context) {
    this.texts = ctx.row.keep('output', () => new WeakMap())
    ctx.on('confined/output', (agent, row, text) => this.add(agent, row, text))
  }

  of(agent: Agent, name: string): string {
    return plainOutput(this.texts.get(agent)?.get(rowId(name)) ?? '').trim()
  }

  add(agent: Agent, row: string, text: string): void {
    const rows = this.texts.get(agent) ?? new Map<string, string>()
    this.texts.set(agent, rows.set(row, ((rows.get(row) ?? '') + text).slice(-KEPT)))
  }
}
