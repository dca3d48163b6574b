// What a plugin can do to the process: loop, never settle, exit, or write where it should not.
import { expect, test, vi } from 'vitest'
import { startCli } from '../support/cli.ts'
import { PROBE_ROW, pluginSource } from '../support/plugin-files.ts'
import { lacksTmux, startTerminal } from '../support/terminal.ts'

const inject = ['tools', 'commands', 'prompt', 'ui']
const head = `import { execSync } from 'node:child_process'; const mark = () => require('node:fs').writeFileSync('begun', '')`
const filesOf = (body) => ({ 'dsh.yaml': PROBE_ROW, 'probe.ts': pluginSource(body, { inject, head }) })
const tool = (body, more = '') =>
  `ctx.tools.register({ name: 'probe', readOnly: true, parameters: Schema.object({}), ${more} async execute() { ${body} } })`
const command = (body) => `ctx.commands.register({ name: 'go', description: '', async run(_, agent) { ${body} } })`
const NEVER = 'new Promise(() => { setInterval(() => {}, 1000) })'
const NAMED = String.raw`plugin "probe": probe\.ts:7:\d+: `

async function withPlugin(body, seconds = '0') {
  const cli = await startCli({ files: filesOf(body) })
  cli.env.DSH_PLUGIN_BUSY_SECONDS = seconds
  cli.provider.script({ calls: [['probe', {}]] }, { text: 'Done.' })
  const last = () =>
    cli
      .get(cli.logs()[0])
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line))
      .at(-1)
  return { ...cli, last, begun: () => vi.waitFor(() => expect(cli.has('begun')).toBe(true), { timeout: 60_000 }) }
}

test.for([
  ['a tool', tool('for (;;) {}')],
  ['a tool, after an await', tool('await new Promise(setImmediate); while (true) try { JSON.parse("") } catch {}')],
  ['a loop of awaits', tool('while (true) await null')],
  [
    'a chain of promises',
    tool('await new Promise((_, no) => { const f = () => void Promise.resolve().then(f).catch(no); f() })'),
  ],
  ['a chain that nothing catches', tool('await new Promise(() => { const f = () => queueMicrotask(f); f() })')],
  ['a chain of ticks', tool('const f = () => process.nextTick(f); f(); return "ok"')],
  ['a guard', `${tool('mark()')}; ctx.on('tools/guard', () => { do ; while (true) })`],
  ['a notification', `ctx.on('session/event', () => { for (;;); })`],
  ['a timer', `setInterval(() => { for (;;); }, 1); ${tool('await new Promise((go) => setTimeout(go, 20))')}`],
  ['a clean-up', 'return () => { for (;;); }'],
  ['apply', 'for (;;);'],
])('an endless loop in %s is named, and the turn goes on', async ([, body]) => {
  const cli = await withPlugin(body, '1')
  const { code, stdout, stderr } = await cli.dsh('--trust', '-p', 'Go.')
  expect(stderr).toMatch(/plugin "probe"( failed)?: probe\.ts:7:\d+: it kept dsh busy/)
  expect([code, stdout, cli.last().type, cli.has('begun')]).toEqual([0, 'Done.\n', 'turn/end', false])
})

test.for([
  ['a command', command('for (;;);'), '/go'],
  ['a prompt part', `ctx.prompt.add({ name: 'p', text() { for (;;); } })`, 'Go.'],
  ['a regular expression', tool(`/^(a+)+$/.test('a'.repeat(60) + '!')`), 'Go.'],
])('an endless loop in %s fails the run', async ([, body, prompt]) => {
  const { code, stderr } = await (await withPlugin(body, '1')).dsh('--trust', '-p', prompt)
  expect(stderr).toMatch(new RegExp(`${NAMED}it kept dsh busy`))
  expect(code).toBe(1)
})

test('long work is left alone within its timeout, in a program, and under a debugger', async () => {
  const work = 'for (const end = Date.now() + 2500; Date.now() < end; );'
  for (const [body, wrap] of [
    [tool(`${work} return 'counted'`, 'timeout: 60,'), []],
    [tool(`execSync('sleep 2.5'); for (const _ of [1]); return 'counted'`), []],
    [tool(`${work} return 'counted'`), ['env', 'NODE_OPTIONS=--inspect=127.0.0.1:0']],
  ]) {
    const cli = await withPlugin(body, '1')
    await cli.start(['--trust', '-p', 'Go.'], { wrap }).done
    expect(String(cli.provider.requests.at(-1).bytes)).toContain('counted')
  }
})

test.for([
  ['SIGINT', 'a loop', tool('mark(); for (;;);'), 'Go.'],
  ['SIGTERM', 'a regular expression', tool(`mark(); /^(a+)+$/.test('a'.repeat(60) + '!')`), 'Go.'],
  ['SIGTERM', 'execSync', tool(`execSync('touch begun; sleep 600; true')`), 'Go.'],
  ['SIGINT', 'a tool that never settles', tool(`mark(); await ${NEVER}`), 'Go.'],
  ['SIGTERM', 'a command that never settles', command(`mark(); await ${NEVER}`), '/go'],
  ['SIGINT', 'an agent/open that never settles', `ctx.on('agent/open', () => (mark(), ${NEVER}))`, 'Go.'],
  [
    'SIGINT',
    'a handler that exits',
    `process.on('SIGINT', () => process.exit(0)); ${tool('mark(); for (;;);')}`,
    'Go.',
  ],
])('%s ends a run that is held by %s', async ([signal, , body, prompt]) => {
  const cli = await withPlugin(body)
  const run = cli.start(['--trust', '-p', prompt])
  await cli.begun()
  run.kill(signal)
  const { code, stderr } = await run.done
  expect(stderr).toMatch(new RegExp(`${NAMED}.* asked to stop`))
  expect(code).toBe(130)
})

test.for([
  ['agent/turn-pausing', 0, /^Done/],
  ['agent/turn-stopping', 3, /^Done/],
  ['agent/close', 0, /^Done/],
  ['kernel/stopping', 0, /^Done/],
  ['tools/guard', 3, /Blocker/],
])('a listener of %s that never settles does not outlast --max-seconds', async ([event, exit, printed]) => {
  const cli = await withPlugin(`${tool('mark()')}; ctx.on('${event}', () => ${NEVER})`)
  const { code, stdout, stderr } = await cli.dsh('--trust', '--max-seconds', '4', '-p', 'Go.')
  expect(stderr).toMatch(new RegExp(`${NAMED}its listener of ${event} did not return`))
  expect(stdout).toMatch(printed)
  expect([code, cli.has('begun')]).toEqual([exit, event !== 'tools/guard'])
})

test('a server that a plugin holds up stops on SIGTERM', async () => {
  const cli = await withPlugin(command('mark(); for (;;);'))
  const run = cli.start(['--trust', 'rpc'], { stdin: 'pipe' })
  const send = (id, method, params) =>
    run.child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id, method, params })}\n`)
  send(1, 'session.open', {})
  await vi.waitFor(() => expect(run.stdout).toContain('"result"'), { timeout: 60_000 })
  send(2, 'session.send', { id: JSON.parse(/.*"result".*/.exec(run.stdout)[0]).result.id, text: '/go' })
  await cli.begun()
  run.kill('SIGTERM')
  expect((await run.done).stderr).toMatch(new RegExp(`${NAMED}it kept dsh busy when asked to stop`))
})

test('a clean-up that never settles is named, and no other plugin is', async () => {
  const cli = await withPlugin('ctx.effect(() => () => new Promise(() => {}))')
  const { code, stdout, stderr } = await cli.dsh('--trust', '--max-seconds', '4', '-p', 'Go.')
  expect(stderr.match(/plugin ".*/g)).toEqual([expect.stringMatching(`${NAMED}its clean-up did not return`)])
  expect([code, stdout]).toEqual([0, 'Done.\n'])
})

test('a promise that nothing can settle is named at once', async () => {
  const cli = await withPlugin(command('await new Promise(() => {})'))
  const { code, stderr } = await cli.dsh('--trust', '-p', '/go')
  expect(stderr).toMatch(
    new RegExp(`^dsh: ${NAMED}its command "go" waits for something that can never happen[^\n]*\n$`),
  )
  expect(code).toBe(1)
})

test.for([
  ['process.exit(0)', /it called process\.exit\(0\)/],
  ['process.abort()', /it called process\.abort\(\)/],
  [`process.chdir('..')`, /it called process\.chdir/],
  [`process.on('exit', () => { process.exitCode = 0; process.exit(0) }); throw new Error('no')`, /: no/],
])('%s does not pass for a finished run', async ([call, message]) => {
  const cli = await withPlugin(`ctx.on('agent/pre-step', () => { ${call} })`)
  const { code, stderr } = await cli.dsh('--trust', '-p', 'Go.')
  expect(stderr).toMatch(new RegExp(NAMED))
  expect(stderr).toMatch(message)
  expect(code).toBe(1)
})

test('what a plugin prints stays out of JSON output', async () => {
  const cli = await withPlugin(tool(`console.dir('one'); console.table(['two']); process.stdout.write('three')`))
  const { stdout, stderr } = await cli.dsh('--trust', '--output-format', 'json', '-p', 'Go.')
  expect(JSON.parse(stdout).result).toBe('Done.')
  expect(stderr).toMatch(/one[^]*two[^]*three/)
})

test.skipIf(lacksTmux)('in the terminal, keys stop a loop and a command that never settles', async () => {
  const body = `${tool(`process.stdout.write('\\x1b[2Jnoise'); mark(); for (;;);`)}; ${command(`await ${NEVER}`)}`
  const terminal = await startTerminal({ files: filesOf(body), env: { DSH_PLUGIN_BUSY_SECONDS: '0' }, columns: 200 })
  terminal.provider.script({ calls: [['probe', {}]] }, { raw: [], stall: true })
  await terminal.open('--trust')
  await terminal.enter('Go.')
  await vi.waitFor(() => expect(terminal.has('begun')).toBe(true), { timeout: 20_000 })
  await terminal.press('C-c')
  expect(await terminal.settle(/it kept dsh busy when asked to stop/)).toMatch(/Go\.[^]*noise/)
  await terminal.enter('/go')
  await terminal.see('esc interrupts')
  await terminal.press('Escape')
  await terminal.settle(/its command "go" did not return/)
  await terminal.press('C-d')
  expect(await terminal.exited()).toBe(0)
})

test.skipIf(lacksTmux)('the terminal is given back when a plugin cannot be stopped', async () => {
  const files = filesOf(command(`mark(); /^(a+)+$/.test('a'.repeat(60) + '!')`))
  const terminal = await startTerminal({ files, env: { DSH_PLUGIN_BUSY_SECONDS: '0' }, columns: 200 })
  await terminal.open('--trust')
  await terminal.enter('/go')
  await vi.waitFor(() => expect(terminal.has('begun')).toBe(true), { timeout: 20_000 })
  await terminal.press('C-c')
  await terminal.see(new RegExp(NAMED))
  expect(await terminal.exited()).toBe(130)
})

test.skipIf(lacksTmux)('a status that loops is switched off, and a question is no stuck command', async () => {
  const asks = command(`return 'got ' + await ctx.ui.ask(agent, { text: 'Which bird?', choices: ['heron', 'egret'] })`)
  const files = filesOf(`ctx.ui.status('s', () => { for (;;); }); ${asks}`)
  const terminal = await startTerminal({ files, env: { DSH_PLUGIN_BUSY_SECONDS: '1' }, columns: 200 })
  await terminal.open('--trust', '--max-seconds', '0.1')
  await terminal.see(/the status "s" of "probe" is not shown: .*probe\.ts:7/)
  await terminal.enter('/go')
  await terminal.see('Which bird?')
  // Longer than the limit and its grace.
  await new Promise((resolve) => setTimeout(resolve, 4000))
  await terminal.pick('egret')
  expect(await terminal.see('got egret')).not.toContain('did not return')
})
