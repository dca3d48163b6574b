import { describe, expect, test } from 'vitest'
import { startDsh } from '../../support/harness.ts'

const plugin = (body) => `// @ts-nocheck
import { writeFileSync } from 'node:fs'
import { definePlugin, Schema } from 'dsh'
export default definePlugin({ name: 'a', inject: ['tools', 'prompt', 'commands', 'ui', 'models'], apply(ctx) {
${body}
} })
`
const tool = (execute, more = '') =>
  plugin(`let count = 0
ctx.tools.register({ name: 'probe', description: 'Probes.', parameters: Schema.object({ n: Schema.number() }), execute: ${execute} })
${more}`)
const PROBE = [{ tool: 'probe' }]

async function start(source, { config, ...options } = {}) {
  const dsh = await startDsh({ config: { preset: 'creator', ...config }, ...options })
  const define = (source) => dsh.call('extension_define', { name: 'a', source })
  await define(source)
  const check = async (steps, more) => (await dsh.call('extension_test', { name: 'a', steps, ...more })).text
  return Object.assign(dsh, { define, check })
}

describe('extension_test', () => {
  test('reports what is sent, returned, shown and printed, and leaves nothing behind', async () => {
    const dsh = await start(
      plugin(`ctx.prompt.add({ name: 'a', text: 'Be brief.' })
      ctx.tools.register({ name: 'half', description: 'Halves.', parameters: Schema.object({ n: Schema.number().required() }),
        execute({ n }) { console.log('got', n); if (n % 2) throw new Error('odd'); return String(n / 2) },
        present: (_, { text }) => ({ title: 'Half', text }) })
      ctx.on('tools/guard', ({ args }) => (args.path === 'lock' ? { kind: 'deny', reason: 'locked' } : undefined))
      ctx.on('agent/input', ({ agent }, { content }) => { if (content[0].text === 'Hello.') agent.inject(ctx, 'A greeting.') })
      ctx.ui.status('mood', () => 'calm')
      ctx.commands.register({ name: 'hi', description: '', run: (who) => 'Hi ' + who })`),
    )
    const [requests, events] = [dsh.model.requests.length, dsh.agent.session.events.length]
    const text = await dsh.check([
      { tool: 'half', args: { n: 8 } },
      { tool: 'half', args: { n: 3 } },
      { tool: 'half' },
      { tool: 'write', args: { path: 'lock', content: '' } },
      { prompt: 'Hello.' },
      { prompt: '/hi Ada' },
      { prompt: '/plan' },
    ])
    for (const expected of [
      /Tool sent to the model:\n> \{"name":"half","description":"Halves."/,
      /Prompt part sent to the model:\n[^]*Be brief\./,
      /Step 1, half\nResult:\n> 4\nCard:\n> .*"title":"Half"/,
      /Step 2, half\nError result:\n> .*odd/,
      /Step 3, half\nError result:\n> .*\bn\b/,
      /Step 4, write\nError result:\n> .*locked/,
      /Step 5, "Hello."\nMessage to the model:\n[^]*A greeting\./,
      /Step 6, .*\nReply:\n> Hi Ada/,
      /a has no command "\/plan"/,
      /Status:\n.*calm.*\nOutput/,
      /Output and errors:\n> got 8\n> got 3/,
    ])
      expect.soft(text).toMatch(expected)
    expect(dsh.model.requests).toHaveLength(requests + 2)
    expect(dsh.agent.session.events.slice(events).filter(({ type }) => /^(extensions|usage)/.test(type))).toEqual([])
    expect(await dsh.ctx.get('store').ids()).toEqual([dsh.agent.id])
    expect(dsh.ctx.get('agents').list()).toHaveLength(1)
    expect((await dsh.call('half', { n: 2 })).code).toBe('unknown-tool')
    expect(dsh.logs).toEqual([])
  })

  test.each(['workspace-write', 'danger-full-access'])('in %s, files change only on request', async (sandbox) => {
    const dsh = await start(tool("() => (writeFileSync('own', ''), 'wrote')"), { flags: { sandbox } })
    const write = { tool: 'write', args: { path: 'written', content: '' } }
    const steps = [...PROBE, write, { tool: 'bash', args: { command: 'touch touched' } }]
    const made = () => ['own', 'written', 'touched'].filter((name) => dsh.has(name))
    expect(await dsh.check(steps)).toMatch(/EROFS|EPERM/)
    expect(made()).toEqual([])
    const text = await dsh.check(steps, { write: true })
    // With full access there is no sandbox to run it in, so starting it would need a yes.
    if (sandbox === 'danger-full-access') expect([text, made()]).toEqual([expect.stringContaining('nobody to ask'), []])
    else expect(made()).toHaveLength(3)
  })

  test('leaves the running version as it is, and tests the newest in place of a saved one', async () => {
    const dsh = await start(tool("() => 'one ' + ++count"), { config: { permissions: { allow: ['extension_save'] } } })
    await dsh.call('extension_run', { name: 'a' })
    await dsh.call('probe')
    expect(await dsh.check(PROBE)).toContain('> one 1')
    expect((await dsh.call('probe')).text).toBe('one 2')
    await dsh.call('extension_save', { name: 'a' })
    await dsh.define(tool("() => 'two'"))
    expect(await dsh.check(PROBE)).toMatch(/version 2[^]*> two/)
    expect((await dsh.call('probe')).text).toBe('one 1')
  })

  test('asks no model and no person, and starts no agent', async () => {
    const ask = `async (_, call) => {
      const route = await ctx.models.resolve(call.agent.scope)
      const messages = [{ role: 'user', content: [{ type: 'text', text: 'Hi.' }] }]
      const { content } = await ctx.models.stream({ route, system: '', tools: [], messages }, { scope: call.agent.scope, signal: call.signal })
      return content[0].text + ' ' + await ctx.ui.ask(call, { text: 'Sure?', confirm: true }) }`
    const dsh = await start(tool(ask), {
      flags: { approval: 'suspend' },
      config: { permissions: { ask: ['Bash(touch *)'], deny: ['Read(./key)'] } },
      files: { key: 'PRIVATE' },
    })
    const requests = dsh.model.requests.length
    const text = await dsh.check(
      [
        ...PROBE,
        { tool: 'bash', args: { command: 'touch a' } },
        { tool: 'read', args: { path: 'key' } },
        { tool: 'subagent', args: { prompt: 'Hi.' } },
        { tool: 'extension_run', args: { name: 'a', host: true } },
        { tool: 'extension_test', args: { name: 'a' } },
      ],
      { write: true },
    )
    const steps = text.split(/^Step .*/m).slice(1)
    expect(steps).toEqual(
      [
        'A scripted reply. undefined',
        'nobody to ask',
        'Denied',
        'does not run subagent',
        'nobody to ask',
        'does not run',
      ].map((one) => expect.stringContaining(one)),
    )
    expect(steps[0]).toContain('Question, which was declined:\n> ')
    expect([dsh.model.requests.length, dsh.has('a'), dsh.events('question/ask')]).toEqual([requests + 2, false, []])
  })

  test.each([{ deny: ['Bash'] }, { ask: ['Bash'] }, { deny: ['extension_run'] }])(
    '%j holds for a test',
    async (permissions) => {
      const dsh = await start(plugin("writeFileSync('ran', '')"), { config: { permissions } })
      expect(await dsh.check([], { write: true })).toMatch(/^The test did not start.*Denied/)
      expect(dsh.has('ran')).toBe(false)
    },
  )

  test('a failed start, a crash and a turn with no end are each reported', async () => {
    const dsh = await start(plugin("console.log('starting'); throw new Error('no good')"))
    expect(await dsh.check(PROBE)).toMatch(/did not start[^]*no good[^]*starting/)
    await dsh.define(tool("({ n }) => (n ? process.kill(process.pid, 'SIGKILL') : 'alive')"))
    expect(await dsh.check([{ tool: 'probe', args: { n: 1 } }, ...PROBE])).toMatch(/Error result[^]*> alive/)
    await dsh.define(plugin("ctx.on('agent/turn-stopping', ({ agent }) => { agent.steer(ctx, 'More.') })"))
    expect(await dsh.check([{ prompt: 'Hi.' }])).toContain('still going')
    expect(await dsh.check([{}])).toContain('Step 1 needs a tool or a prompt')
  })

  test('an interrupt ends it', async () => {
    const dsh = await start(tool('() => new Promise(() => {})'))
    dsh.ctx.on('tools/running', ({ tool }) => tool.name === 'probe' && dsh.agent.cancel(dsh.ctx))
    const calls = [['extension_test', { name: 'a', steps: [...PROBE, ...PROBE] }]]
    expect((await dsh.run('Go.', { calls })).status).toBe('interrupted')
    expect(dsh.results().at(-1).text).toContain('Stopped before step 2')
    expect(dsh.ctx.get('agents').list()).toHaveLength(1)
  })
})

test("the creator preset's skill loads, and its examples pass the check and work with nobody to ask", async () => {
  const dsh = await startDsh({ config: { preset: 'creator' }, files: { 'README.md': 'one two three' } })
  const { text } = await dsh.call('skill', { name: 'writing-plugins' })
  const examples = [...text.matchAll(/```ts\n(.*?)```/gs)].map(([, source]) => source)
  expect(examples).toHaveLength(2)
  for (const source of examples) {
    const [, name] = /name: '(.*)'/.exec(source)
    expect((await dsh.call('extension_define', { name, source })).text).toMatch(/^Stored [^\n]*$/)
    expect((await dsh.call('extension_run', { name })).text).toContain('is running, confined')
  }
  const tested = await dsh.call('extension_test', JSON.parse(/```json\n(.*?)```/s.exec(text)[1]))
  expect(tested.text).toMatch(/> 3 words[^]*ENOENT/)
  expect(await dsh.call('word_count', { path: 'README.md' })).toMatchObject({ card: { markdown: '**3 words**' } })
  expect((await dsh.call('write', { path: 'package-lock.json', content: '{}' })).code).toBe('denied')
  expect(await dsh.ctx.get('control').send(dsh.agent.id, '/refused')).toMatchObject({ said: { text: '1 refused' } })
})
