import { expect, test } from 'vitest'
import { definePlugin } from 'dsh'
import { transcript } from '../../../plugins/core/session/transcript.ts'
import { startDsh, textOf } from '../../support/harness.ts'
import { deferred } from '../../support/plugin-files.ts'

const listening = (name, listener) =>
  definePlugin({ name, apply: (ctx) => void ctx.on('agent/input', (step, input) => listener(textOf(input), step)) })
const asked = (dsh) =>
  dsh.model.requests
    .at(-1)
    .messages.filter(({ source }) => source === 'user')
    .map(textOf)
const ok = { text: 'Done.' }

test('rewrites chain; the model sees the last, and the person what they typed', async () => {
  const seen = []
  const dsh = await startDsh({
    plugins: [
      listening('a', (text) => ({ content: [{ type: 'text', text: text.replace('#7', 'the heron') }] })),
      listening('b', (text) => void seen.push(text)),
      listening('c', (text) => ({ content: text.replace('heron', 'heron ticket') })),
    ],
  })
  await dsh.run('Fix #7.', { calls: [['glob', { pattern: '*' }]] }, ok)
  await dsh.run('Thanks.', ok)
  expect(asked(dsh)).toEqual(['Fix the heron ticket.', 'Thanks.'])
  expect(seen).toEqual(['Fix the heron.', 'Thanks.'])
  const { entries } = dsh.agent.session.project(transcript)
  expect(entries.filter(({ source }) => source === 'user').map(textOf)).toEqual(['Fix #7.', 'Thanks.'])
  expect(dsh.events('user/message').filter(({ typed }) => typed)).toHaveLength(1)
  const { said } = await dsh.ctx.get('control').send(dsh.agent.id, '/rewind')
  expect(JSON.stringify(said)).toContain('Fix #7.')
})

test('a later listener can refuse what an earlier one wrote', async () => {
  const guard = listening('b', (text) => (text.includes('heron') ? { stop: 'no birds' } : undefined))
  const dsh = await startDsh({ plugins: [listening('a', () => ({ content: 'heron' })), guard] })
  expect(await dsh.run('Go.')).toMatchObject({ status: 'stopped', reason: 'no birds' })
  expect(dsh.model.requests).toEqual([])
})

test('a secret that a rewrite brings in is redacted', async () => {
  const key = 'Zq8vN2kLp4Xw7Rt1Yb6Hc3Jd'
  const dsh = await startDsh({
    env: { OPENAI_API_KEY: key },
    plugins: [listening('a', () => ({ content: `Use ${key}` }))],
  })
  await dsh.run('Go.', ok)
  expect(asked(dsh)[0]).toMatch(/^Use .*redacted/i)
  expect(JSON.stringify(dsh.agent.session.events)).not.toContain(key)
})

test.each([['text'], [{ content: [] }], [{ content: ' ' }], [{ content: [{ text: 'x' }] }], [{ text: 'x' }]])(
  'the answer %j ends the turn and names the plugin',
  async (answer) => {
    const dsh = await startDsh({ plugins: [listening('sloppy', () => answer)] })
    expect((await dsh.run('Go.')).reason).toContain('"sloppy" must answer agent/input with')
    expect(dsh.events('user/message')).toEqual([])
  },
)

test.each(['between two listeners', 'during the request'])('a run that stops %s rewrites once', async (when) => {
  const reached = deferred()
  const hang = (signal) =>
    new Promise((_, reject) => (reached.resolve(), signal.addEventListener('abort', () => reject(signal.reason))))
  const bang = listening('a', (text) => ({ content: `${text}!` }))
  const slow = definePlugin({
    name: 'slow',
    apply: (ctx) =>
      void ctx.on(when.startsWith('between') ? 'agent/input' : 'agent/request', ({ signal }) => hang(signal)),
  })
  const first = await startDsh({ plugins: [bang, slow] })
  const agent = await first.open()
  await first.ctx.get('control').send(agent.id, 'Go')
  await reached.promise
  agent.halt()
  await first.dispose()

  const dsh = await startDsh({ plugins: [bang], folders: first.folders })
  await dsh.open({ id: agent.id })
  dsh.model.script(ok)
  await dsh.ctx.get('control').resume(agent.id)
  await dsh.agent.whenIdle()
  expect(asked(dsh)).toEqual(['Go!'])
})

test("a subagent's task is not rewritten", async () => {
  const dsh = await startDsh({ plugins: [listening('a', (text) => ({ content: `${text}!` }))] })
  const { id } = await dsh.open()
  await dsh.open({ parent: id })
  await dsh.run('Go', ok)
  expect(asked(dsh)).toEqual(['Go'])
})
