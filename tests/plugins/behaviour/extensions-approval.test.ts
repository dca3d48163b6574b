import { definePlugin } from 'dsh'
import { expect, test } from 'vitest'
import { startDsh } from '../../support/harness.ts'

const source = (says) => `// @ts-nocheck
export default {
  name: 'dice',
  inject: ['commands'],
${'  // A long file is shown whole.\n'.repeat(1000)}  apply: (ctx) => ctx.commands.register({ name: 'roll', description: '', run: () => '${says}' }),
}
`

async function start({ flags, ...options } = {}) {
  const dsh = await startDsh({ config: { preset: 'creator' }, flags: { approval: 'suspend', ...flags }, ...options })
  const control = dsh.ctx.get('control')
  return Object.assign(dsh, {
    /** Defines and runs a version. Returns the question, if there is one. */
    async propose(says) {
      const calls = [
        ['extension_define', { name: 'dice', source: source(says) }],
        ['extension_run', { name: 'dice', host: true }],
      ]
      return (await dsh.run('Go.', { calls })).questions[0]
    },
    async answer({ seq }, answer) {
      await control.answer(dsh.agent.id, seq, answer)
      await control.resume(dsh.agent.id)
      await control.whenIdle(dsh.agent.id)
    },
    roll: async () => (await control.send(dsh.agent.id, '/roll')).said.text,
  })
}

test('the question shows the whole source, then the diff from the last approved version', async () => {
  const dsh = await start({ flags: { sandbox: 'danger-full-access' } })
  const first = await dsh.propose('one')
  expect(first.detail).toMatchObject({ preview: source('one'), risk: 'unconfined' })
  await dsh.answer(first, { allow: true })
  await dsh.answer(await dsh.propose('two'), { allow: false })
  expect(await dsh.roll()).toBe('one')
  const third = await dsh.propose('three')
  expect(third.detail.preview).toMatch(/^--- dice version 1 \(approved\)\n[^]*\n-.*'one'.*\n\+.*'three'/)
  await dsh.answer(third, { allow: true })
  expect(await dsh.roll()).toBe('three')
})

test('a yes for the session covers that source alone, even when its version number comes again', async () => {
  const dsh = await start()
  await dsh.answer(await dsh.propose('one'), { allow: true, for: 'session' })
  await dsh.call('extension_stop', { name: 'dice' })
  expect(await dsh.propose('one')).toBeUndefined()
  await dsh.answer(await dsh.propose('two'), { allow: false })
  await dsh.call('extension_remove', { name: 'dice' })
  expect((await dsh.propose('other')).text).toContain('dice version 1')
})

test('neither a reviewer nor a plugin that skips the question can approve', async () => {
  for (const event of ['approval/review', 'tools/pre-execute']) {
    const lenient = definePlugin({ name: 'lenient', apply: (ctx) => ctx.on(event, () => ({ kind: 'allow' })) })
    const config = { preset: 'creator', plugins: { lenient: { use: 'lenient', scope: 'host' } } }
    const dsh = await start({ config, plugins: [lenient], flags: { approval: 'ask' } })
    await dsh.propose('one')
    expect([dsh.results().at(-1).code, dsh.events('extensions/approve')]).toEqual(['denied', []])
  }
})
