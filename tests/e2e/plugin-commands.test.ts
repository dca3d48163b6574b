// The subcommands and flags that a user's plugin adds, through the built command.
import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { definePlugin } from 'dsh'
import { startCli } from '../support/cli.ts'
import { startDsh } from '../support/harness.ts'

const plugin = (body) => `import { appendFileSync } from 'node:fs'
import { definePlugin, DshError } from 'dsh'
export default definePlugin({ name: 'p', inject: ['cli', 'prompt'], apply(ctx) {
  appendFileSync(ctx.kernel.dirs.home + '/mounts', 'x')
  ${body}
} })`

const BIRDS = plugin(`
  const mood = ctx.cli.flag({ name: 'mood', value: '<word>', description: 'The mood', choices: ['calm', 'sunny'] })
  const early = mood()
  ctx.on('agent/input', (_, input) => void appendFileSync(ctx.kernel.dirs.home + '/mood', String(early)))
  ctx.cli.command({
    name: 'hello', usage: '<who>', description: 'Greet', examples: ['dsh hello heron'],
    flags: [{ name: 'times', short: 'n', value: '<n>', description: 'How often', number: { min: 1 }, default: 1 }],
    run: ({ args, flags }) => ('Ahoy, ' + args[0] + '. ').repeat(flags.times) + (mood() ?? ''),
  })
  ctx.cli.command({ name: 'birds count', description: 'Count', run: () => 7 })
  ctx.cli.command({ name: 'birds lose', description: 'Lose', run() { throw new Error('flown') } })`)

/** The plugin is the user's own, or with `project` the project's. */
async function withPlugin(source = BIRDS, project = false) {
  const cli = await startCli({ files: project ? { 'dsh.yaml': 'plugins: { p: { use: ./p.ts } }' } : {} })
  const file = join(project ? cli.cwd : cli.root, 'p.ts')
  cli.put(file, source)
  if (!project) cli.configure({ plugins: { p: { use: file } } })
  const inHome = (name) => (cli.has(join(cli.env.HOME, name)) ? cli.get(join(cli.env.HOME, name)) : '')
  const tab = async (line) => (await cli.dsh('completion', 'bash', `--line=${line}`)).stdout
  return { ...cli, file, inHome, tab }
}

test('a subcommand gets its arguments and flags, gives the exit code, and its plugin starts once', async () => {
  const { dsh, inHome, provider } = await withPlugin()
  expect(await dsh('--mood', 'calm', 'hello', 'heron', '-n', '2', '--preset', 'minimal')).toEqual({
    code: 0,
    stdout: 'Ahoy, heron. Ahoy, heron. calm\n',
    stderr: '',
  })
  expect(inHome('mounts')).toBe('x')
  expect(await dsh('birds', 'count')).toEqual({ code: 7, stdout: '', stderr: '' })
  expect(await dsh('birds', 'lose')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/"p": .*p\.ts:\d+.*flown/),
  })
  for (const [line, advice] of [
    ['hello', "missing required argument 'who'\nSee: dsh hello --help"],
    ['hello heron --times 0', 'of at least 1'],
    ['hello heron -p', "unknown option '-p'"],
    ['helo heron', 'did you mean "hello"?'],
    ['birds cuont', 'Did you mean count?'],
    ['-p hi --moood calm', 'Did you mean --mood?'],
    ['-p hi --mood suny', 'did you mean "sunny"?'],
    ['hi there', 'needs a terminal'],
  ]) {
    expect(await dsh(...line.split(' ')), line).toMatchObject({ code: 2, stderr: expect.stringContaining(advice) })
  }
  expect(provider.requests).toEqual([])
})

test("a flag is known as its plugin starts, and is no part of the prompt; after -p a command's name is", async () => {
  const { dsh, inHome, provider } = await withPlugin()
  provider.script({ text: 'Hi.' })
  expect(await dsh('-p', 'hello', '--mood', 'sunny', 'heron')).toMatchObject({ code: 0, stdout: 'Hi.\n' })
  expect([inHome('mood'), inHome('mounts')]).toEqual(['sunny', 'x'])
  expect(JSON.stringify(provider.requests)).toContain('hello heron')
  expect((await dsh('--mood', 'calm', 'plugin', 'list', '--json')).stdout).toContain('"id": "p"')
})

test('the help and Tab know them, and run the plugin again only when it has changed', async () => {
  const { dsh, inHome, tab, put, file, configure } = await withPlugin()
  expect(await tab('dsh hel')).toBe('words\n')
  expect((await dsh('--help')).stdout).toMatch(
    /--mood <word> +The mood[^]*From plugins:\n +hello .*<who> +Greet\n +birds/,
  )
  expect((await dsh('hello', '--help')).stdout).toMatch(/^Usage: dsh hello [^]*-n, --times <n>[^]*dsh hello heron\n$/)
  expect([await tab('dsh hel'), await tab('dsh --mood s')]).toEqual(['words\nhello\tGreet\n', 'words\nsunny\t\n'])
  expect(inHome('mounts')).toBe('x')

  put(file, BIRDS.replace('Greet', 'Salute\\u001b[2J'))
  expect((await dsh('--help')).stdout).toContain('Salute␛[2J')
  configure({})
  expect((await dsh('--help')).stdout + (await tab('dsh hel'))).not.toContain('hello')
})

test('an untrusted project adds nothing, and a command that is held back never becomes a prompt', async () => {
  const { dsh, inHome, tab, put, file } = await withPlugin(BIRDS, true)
  expect((await dsh('--help')).stdout).not.toContain('hello')
  expect((await dsh('-p', 'hi', '--mood', 'calm')).stderr).toMatch(/not trusted[^]*unknown option '--mood'/)
  expect((await dsh('hello', 'heron')).stderr).toContain('run `dsh trust`')
  expect(inHome('mounts')).toBe('')

  await dsh('trust')
  expect((await dsh('hello', 'heron')).stdout).toBe('Ahoy, heron. \n')
  const refused = (why) => ({ code: 2, stderr: expect.stringMatching(RegExp(`${why}[^]*"p", which is not loaded`)) })
  expect(await dsh('hello', 'heron', '--safe-mode')).toMatchObject(refused('safe mode'))
  put(file, `${BIRDS}\n// changed`)
  expect(await dsh('hello', 'heron')).toMatchObject(refused('not trusted'))
  expect(await tab('dsh hel')).toBe('words\n')
  put(file, plugin("throw new Error('broken')"))
  expect(await dsh('hello', 'heron', '--trust')).toMatchObject(refused('broken'))
  rmSync(join(file, '../dsh.yaml'))
  expect((await dsh('hello', 'heron')).stderr).toContain('needs a terminal')
})

test("dsh's own names win, with a warning, and the rest of the plugin works", async () => {
  const { dsh } = await withPlugin(
    plugin(`const model = ctx.cli.flag({ name: 'model', value: '<m>', description: 'x' })
    const token = ctx.cli.flag({ name: 'no-token', description: 'x' })
    for (const name of ['doctor', 'sessions tag', 'print']) ctx.cli.command({ name, description: 'x', run: () => 'mine' })
    ctx.cli.command({ name: 'login', description: 'x', run: () => [model(), token()].join() })`),
  )
  const { stdout, stderr } = await dsh('login', '--model', 'local/m', '--no-token')
  expect(stdout).toBe(',true\n')
  expect(stderr.match(/(?<=dsh has its own ")[^"]+/g)).toEqual(['--model', 'doctor', 'sessions', 'print'])
})

test('with a broken dsh.yaml, the help and the commands that mend it still work', async () => {
  const { dsh, put, env, file, get } = await withPlugin()
  const config = join(env.DSH_HOME, 'dsh.yaml')
  put(config, `plugins:\n  p: { use: ${file}, scoep: host }\n`)
  const cause = expect.stringContaining('unknown key "scoep"')
  expect(await dsh('--help')).toMatchObject({ code: 0, stdout: expect.stringContaining('Usage: dsh'), stderr: cause })
  expect(await dsh('hello', 'heron')).toMatchObject({ code: 2, stderr: cause })
  expect(await dsh('doctor')).toMatchObject({ code: 1, stdout: cause })
  expect((await dsh('trust')).code).toBe(0)
  expect((await dsh('plugin', 'remove', 'p', '--user')).code).toBe(0)
  expect(get(config)).toBe('')
})

test('a reload gives a flag its value again, and unloading takes the command and the flag away', async () => {
  const seen = []
  const probe = definePlugin({
    name: 'probe',
    inject: ['cli'],
    apply(ctx) {
      seen.push(ctx.cli.flag({ name: 'tag', value: '<n>', description: 'x', repeat: true, number: {} })())
      ctx.cli.command({ name: 'hello', description: 'x', run: () => 5 })
    },
  })
  const dsh = await startDsh({ plugins: [probe], words: ['--tag', '1', 'go', '--other', '--tag=2', '--', '--tag=3'] })
  const { scope } = await dsh.open()
  const hello = () => dsh.ctx.serial('control/main', { command: 'hello', args: [], flags: {} })
  await dsh.ctx.kernel.reload(['probe'])
  expect([seen.join(' '), await hello()]).toEqual(['1,2 1,2', { exit: 5 }])
  dsh.settings.plugins.probe = false
  await dsh.ctx.kernel.reload()
  expect([scope.get('cli').list(scope), await hello()]).toEqual([{ commands: [], flags: [] }, undefined])
})

test.each([
  ['command', { name: 'Hello!' }, 'needs a name such as'],
  ['command', { usage: '[a] <b>' }, 'needs a "usage"'],
  ['command', { flags: [1, 2].map(() => ({ name: 'a', description: '' })) }, 'has a flag twice'],
  ['flag', { name: '--mood' }, 'without "--"'],
  ['flag', { choices: ['a'] }, 'needs a "value"'],
])('a %s with %j fails its plugin, with the cause', async (kind, given, cause) => {
  const apply = (ctx) => ctx.cli[kind]({ name: 'a', description: 'x', run() {}, ...given })
  const dsh = await startDsh({ plugins: [{ name: 'probe', inject: ['cli'], apply }] })
  await dsh.open()
  expect(dsh.logs.join()).toContain(cause)
})
