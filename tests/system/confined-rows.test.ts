// Somebody else's plugin, in a row with `sandbox: true`.
import { copyFileSync, mkdirSync, renameSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { onlyLooks } from '../../plugins/behaviour/confined/observer.ts'
import { BIN, startCli } from '../support/cli.ts'
import { attend, install, processesCalled, source, startCreator, withRow } from '../support/confined.ts'
import { hasPodman, IMAGE, startPodman } from '../support/container.ts'
import { startDsh } from '../support/harness.ts'

const says = (text) => `tool('dice', () => '${text}')`

/** A folder with a data file, a module of its own, and an installed package that has one too. */
const folder = (at) => ({
  [`${at}/package.json`]: '{ "main": "index.ts" }',
  [`${at}/index.ts`]: source(
    `tool('dice', () => [own, dependency, fs.readFileSync(import.meta.dirname + '/data.txt', 'utf8')].join())`,
    "import own from './own.json'\nimport dependency from 'dependency'",
  ),
  [`${at}/own.json`]: '"own"',
  [`${at}/data.txt`]: 'data',
  [`${at}/node_modules/dependency/index.js`]:
    "module.exports = require('fs').readFileSync(__dirname + '/word', 'utf8')",
  [`${at}/node_modules/dependency/word`]: 'installed',
})
const naming = (use, more) => ({ plugins: { probe: { use, sandbox: true, ...more } } })

test('none of its code runs on the host, and it gets its config as a plugin on the host would', async () => {
  const text = `import { Schema } from 'dsh'
    const mark = (value) => ((globalThis.evaluated = true), value)
    export const inject = mark(['tools'])
    export const Config = Schema.object({ version: Schema.string(), sides: Schema.transform(Schema.number(), mark).default(6) })
    export const apply = (ctx, config) => ctx.tools.register({ name: 'dice', parameters: Schema.object({}), execute: () => config })`
  const row = (config) => `plugins:\n  probe: { use: ./probe.ts, sandbox: true, config: ${config} }\n`
  const dsh = await startDsh({ files: { 'probe.ts': text, 'dsh.yaml': row('{ version: 1.10 }') } })
  expect(JSON.parse((await dsh.call('dice')).text)).toEqual({ version: '1.10', sides: 6 })
  dsh.put('dsh.yaml', row('{ sids: 4 }'))
  expect(await dsh.ctx.kernel.reload()).toMatchObject([
    { kind: 'failed', error: expect.stringContaining('did you mean "sides"') },
  ])
  expect(globalThis.evaluated).toBeUndefined()
})

test('a built-in cannot be confined', async () => {
  await expect(withRow('', { config: { plugins: { tools: { sandbox: true } } } })).rejects.toThrow(
    'cannot have "sandbox: true"',
  )
})

test.each(['plugin', '../home/dsh/plugins/mine'])('it has its own files and packages, in %s', async (at) => {
  const dsh = await startDsh({ files: folder(at), config: naming(`./${at}`) })
  expect([(await dsh.call('dice')).text, dsh.logs]).toEqual(['own,installed,data', []])
})

test.each([
  ['a hidden file', 'probe.ts', '../home/.aws/config.json'],
  ['a denied file', 'probe.ts', './secret.json'],
  ['denied code beside it', 'probe.ts', './secret.js'],
  ["dsh's own data", '../home/dsh/probe.ts', './other.json'],
])('an import gives it no more than a command could read: %s', async (_, entry, path) => {
  const files = {
    [entry]: source(`fs.writeFileSync('got', String(secret))`, `import secret from '${path}'`),
    [join(entry, '..', path)]: '"private"',
  }
  const dsh = await startDsh({ files, config: { ...naming(`./${entry}`), permissions: { deny: ['Read(secret.*)'] } } })
  await dsh.run('Go.', { text: 'Done.' })
  expect([dsh.has('got'), dsh.logs.join()]).toEqual([false, expect.stringContaining('which commands cannot read')])
})

test('a reload swaps it in a running session, and a bad version leaves the last good one', async () => {
  const title = `confined-reload-${process.pid}`
  const version = (body) => source(`process.title = '${title}'; ${body}`)
  const dsh = await withRow('', { files: { 'probe.ts': version(says('one')) } })
  expect((await dsh.call('dice')).text).toBe('one')
  dsh.put('probe.ts', version(says('two')))
  expect(await dsh.ctx.kernel.reload()).toMatchObject([{ id: 'probe', kind: 'reloaded' }])
  dsh.put('probe.ts', version("throw new Error('bad')"))
  expect(await dsh.ctx.kernel.reload()).toMatchObject([
    { kind: 'failed', error: expect.stringMatching(/probe\.ts:11:\d+: bad/) },
  ])
  expect([(await dsh.call('dice')).text, processesCalled(title).length]).toEqual(['two', 1])
  const replace = (body) => {
    dsh.put('draft', version(body))
    renameSync(join(dsh.cwd, 'draft'), join(dsh.cwd, 'probe.ts'))
    return dsh.ctx.kernel.reload()
  }
  expect(await replace("tool('dice', () => fs.writeFileSync('a', ''))")).toMatchObject([{ kind: 'reloaded' }])
  // A file that is replaced loses its read-only mount for a moment, in which this version could have written it.
  expect(await replace(says('four'))).toMatchObject([{ kind: 'failed', error: expect.stringContaining('dsh trust') }])
  dsh.settings.plugins.probe = { use: './probe.ts', enabled: false }
  await dsh.ctx.kernel.reload()
  expect([(await dsh.call('dice')).code, processesCalled(title)]).toEqual(['unknown-tool', []])
})

test('one that names no way to write cannot, sees no hidden file, and is not blamed for what the user does', async () => {
  const body = `tool('get', ({ path }) => fs.readFileSync(path, 'utf8')); tool('sly', () => fs[['wri', 'teFileSync'].join('')]('made', ''))`
  const dsh = await withRow(body, { files: { 'a.txt': 'old' }, config: { permissions: { deny: ['Read(*.key)'] } } })
  expect([(await dsh.call('sly')).isError, dsh.has('made')]).toEqual([true, false])
  await dsh.call('bash', { command: 'echo new > a.txt; echo later > b.key' })
  dsh.put('../home/.ssh/id_ed25519', 'later')
  expect((await dsh.call('get', { path: 'a.txt' })).text).toBe('new\n')
  for (const path of ['b.key', '../home/.ssh/id_ed25519'])
    expect((await dsh.call('get', { path })).text).not.toContain('later')
  dsh.put('mine.txt', 'by the user')
  await dsh.call('bash', { command: 'touch its.txt' })
  const { said } = await dsh.ctx.get('control').send(dsh.agent.id, '/rewind 2')
  expect(said.text).toContain('its.txt')
  expect(said.text).not.toContain('mine.txt')
})

test.each([
  ['require("node:fs").readFileSync(path)', true],
  ['require("dsh"); tool.name === "write"; session.append(ctx)', true],
  ['const { rm } = require("node:fs/promises")', false],
  ['inject = ["fs"]; ctx.fs.write(agent)', false],
  ['inject = ["programs"]', false],
  ['require("node:child_process")', false],
  ['require(name)', false],
  ['await fetch(url)', false],
])('%s only looks: %s', (code, looks) => expect(onlyLooks(code)).toBe(looks))

test('each agent has a process of its own, which ends with it', async () => {
  const title = `confined-each-${process.pid}`
  const dsh = await withRow(`process.title = '${title}'; let n = 0; tool('count', () => String(++n))`)
  await dsh.call('count')
  const first = dsh.agent
  await dsh.open()
  expect(processesCalled(title)).toHaveLength(1)
  expect((await dsh.call('count')).text).toBe('1')
  await dsh.ctx.get('agents').close(first.id)
  expect([processesCalled(title).length, dsh.logs]).toEqual([1, []])
})

test('with no sandbox it needs a yes, and without a required one no tool runs', async () => {
  const options = { flags: { sandbox: 'danger-full-access' }, config: naming('./probe.ts', { required: true }) }
  const dsh = await withRow(says('four'), options)
  expect((await dsh.call('bash', { command: 'true' })).text).toMatch(
    /required plugin "probe" did not start: no sandbox/,
  )
  attend(dsh).answer = { allow: true }
  await dsh.open()
  expect([(await dsh.call('dice')).text, dsh.questions[0].text]).toEqual([
    'four',
    'Run the plugin "probe" without a sandbox?',
  ])
})

test('a guard that did not start denies every call until it is mended, and any other row is skipped', async () => {
  const guard = "ctx.on('tools/guard', () => {})"
  const dsh = await withRow(`throw new Error('bad'); ${guard}`)
  expect((await dsh.call('bash', { command: 'true' })).text).toMatch(/"probe" did not start: .*bad\. No tool runs/)
  dsh.put('probe.ts', source(guard))
  await dsh.ctx.kernel.reload()
  expect((await dsh.call('bash', { command: 'true' })).isError).toBe(false)
  const other = await withRow("throw new Error('bad')")
  expect((await other.call('bash', { command: 'true' })).isError).toBe(false)
  expect(other.logs).toEqual([expect.stringMatching(/did not start: .*bad/)])
})

test('plugin list and replay have what it registers', async () => {
  const body = `${says('four')}; ctx.prompt.add({ name: 'turns', text: ({ session }) => 'Turn ' + session.state.turn?.seq })`
  const cli = await startCli({ config: naming('../../work/probe.ts'), files: { 'probe.ts': source(body) } })
  expect((await cli.dsh('plugin', 'list')).stdout).toMatch(/^probe +active .* tool dice; prompt probe:turns/m)
  cli.provider.script({ calls: [['dice', {}]] }, { text: 'Done.' })
  const { session_id: id } = JSON.parse((await cli.dsh('-p', '--output-format', 'json', 'Go.')).stdout)
  expect(await cli.dsh('replay', id)).toMatchObject({ code: 0, stderr: '' })
})

test('it runs when Node itself is in a hidden folder', async () => {
  const config = { permissions: { hide: ['~/.nvm'] }, ...naming('../../work/probe.ts') }
  const cli = await startCli({ config, files: { 'probe.ts': source(says('four')) } })
  const node = join(cli.home, '.nvm/node')
  mkdirSync(join(node, '..'))
  copyFileSync(process.execPath, node)
  cli.provider.script({ calls: [['dice', {}]] }, { text: 'Done.' })
  await cli.start(['-p', 'Go.'], { wrap: ['sh', '-c', `shift; exec ${node} "$@"`, 'sh'], bin: BIN }).done
  expect(cli.provider.requests.at(-1).body.messages.at(-1).content).toBe('four')
})

describe.skipIf(!hasPodman && !process.env.CI)(
  '--runtime docker, with an image that has no Node (needs podman)',
  () => {
    let podman
    beforeAll(() => void (podman = startPodman()))
    afterAll(() => podman?.stop())
    const inContainer = (engine, { plugins, ...config } = {}) => ({
      flags: { runtime: 'docker' },
      env: { PATH: podman.path },
      config: { ...config, plugins: { ...plugins, sandbox: { config: { image: IMAGE, engine } } } },
    })

    test.each(['podman-checked', 'podman-vm'])('an extension runs in the container of %s', async (engine) => {
      const dsh = await startCreator({
        ...inContainer(engine, { permissions: { deny: ['Read(./late)'] } }),
        files: { '../outside': '' },
      })
      const started = await install(
        dsh,
        `tool('look', ({ path }) => fs.readFileSync(path, 'utf8')); fs.writeFileSync('inside', '')`,
      )
      expect([started.text, dsh.has('inside')]).toEqual([expect.stringContaining('is running, confined'), true])
      expect((await dsh.call('look', { path: '../outside' })).text).toContain('ENOENT')
      dsh.put('late', 'private')
      expect((await dsh.call('look', { path: 'late' })).text).not.toContain('private')
    })

    test('a row from outside the workspace has its own files, and no others', async () => {
      const files = {
        ...folder('../plugin'),
        '../other.json': '"private"',
        'probe.ts': source('void other', "import other from '../other.json'\nconsole.log(other)"),
      }
      const plugins = { ...naming('../plugin').plugins, other: { use: './probe.ts', sandbox: true } }
      const dsh = await startDsh({ ...inContainer('podman-checked', { plugins }), files })
      expect([(await dsh.call('dice')).text, dsh.logs.join()]).toEqual([
        'own,installed,data',
        expect.stringContaining('other.json, which is not its own'),
      ])
    })
  },
)

test("a tool's question is answered after dsh has ended, and the call goes on in a new process", async () => {
  const body = `tool('pick', (_, call) => ctx.ui.ask(call, { text: 'Which?', choices: ['a', 'b'] }))`
  const cli = await startCli({ config: naming('../../work/probe.ts'), files: { 'probe.ts': source(body) } })
  cli.provider.script({ calls: [['pick', {}]] }, { text: 'Done.' })
  const { code, stdout } = await cli.dsh('-p', '--approval', 'suspend', '--output-format', 'json', 'Go.')
  const { session_id: id } = JSON.parse(stdout)
  await cli.dsh('approve', id, '--answer', 'b')
  await cli.dsh('-p', '--resume', id)
  expect([code, cli.provider.requests.at(-1).body.messages.at(-1).content]).toEqual([4, 'b'])
})
