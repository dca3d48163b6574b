// Confined plugins, as a row and as an extension.
import { readdirSync, readFileSync } from 'node:fs'
import { startDsh, textOf } from './harness.ts'

export const ROW = { probe: { use: './probe.ts', sandbox: true } }

/** `tool(name, execute, more)` registers a tool that takes any arguments. `ctx` is untyped, so it can be misused. */
export const source = (body, head = '') => `import { definePlugin, Schema } from 'dsh'
import * as fs from 'node:fs'
${head}
export default definePlugin({
  name: 'probe',
  inject: ['tools', 'commands', 'prompt', 'ui', 'models'],
  async apply(ctx: any, config: any) {
    const tool = (name: string, execute: (args: any, call: any) => any, more = {}) =>
      ctx.tools.register({ name, description: 'A test tool.', parameters: { type: 'object' }, execute, ...more })
    void [fs, Schema, tool, config]
    ${body}
  },
})
`

/** Answers questions with `dsh.answer`, and keeps them in `dsh.questions`. */
export function attend(dsh) {
  dsh.questions = []
  dsh.ctx.on('control/attended', () => true)
  dsh.ctx.on('session/event', ({ header }, { type, seq, data }) => {
    if (type !== 'question/ask') return
    dsh.questions.push(data)
    if (data.live) setImmediate(() => dsh.ctx.get('control').answer(header.id, seq, dsh.answer))
  })
  const control = dsh.ctx.get('control')
  dsh.call = async (name, args = {}) => {
    let outcome = await dsh.run('Go.', { calls: [[name, args]] }, { text: 'Done.' })
    while (outcome.status === 'suspended') {
      for (const { seq, live } of outcome.questions) if (!live) await control.answer(dsh.agent.id, seq, dsh.answer)
      await new Promise(setImmediate)
      await control.resume(dsh.agent.id)
      outcome = await control.whenIdle(dsh.agent.id)
    }
    return dsh.results().at(-1)
  }
  return dsh
}

export const withRow = (body, { head, files, config, ...options } = {}) =>
  startDsh({
    ...options,
    files: { 'probe.ts': source(body, head), ...files },
    config: { ...config, plugins: { ...ROW, ...config?.plugins } },
  })

/** Stores the source as `extension_define` does, without the seconds that its type check takes. */
export async function install(dsh, body, args = {}) {
  const { session } = dsh.agent ?? (await dsh.open())
  const version = dsh.events('extensions/define').length + 1
  session.append(dsh.ctx, 'extensions/define', { format: 1, name: 'probe', version, source: source(body) })
  return dsh.call('extension_run', { name: 'probe', ...args })
}

export const startCreator = ({ config, ...options } = {}) =>
  startDsh({ ...options, config: { preset: 'creator', ...config } })

/** What the model has been told outside results. */
export const notes = (dsh) => dsh.events('inbox/add').map(textOf).join('\n')

/** The ids of the processes that have given themselves this title, in any sandbox. */
export const processesCalled = (title) =>
  readdirSync('/proc').filter((pid) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, 'utf8').startsWith(title)
    } catch {
      return false
    }
  })
