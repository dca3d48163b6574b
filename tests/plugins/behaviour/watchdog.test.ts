import { expect, test, vi } from 'vitest'
import { instrument } from '../../../plugins/behaviour/watchdog/instrument.ts'
import { startDsh } from '../../support/harness.ts'
import { pluginSource } from '../../support/plugin-files.ts'

const TOOL = `ctx.tools.register({ name: 'probe', readOnly: true, parameters: Schema.object({}), execute: () => 'ran' })`

const withPlugin = (body, { head, files, plugins } = {}) =>
  startDsh({
    files: { 'probe.ts': pluginSource(`${body}; ${TOOL}`, { head }), ...files },
    config: { preset: 'minimal', plugins: { probe: { use: './probe.ts' }, ...plugins } },
  })

/** Mounts each source in turn as the same row, and gives what its call returns and what was logged. */
async function trying() {
  const dsh = await withPlugin('')
  await dsh.open()
  return async (body) => {
    dsh.put('probe.ts', pluginSource(`${body}; ${TOOL}`))
    dsh.logs.length = 0
    await dsh.ctx.kernel.reload()
    const outcome = await dsh.run('Go.', { calls: [['probe', {}]] }, { text: 'Done.' })
    await new Promise(setImmediate)
    return { result: outcome.reason ?? dsh.results().at(-1).text, logs: dsh.logs.join('\n') }
  }
}

test('a wrong answer names the plugin and the event, and a decision fails closed', async () => {
  const attempt = await trying()
  for (const [event, listener, problem] of [
    ['tools/pre-execute', '() => {}', 'neither called next() nor returned'],
    ['tools/pre-execute', '() => ({ block: true })', "returned { block }, and must return { kind: 'allow' | "],
    ['tools/guard', "() => ({ kind: 'allow' })", "returned { kind: 'allow' }, and must return { kind: 'deny'"],
    ['tools/guard', "() => 'no'", 'returned a string'],
    ['tools/post-execute', '(_, next) => ({ ...next(), meta: {} })', 'returned { meta }'],
    ['tools/offer', 'async (_, next) => next()', 'returned a promise'],
    ['agent/request', '(_, next) => ({ ...next(), parts: [] })', 'returned { parts }'],
    ['agent/input', "() => 'other words'", 'returned a string'],
  ]) {
    const { result } = await attempt(`ctx.on('${event}', ${listener})`)
    expect(result).toContain(`plugin "probe": probe.ts:7:9: its listener of ${event} ${problem}`)
  }
})

test('a slip whose meaning is clear is named, and the call runs', async () => {
  const attempt = await trying()
  for (const [event, listener, problem] of [
    ['tools/pre-execute', '(_, next) => { next() }', 'dropped what next() returned'],
    ['tools/post-execute', 'async (_, next) => { await next() }', 'dropped what next() returned'],
    ['agent/pre-step', '() => {}', 'neither called next()'],
    ['session/append', '() => {}', 'neither called next()'],
    ['tools/guard', '(call, next) => {}', 'has too many parameters. It is given (call)'],
    ['tools/running', "() => ({ kind: 'deny' })", 'returns is ignored'],
  ]) {
    const { result, logs } = await attempt(`ctx.on('${event}', ${listener})`)
    expect(logs.split('\n')).toEqual([expect.stringContaining(`its listener of ${event} ${problem}`)])
    expect(result).toBe('ran')
  }
})

test('deliberate short-circuits draw no warning', async () => {
  const attempt = await trying()
  for (const [event, listener, result] of [
    ['tools/pre-execute', "() => ({ kind: 'deny', reason: 'no' })", 'Denied: no'],
    ['tools/execute', "() => ({ content: [{ type: 'text', text: 'cached' }] })", 'cached'],
    ['tools/guard', "(call) => call.args.x === 1 && { kind: 'deny' }", 'ran'],
    ['agent/pre-step', 'async (_, next) => { await next() }', 'ran'],
    ['agent/pre-step', "() => ({ stop: 'enough' })", 'enough'],
  ]) {
    expect(await attempt(`ctx.on('${event}', ${listener})`)).toEqual({ result, logs: '' })
  }
})

test("a name that nothing dispatches is named, and another plugin's event is not", async () => {
  const expected = {
    'tool/guard': 'did you mean "tools/guard"?',
    'tools:preExecute': 'did you mean "tools/pre-execute"?',
    PreToolUse: 'did you mean "tools/guard"?',
    'turn/start': 'That is a log event',
    'agent/finished': 'There are agent/open, ',
    'birds/countd': 'did you mean "birds/counted"?',
    'control/methods': 'Give the plugin\'s row "scope: host"',
  }
  const fine = ['birds/counted', 'tools/count', 'absent/optional']
  const emitter = pluginSource(`ctx.emit('birds/counted'); ctx.emit('tools/count')`)
  const listens = [...Object.keys(expected), ...fine].map((name) => `ctx.on('${name}', () => {})`).join(';')
  const early = pluginSource(`ctx.on('tools/count', () => {})`)
  const dsh = await withPlugin(listens, {
    files: { 'birds.ts': emitter, 'early.ts': early },
    plugins: { birds: { use: './birds.ts' }, early: { use: './early.ts', scope: 'host' } },
  })
  await dsh.open()
  expect(dsh.logs).toEqual(Object.values(expected).map((text) => expect.stringContaining(text)))
})

test("a preset's row hears kernel/stopping once, though it goes before dsh does", async () => {
  const dsh = await withPlugin(`ctx.on('kernel/stopping', () => ctx.logger.warn('heard'))`)
  await dsh.ctx.get('control').close((await dsh.open()).id)
  await dsh.dispose()
  expect(dsh.logs).toEqual([expect.stringContaining('heard')])
})

test('what a plugin forgot is named and closed, and what it keeps or undoes is not', async () => {
  const head = `import { createServer } from 'node:http'; import { watch } from 'node:fs'; import { spawn } from 'node:child_process'`
  const dsh = await withPlugin(
    `const made = globalThis.leftovers ??= { timer: setInterval(() => {}, 1000),
      server: createServer().listen(0, '127.0.0.1'),
      watcher: watch(ctx.kernel.cwd),
      child: spawn('sleep', ['600']),
      listener: process.on('SIGUSR2', () => {}) }
    const tidy = setInterval(() => {}, 1000); ctx.effect(() => () => clearInterval(tidy))
    made.kept = ctx.row.keep('kept', () => ({})).timer ??= setInterval(() => {}, 1000)`,
    { head },
  )
  await dsh.open()
  const { server, child, timer, kept } = globalThis.leftovers
  await vi.waitFor(() => expect(server.listening).toBe(true))
  await dsh.ctx.kernel.reload(['probe'])
  const left = () =>
    dsh.logs.map((line) => /plugin "probe": probe\.ts:(\d+):\d+: it left (.*) behind/.exec(line).slice(1).join(' '))
  expect(left()).toEqual([
    '7 an interval timer',
    '8 a server',
    '9 a file watcher',
    '10 a child process',
    "11 a listener of process's SIGUSR2",
  ])
  expect([timer._destroyed, server.listening, child.killed, process.listenerCount('SIGUSR2')]).toEqual([
    true,
    false,
    true,
    0,
  ])
  expect(kept._destroyed).toBe(false)
  await dsh.dispose()
  expect([kept._destroyed, left().slice(5)]).toEqual([true, ['13 an interval timer']])
  delete globalThis.leftovers
})

test.for([
  ["import { defineTool } from '@deepseek-ai/dsh-tools'; export default defineTool({})", 'DeepSeek Harness'],
  ["import type { ExtensionAPI } from '@mariozechner/pi-coding-agent'; export default (pi: ExtensionAPI) => {}", 'pi'],
  ["import { cut } from '@earendil-works/pi-coding-agent'; export default function (pi) { pi.on('x', cut) }", 'pi'],
  ["import type { Plugin } from '@opencode-ai/plugin'; export const Mine: Plugin = async () => ({})", 'opencode'],
])('%s is for another product', async ([source, product]) => {
  const dsh = await withPlugin('', { files: { 'probe.ts': source } })
  await dsh.open()
  expect(dsh.logs).toEqual([expect.stringContaining(`was written for ${product}, which is another product`)])
})

test("a plugin may use pi's package as a library", async () => {
  const files = {
    'node_modules/@mariozechner/pi-coding-agent/package.json': '{}',
    'node_modules/@mariozechner/pi-coding-agent/index.js': "exports.cut = () => 'cut'",
    'probe.ts': `import { cut } from '@mariozechner/pi-coding-agent'
      export const inject = ['tools']
      export const apply = (ctx) => void ctx.tools.register({ name: 'probe', description: '', parameters: { type: 'object' }, execute: cut })`,
  }
  const dsh = await withPlugin('', { files })
  expect([(await dsh.call('probe')).text, dsh.logs]).toEqual(['cut', []])
})

test('a result that is not JSON names the plugin and the tool', async () => {
  const body = `const loop = {}; loop.self = loop
    const outputs = [{ n: 1n }, loop, { content: 'x', meta: { f() {} } }, { a: 1, f() {} }, { content: 'x', meta: { a: 1 } }]
    ctx.tools.register({ name: 'odd', description: '', parameters: { type: 'object' }, execute: async ({ n }) => outputs[n] })`
  const dsh = await withPlugin(body)
  await dsh.run('Go.', { calls: [0, 1, 2, 3, 4].map((n) => ['odd', { n }]) }, { text: 'Done.' })
  const named = (cause) => expect.stringMatching(`^plugin "probe": probe.ts:9:.*tool "odd" ran.*not JSON: .*${cause}`)
  const texts = dsh.results().map(({ text }) => text)
  expect(texts).toEqual([named('BigInt'), named('circular'), named('"f" is a function'), '{"a":1}', 'x'])
})

test('the slips of a new author are named, with the next step', async () => {
  const attempt = await trying()
  for (const [body, advice] of [
    ["ctx.prompt.add({ name: 'a', text: 'b' })", "add 'prompt' to the plugin's inject list"],
    ['ctx.registerTool({})', 'use ctx.tools.register'],
    ['ctx.tools.add({})', 'ctx.tools has register, '],
    ['ctx.count = 1', 'keep state in a variable'],
    ["ctx.inject(['tools', 'promt'], () => {})", 'there is no service "promt"; did you mean "prompt"?'],
    ["ctx.once('tool/guard', () => {})", 'did you mean "tools/guard"?'],
    ['ctx.effect(() => {})', 'ctx.effect was given nothing to undo'],
    ["ctx.on('agent/pre-step', ({ agent }) => agent.inject('a note'))", 'inject takes ctx as its first argument'],
    ["ctx.on('tools/post-execute', (call, result) => result.content[0])", 'is given (call, next)'],
    ["ctx.on('tools/guard', (call) => { call.args.path = 'x' })", 'arguments cannot be changed in place'],
    ["ctx.on('session/event', (session) => session.append(ctx, 'probe/seen', {}))", 'sets itself off without end'],
    ["globalThis.never?.(ctx.ui.ask(null, { text: 'Key?', secret: true }))", 'answer is logged'],
    ['definePlugin({ config: {} })', 'did you mean "Config"?'],
    ['const exit = process.exit; exit(0)', 'a plugin may not end dsh'],
  ]) {
    const { result, logs } = await attempt(body)
    expect(
      `${result}\n${logs}`.split('\n').find((line) => line.includes(advice)),
      body,
    ).toMatch(/"probe".* probe\.ts:7:/)
  }
})

test("a package's default export is its own, whatever kind of module it is", async () => {
  const entries = {
    mjs: [{ exports: { import: './a.mjs' } }, 'a.mjs', "export default 'mjs'"],
    esm: [{ type: 'module', exports: './a.js' }, 'a.js', "export default 'esm'"],
    plain: [{ main: 'a.js' }, 'a.js', "module.exports = 'plain'"],
    marked: [{ main: 'a.js' }, 'a.js', "exports.__esModule = true; exports.default = 'marked'"],
  }
  const names = Object.keys(entries)
  const files = Object.entries(entries).flatMap(([name, [manifest, file, text]]) => [
    [`node_modules/${name}/package.json`, JSON.stringify(manifest)],
    [`node_modules/${name}/${file}`, text],
  ])
  const head = names.map((name) => `import ${name} from '${name}'`).join(';')
  const body = `ctx.logger.warn([${names}, (await import('mjs')).default].join())`
  const dsh = await withPlugin(body, { head, files: Object.fromEntries(files) })
  await dsh.open()
  expect(dsh.logs).toEqual([expect.stringContaining('mjs,esm,plain,marked,mjs')])
})

test('instrumented code means what it meant', () => {
  const code = `const out = []
    outer: for (const a of [1, 2]) for (const b in [5, 6]) if (b > 0) continue outer; else out.push(a + b);
    let n = 2; do out.push(n); while (--n); while (n++ < 1);
    function strict() { "use strict"; return this }
    const curried = (a) => (b) => ({ a, b }), empty = () => {}
    class A extends Array { constructor() { super(1, 2) } get two() { return this[1] } }
    return [out, strict(), curried(1)(2), empty(), new A().two, \`\${[1].map((x) => x + 1)} while (1) {\`]`
  const changed = instrument({ code, map: '{"mappings":""}' }).code
  expect(changed.match(/__dsh/g)).toHaveLength(11)
  expect(new Function(changed)()).toEqual(new Function(code)())
})
