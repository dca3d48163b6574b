import { expect, test } from 'vitest'
import { startCli } from '../support/cli.ts'

const SOURCE = `import { appendFileSync } from 'node:fs'
import { definePlugin, Schema } from 'dsh'
export default definePlugin({ name: 'dice', inject: ['tools'], apply(ctx) {
  appendFileSync(ctx.kernel.cwd + '/started', 'x')
  ctx.tools.register({ name: 'dice', description: 'Rolls.', parameters: Schema.object({}), execute: () => 'rolled 4' })
} })
`
const define = ['extension_define', { name: 'dice', source: SOURCE }]
const run = ['extension_run', { name: 'dice', host: true }]
const save = ['extension_save', { name: 'dice' }]
const roll = ['dice', {}]
const done = { text: 'Done.' }

const events = (cli, type) =>
  cli
    .logs()
    .flatMap((file) => cli.get(file).trim().split('\n'))
    .map((line) => JSON.parse(line))
    .filter((event) => event.type === type)
const said = (cli, tool) =>
  events(cli, 'tool/result').flatMap(({ data }) => (data.name === tool ? data.content[0].text : []))

test('an extension is approved, used and saved across processes, and then serves a new session', async () => {
  const cli = await startCli({ config: { preset: 'creator' } })
  const print = (...args) => cli.dsh('-p', '--approval', 'suspend', ...args)
  cli.provider.script({ calls: [define, run, save, roll] }, done, { calls: [roll] }, done)
  expect((await print('Go.')).code).toBe(4)
  const [{ id }] = events(cli, 'session')
  const shown = await cli.dsh('approve', id)
  expect(shown.stdout + shown.stderr).toContain("execute: () => 'rolled 4'")
  expect(cli.has('started')).toBe(false)

  expect((await print('--resume', id)).code).toBe(4)
  const saving = await cli.dsh('approve', id)
  expect(saving.stdout + saving.stderr).toContain('+  extension-dice: { use: ./.dsh/plugins/dice.ts }')
  expect([cli.get('started'), cli.has('dsh.yaml')]).toEqual(['x', false])

  // This process begins with the open calls, and no step.
  expect((await print('--resume', id)).code).toBe(0)
  expect(cli.get('.dsh/plugins/dice.ts')).toBe(SOURCE)
  expect((await print('--preset', 'standard', 'Roll.')).code).toBe(0)
  expect(said(cli, 'dice')).toEqual(['rolled 4', 'rolled 4'])
})

test('saving does not make an untrusted project trusted', async () => {
  const config = { preset: 'creator', permissions: { allow: ['extension_save'] } }
  const cli = await startCli({ config, files: { 'dsh.yaml': 'permissions: { network: true }\n' } })
  cli.provider.script({ calls: [define, save] }, done, done)
  await cli.dsh('-p', '--sandbox', 'danger-full-access', 'Go.')
  expect(said(cli, 'extension_save')).toEqual([expect.stringContaining('only after: dsh trust')])
  expect((await cli.dsh('-p', 'Again.')).code).toBe(0)
  expect(cli.has('started')).toBe(false)
})

test('nothing starts with nobody to ask, or in safe mode', async () => {
  const cli = await startCli({ config: { preset: 'creator' } })
  cli.provider.script({ calls: [define, run] }, done, { calls: [run] }, done, { calls: [run] }, done)
  await cli.dsh('-p', '--sandbox', 'danger-full-access', 'Go.')
  expect(cli.has('started')).toBe(false)
  cli.configure({ preset: 'creator', permissions: { allow: ['extension_run'] } })
  await cli.dsh('-p', '-c', 'Again.')
  const safe = await cli.dsh('-p', '-c', '--safe-mode', 'Again.')
  expect([safe.code, cli.get('started')]).toEqual([0, 'x'])
  expect(safe.stderr).toMatch(/"dice" could not be started again.*--safe-mode/)
  expect(said(cli, 'extension_run')).toEqual(
    [/nobody to ask/, /is running/, /did not start.*--safe-mode/].map((text) => expect.stringMatching(text)),
  )
})
