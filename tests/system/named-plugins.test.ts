// `--plugin`.
import { expect, test, vi } from 'vitest'
import { startCli } from '../support/cli.ts'
import { startDsh } from '../support/harness.ts'
import { on, putPackage, seen } from '../support/package-layout.ts'
import { pluginSource, PROBE_ROW, probeSource } from '../support/plugin-files.ts'

const PROBE = [{ calls: [['probe', {}]] }, { text: 'Done.' }]
const greeting = (text) => ({
  'hooks/hooks.json': { UserPromptSubmit: on(`sh \${CLAUDE_PLUGIN_ROOT}/a.sh; echo ${text}`) },
  'a.sh': 'echo scripted',
})
const sent = (cli) => JSON.stringify(cli.provider.requests.at(-1).body)

test('it loads code and packages in an untrusted project, trusts nothing else, and a resumed session says what it lacks', async () => {
  const files = {
    'dsh.yaml': 'plugins:\n  theirs: { use: ./theirs.ts }\n',
    'theirs.ts': probeSource('"theirs"'),
    // Its name is a shipped row's too.
    'memory.ts': probeSource('"mine"'),
    'both/index.ts': pluginSource("ctx.prompt.add({ name: 'both', text: 'From the code.' })", { inject: ['prompt'] }),
  }
  const cli = await startCli({ files })
  putPackage(cli, 'both', { ...greeting('hooked'), 'commands/go.md': 'From the command.' })
  cli.provider.script(...PROBE)
  const run = await cli.dsh('-p', '--plugin', 'memory.ts', '--plugin', './both', '/both:go')
  expect([run.code, run.stderr]).toEqual([0, expect.stringContaining('ignores plugins.theirs')])
  expect(cli.provider.requests.at(-1).results).toEqual(['mine'])
  for (const text of ['From the code.', 'From the command.', 'hooked', '"name":"memory"'])
    expect(sent(cli)).toContain(text)

  cli.provider.script({ text: 'Done.' }, { text: 'Done.' })
  const resumed = await cli.dsh('-p', '-c', '--plugin', 'both', 'Again.')
  expect([resumed.code, resumed.stderr]).toEqual([
    0,
    expect.stringContaining(`ran with --plugin ${cli.cwd}/memory.ts, which`),
  ])
  expect(JSON.stringify(cli.provider.requests.at(-1).body.tools)).not.toContain('probe')
  expect((await cli.dsh('-p', '-c', '--plugin', 'both', 'Again.')).stderr).not.toContain('--plugin')
})

test('a plugin that is missing or cannot start fails the run, on a server too', async () => {
  const files = {
    'throws.ts': pluginSource("throw new Error('no tide')"),
    'waits.ts': pluginSource('', { inject: ['tols'] }),
  }
  const cli = await startCli({ files })
  for (const [args, problem] of [
    [['-p', 'Go.', '--plugin', 'gone.ts'], 'gone.ts does not exist'],
    [['-p', 'Go.', '--plugin', 'waits.ts'], 'waits for "tols"'],
    [['rpc', '--plugin', 'throws.ts'], 'no tide'],
    [['-p', 'Go.', '--plugin', ''], 'the path is empty'],
  ])
    expect(await cli.dsh(...args)).toMatchObject({ code: 2, stderr: expect.stringContaining(problem) })
  expect(cli.provider.requests).toEqual([])
})

test('its subcommands and flags work, wherever the flag stands', async () => {
  const body = `const mood = ctx.cli.flag({ name: 'mood', value: '<word>', description: 'The mood' })
    ctx.cli.command({ name: 'hello', usage: '<who>', description: 'Greet', run: ({ args }) => 'Ahoy, ' + args[0] })
    ctx.prompt.add({ name: 'mood', text: () => 'Be ' + mood() })`
  const cli = await startCli({ files: { 'p.ts': pluginSource(body, { inject: ['cli', 'prompt'] }) } })
  expect((await cli.dsh('--plugin', 'p.ts', 'hello', 'you')).stdout).toBe('Ahoy, you\n')
  expect((await cli.dsh('hello', 'you', '--plugin', 'p.ts')).stdout).toBe('Ahoy, you\n')
  expect((await cli.dsh('--plugin', 'p.ts', '--help')).stdout).toContain('Greet')
  for (const args of [
    ['--plugin', 'p.ts', '--mood', 'calm'],
    ['--mood', 'calm', '--plugin', 'p.ts'],
  ]) {
    cli.provider.script({ text: 'Done.' })
    expect((await cli.dsh('-p', 'Go.', ...args)).code).toBe(0)
    expect(sent(cli)).toContain('Be calm')
  }
})

test('naming it is the trust for what the agent wrote earlier, and a configured plugin is mounted once', async () => {
  const cli = await startCli({
    files: {
      'dsh.yaml': PROBE_ROW,
      'probe.ts': probeSource('"once"'),
      'new.txt': pluginSource("console.error('new ran')"),
    },
  })
  await cli.dsh('trust')
  putPackage(cli, 'draft', greeting('hooked'))
  cli.provider.script(
    { calls: [['bash', { command: 'cp new.txt new.ts; cp -r draft pack' }]] },
    { text: 'Done.' },
    ...PROBE,
  )
  await cli.dsh('-p', 'Write a plugin.')
  const run = await cli.dsh('-p', 'Go.', ...['probe.ts', 'new.ts', 'pack'].flatMap((path) => ['--plugin', path]))
  expect([run.code, run.stderr]).toEqual([0, expect.stringContaining('new ran')])
  expect([cli.provider.requests.at(-1).results, sent(cli)]).toEqual([['once'], expect.stringContaining('scripted')])
})

test('under --watch, a save of its code or of its hooks is live', async () => {
  const { folders } = await startDsh({ files: { 'p.ts': probeSource('"first"') } })
  const plugin = [`${folders.cwd}/p.ts`, putPackage(folders, 'pack', greeting('early'))]
  const dsh = await startDsh({ folders, flags: { watch: true, trust: undefined, plugin } })
  const eventually = (check) => vi.waitFor(check, { timeout: 20_000 })
  await dsh.call('bash', { command: 'true' })
  dsh.put('p.ts', probeSource('"second"'))
  await eventually(async () => expect((await dsh.call('probe')).text).toBe('second'))
  putPackage(folders, 'pack', greeting('saved-later'))
  await eventually(async () => (await dsh.run('Go.', { text: 'Done.' }), expect(seen(dsh)).toContain('saved-later')))
})
