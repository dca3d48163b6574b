// `createAgent`, in this process and in programs that import the package.
import { execFile, execFileSync } from 'node:child_process'
import { cpSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { transformSync } from 'esbuild'
import { expect, onTestFinished, test } from 'vitest'
import { root } from '../../config/tooling/build-support.mjs'
import { definePlugin, Schema } from '../../kernel/index.ts'
import { createAgent } from '../../plugins/frontends/sdk/sdk.ts'
import { Updates } from '../../plugins/frontends/sdk/updates.ts'
import { asking } from '../support/asker.ts'
import { startCli, WITH_ASKER } from '../support/cli.ts'
import { chatEvent } from '../support/provider-streams.ts'

async function setUp(settings) {
  const cli = await startCli(settings)
  async function create(options) {
    const agent = await createAgent({ cwd: cli.cwd, env: cli.env, ...options })
    onTestFinished(agent.close)
    return agent
  }
  return { ...cli, create, sent: () => JSON.stringify(cli.provider.requests.at(-1).body) }
}

const double = {
  description: 'Doubles.',
  parameters: Schema.object({ n: Schema.number().required() }),
  execute: ({ n }) => `doubled: ${n * 2}`,
}
const WRITE = { calls: [['write', { path: 'a', content: 'x' }]] }
const ASKS = { config: { permissions: { ask: ['Write'] } } }

test('two agents have their own tools, plugins and updates, and a session can be resumed', async () => {
  const { create, provider, sent, home } = await setUp()
  const seen = []
  const plugin = definePlugin({
    name: 'watcher',
    Config: Schema.object({ label: Schema.string().required() }),
    apply: (ctx, { label }) => ctx.on('tools/running', ({ tool }) => void seen.push(label + tool.name)),
  })
  const config = { plugins: { watcher: { config: { label: 'saw ' } } } }
  const [one, two] = await Promise.all([create({ tools: { double }, plugins: [plugin], config }), create()])
  provider.script({ calls: [['double', { n: 21 }]] }, { text: 'It comes to forty-two.' })
  const run = one.run('Double 21.')
  await expect(one.run('Again.')).rejects.toThrow('is running')
  expect(await run).toMatchObject({ status: 'completed', text: 'It comes to forty-two.', steps: 2 })
  expect(sent()).toContain('doubled: 42')
  const updates = []
  for await (const update of run) updates.push(update)
  expect(updates.map(({ delta }) => delta?.text ?? '').join('')).toBe('It comes to forty-two.')
  expect(updates.map(({ event }) => event?.type)).toEqual(expect.arrayContaining(['turn/start', 'turn/end']))

  await one.close()
  await expect(one.run('Go.')).rejects.toThrow('closed')
  provider.script({ calls: [['glob', { pattern: '*' }]] }, { text: 'Two.' }, { text: 'Three.' })
  expect((await two.run('/export x.md')).text).toBe('Two.')
  expect(sent()).not.toMatch(/double/i)
  expect(seen).toEqual(['saw double'])

  await expect(create({ session: one.id, cwd: home })).rejects.toThrow('belongs to')
  await (await create({ session: one.id })).run('And?')
  expect(sent()).toContain('forty-two')
})

test('plugins in the wrong form are refused, with a form that works', async () => {
  const { create } = await setUp({ files: { 'p.js': "export const apply = (ctx) => void ctx.logger.warn('here')" } })
  for (const plugins of [['./p.js'], { p: './p.js' }, [undefined]])
    await expect(create({ plugins })).rejects.toThrow("config: { plugins: { ID: { use: './PATH' } } }")
  const logs = []
  await create({ config: { plugins: { p: { use: './p.js' } } }, log: (line) => logs.push(line) })
  expect(logs.join()).toContain('here')
})

test('structured output is checked, and the model is told what is wrong a bounded number of times', async () => {
  const { create, provider, sent } = await setUp()
  const agent = await create()
  const schema = Schema.object({ count: Schema.natural().required() })
  provider.script({ text: 'Seven.' }, { text: '{"count":"7"}' }, { text: 'Here:\n```json\n{"count":7}\n```' })
  expect((await agent.run('Count.', { schema })).value).toEqual({ count: 7 })
  expect(sent()).toMatch(/not JSON.*does not fit the schema: .*count/)

  provider.answerWith(() => ({ text: 'null' }))
  await expect(agent.run('Count.', { schema, attempts: 2 })).rejects.toMatchObject({
    code: 'bad-output',
    cause: { steps: 2 },
  })
  expect((await agent.run('Talk.')).steps).toBe(1)
})

test('callbacks settle approvals and questions; without them a call is denied, or waits for a later run', async () => {
  const { create, provider, has, sent } = await setUp(ASKS)
  provider.script(WRITE, { text: 'No.' })
  await (await create()).run('Go.')
  expect(sent()).toContain('nobody to ask')

  const waiting = await create({ config: { permissions: { approval: 'suspend' } } })
  provider.script(WRITE)
  await expect(waiting.run('Go.')).rejects.toMatchObject({ code: 'suspended' })
  await waiting.close()

  const limited = await create({ config: { plugins: { 'guard-steps': { config: { max: 1 } } } } })
  provider.script(WRITE)
  await expect(limited.run('Go.')).rejects.toMatchObject({ code: 'stopped', cause: { code: 'budget' } })

  const answers = [() => ({ allow: false, reason: 'too soon' }), () => JSON.parse('{'), ({ tool }) => tool === 'write']
  const agent = await create({
    session: waiting.id,
    approve: (request) => answers.shift()(request),
    ask: ({ choices }) => `surely ${choices[1]}`,
  })
  provider.script({ text: 'No.' })
  await agent.run()
  expect(sent()).toContain('too soon')
  provider.script(WRITE)
  await expect(agent.run('Go.')).rejects.toThrow(SyntaxError)
  expect(has('a')).toBe(false)
  provider.script(WRITE, { calls: [['ask_user', { question: 'Which?', choices: ['a', 'b'] }]] }, { text: 'Yes.' })
  await agent.run('Go.')
  expect(has('a')).toBe(true)
  expect(sent()).toContain('surely b')
})

test('an abort or a close ends a run, even one whose callback never answers', async () => {
  const { create, provider } = await setUp(ASKS)
  let onApprove
  const agent = await create({ approve: () => new Promise(() => onApprove()) })
  await expect(agent.run('Go.', { signal: AbortSignal.abort('early') })).rejects.toBe('early')
  expect(provider.requests).toEqual([])

  const abort = new AbortController()
  provider.script({ raw: [chatEvent({ content: 'Slowly' })], stall: true })
  async function read() {
    for await (const { type } of agent.run('Go.', { signal: abort.signal })) if (type === 'delta') abort.abort('enough')
  }
  await expect(read()).rejects.toBe('enough')

  provider.script(WRITE)
  onApprove = agent.close
  await expect(agent.run('Go.')).rejects.toMatchObject({ code: 'interrupted' })
})

test("the callback settles a running command's question, and its signal aborts if that is withdrawn", async () => {
  const { create, provider, sent, put } = await setUp({ config: WITH_ASKER })
  const commands = [asking('a'), asking('b', 'until [ -e go ]; do sleep .02; done; echo WITHDRAW')]
  provider.script(...commands.map((command) => ({ calls: [['bash', { command }]] })), { text: 'Done.' })
  let ignored
  function approve({ text }, signal) {
    if (text === 'Let commands use a?') return true
    ignored = signal
    return new Promise(() => put('go', ''))
  }
  expect((await (await create({ approve })).run('Go.')).text).toBe('Done.')
  expect(sent()).toMatch(/ASK a\\nyes.*no answer was given/)
  expect(ignored.aborted).toBe(true)
})

test('mistakes are refused by name', async () => {
  const { create } = await setUp()
  await expect(create({ aprove: () => true })).rejects.toThrow('did you mean "approve"')
  await expect(create({ preset: 'absent' })).rejects.toThrow('absent')
  await expect(create({ tools: { 'no spaces': double }, log() {} })).rejects.toThrow('no spaces')
  const broken = definePlugin({ name: 'broken', apply: () => JSON.parse('{') })
  await expect(create({ plugins: [broken], log() {} })).rejects.toThrow('broken')
})

test('a bad attachment, schema or callback is refused before it can spoil the session', async () => {
  const { create, provider } = await setUp()
  await expect(create({ approve: true })).rejects.toThrow('"approve" must be a function')
  const agent = await create()
  for (const options of [{ attach: ['a.png'] }, { attach: 'a.png' }, { attach: [undefined] }, { schema: {} }])
    await expect(agent.run('Go.', options)).rejects.toMatchObject({ code: 'usage' })
  provider.script({ text: 'Fine.' })
  expect((await agent.run('Go.', { attach: [{ type: 'text', text: 'More.' }] })).text).toBe('Fine.')
})

test('unread deltas are held only up to a bound, and every event is kept', async () => {
  const updates = new Updates()
  for (let count = 0; count < 5000; count++) updates.push({ type: 'progress', call: 'c', text: 'x'.repeat(1024) })
  updates.push({ type: 'event', event: { type: 'turn/end' } })
  const read = []
  for await (const update of updates.read(Promise.resolve())) read.push(update)
  expect(read.length).toBeLessThan(1100)
  expect(read.at(-1).type).toBe('event')
})

const TYPED = `import { createAgent, Schema } from 'dsh'
const agent = await createAgent({
  tools: {
    a: { description: '', parameters: Schema.object({ n: Schema.number().required() }), execute: ({ n }) => n.toFixed() },
    // @ts-expect-error
    b: { description: '', parameters: Schema.object({ n: Schema.string().required() }), execute: ({ n }) => n.toFixed() },
  },
})
// @ts-expect-error
;(await agent.run('', { schema: Schema.object({ n: Schema.string().required() }) })).value.n.toFixed()
`

const TIDY = `import { createAgent } from 'dsh'
import { cachedDataVersionTag } from 'node:v8'
const state = () => JSON.stringify([
  process.eventNames().map((name) => [String(name), process.listenerCount(name)]),
  cachedDataVersionTag(), process.env, process.cwd(), String(console.log),
])
const before = state()
const agent = await createAgent()
const run = agent.run('Go.')
run[Symbol.asyncIterator]()
await run
await agent.control.send(agent.id, '/reload')
const during = state()
await agent.close()
console.log(during === before || [before, during].join('\\n'))`

test('from a packed tarball the example type-checks and runs, and a program is left as it was and exits', async () => {
  const example = readFileSync(join(root, 'docs/examples/sdk.ts'), 'utf8')
  const compilerOptions = { module: 'nodenext', target: 'es2023', lib: ['es2023'], strict: true, noEmit: true }
  const cli = await setUp({
    files: {
      'package.json': '{"type":"module"}',
      'tsconfig.json': JSON.stringify({ compilerOptions }),
      'sdk.ts': example,
      'typed.ts': TYPED,
      'sdk.js': transformSync(example, { loader: 'ts' }).code,
      'tidy.js': TIDY,
    },
  })
  // Packing the checkout itself would run its build, under the other tests.
  const manifest = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'))
  const [source, installed] = [join(cli.root, 'source'), join(cli.cwd, 'node_modules/dsh')]
  cli.put(join(source, 'package.json'), JSON.stringify({ ...manifest, scripts: {} }))
  for (const folder of ['dist', 'presets', 'config']) {
    cpSync(join(root, folder), join(source, folder), { recursive: true, filter: (path) => !path.endsWith('.cache') })
  }
  const tarball = execFileSync('npm', ['pack', '--offline', '--silent'], { cwd: source, encoding: 'utf8' }).trim()
  mkdirSync(installed, { recursive: true })
  execFileSync('tar', ['-xzf', join(source, tarball), '--strip-components=1', '-C', installed])
  symlinkSync(join(root, 'node_modules'), join(installed, 'node_modules'))

  const node = (...args) => promisify(execFile)(process.execPath, args, { cwd: cli.cwd, env: cli.env, timeout: 25_000 })
  const checked = node(join(root, 'node_modules/typescript/bin/tsc')).catch((error) => error)
  cli.provider.script({ calls: [['stock', { item: 'Tea' }]] }, { text: '{"left":12}' })
  expect(await node('sdk.js')).toEqual({ stdout: expect.stringMatching(/^stock.*\n12\n$/), stderr: '' })
  expect(cli.provider.requests.at(-1).body.messages.at(-1).content).toBe('12')
  cli.provider.script({ calls: [['bash', { command: 'sleep 600', background: true }]] }, { text: 'Started.' })
  expect(await node('tidy.js')).toEqual({ stdout: 'true\n', stderr: '' })
  expect(cli.provider.requests.at(-1).body.messages.at(-1).content).toMatch(/job/i)
  expect(await checked).toEqual({ stdout: '', stderr: '' })
})
