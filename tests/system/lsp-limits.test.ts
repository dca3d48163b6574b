// What a language server may do and say, and how long it lives.
import { execFileSync } from 'node:child_process'
import { symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test, vi } from 'vitest'
import { startCli } from '../support/cli.ts'
import { attend } from '../support/confined.ts'
import { makeFolders, textOf } from '../support/harness.ts'
import { startToy, toyServer } from '../support/lsp.ts'
import { say } from '../support/rewinding.ts'

const soon = (check) => vi.waitFor(check, { timeout: 60_000, interval: 20 })
const write = (path, content) => ({ calls: [['write', { path, content }]] })
const done = { text: 'Done.' }

test('a server that publishes with no version, and nonsense besides', async () => {
  const dsh = await startToy({ 'a.toy': 'BAD old\none\n' }, { mode: 'push' })
  expect(await dsh.edit('a.toy', 'one', 'NONSENSE\nBAD new')).toEqual(['a.toy:3: bad new'])
  expect(await dsh.edit('a.toy', 'BAD new', '')).toEqual([])
})

test.each(['workspace-write', 'danger-full-access'])(
  'in %s it cannot write the workspace, and has no proxy',
  async (sandbox) => {
    const dsh = await startToy({}, { config: { permissions: { sandbox } } })
    attend(dsh)
    const script =
      'touch litter; echo a > $TMPDIR/a && mkdir $XDG_CACHE_HOME && echo scratch; env | grep -ci _proxy=; grep -c : /proc/net/dev'
    expect(await dsh.write('a.toy', `RUN ${script}`)).toEqual([
      expect.stringMatching(/Read-only file system scratch 0 1$/),
    ])
    expect([dsh.has('litter'), dsh.questions]).toEqual([false, []])
    await dsh.ctx.get('agents').close(dsh.agent.id)
    expect(dsh.logs.join()).not.toContain('this session left')
  },
)

test('it works in read-only mode', async () => {
  const dsh = await startToy(
    { 'a.toy': 'SEE b.toy', 'b.toy': 'here' },
    { config: { permissions: { sandbox: 'read-only' } } },
  )
  expect(await dsh.lsp('references', 'a.toy', 'SEE')).toBe('b.toy:1:here')
})

test("it does not make the user's changes the agent's, and sees a rewind", async () => {
  const dsh = await startToy({ 'a.toy': 'one\n', 'notes.txt': 'first' })
  const sandboxes = []
  dsh.ctx.on('sandbox/started', (sandbox) => void sandboxes.push(sandbox))
  await dsh.call('bash', { command: 'true' })
  expect(await dsh.edit('a.toy', 'one', 'two')).toEqual([])
  const meanwhile = () => (dsh.put('notes.txt', 'mine'), { calls: [['bash', { command: 'true' }]] })
  await dsh.run(
    'Go.',
    { calls: [['edit', { path: 'a.toy', old_string: 'two', new_string: 'BAD x' }]] },
    meanwhile,
    done,
  )
  expect([dsh.pids().length, sandboxes.map((one) => one.busy())]).toEqual([1, [false]])
  await say(dsh, '/rewind 1 yes')
  expect([dsh.get('a.toy'), dsh.get('notes.txt')]).toEqual(['two\n', 'mine'])
  expect(await dsh.edit('a.toy', 'two', 'BAD x')).toEqual(['a.toy:1: bad x'])
})

test.each([
  [{ deny: ['Bash'] }, 'Bash'],
  [{ ask: ['Bash'] }, 'Bash'],
  [{ deny: ['Bash(node:*)'] }, 'node'],
])('none starts under %j', async (permissions, reason) => {
  const dsh = await startToy({}, { config: { permissions } })
  attend(dsh)
  expect(await dsh.write('a.toy', 'BAD x')).toEqual([])
  expect(await dsh.lsp('references', 'a.toy', 'x')).toMatch(new RegExp(`was not started: .*${reason}`))
  expect([dsh.pids(), dsh.questions]).toEqual([[], []])
})

test('a subagent that may not run commands starts none', async () => {
  const dsh = await startToy({
    '.claude/agents/scribe.md': '---\nname: scribe\ndescription: Writes.\ntools: Write\n---\nWrite.',
  })
  await dsh.run(
    'Go.',
    { calls: [['subagent', { prompt: 'Write.', agent: 'scribe' }]] },
    write('a.toy', 'BAD x'),
    done,
    done,
  )
  expect([dsh.get('a.toy'), dsh.pids()]).toEqual(['BAD x', []])
})

test.each([
  ['workspace-write', true, []],
  ['danger-full-access', false, []],
  ['danger-full-access', true, ['a.toy:1: bad x']],
])('with no sandbox, in %s, with unconfined: %s', async (sandbox, unconfined, errors) => {
  const folders = makeFolders({ '../bin/bwrap': '#!/bin/sh\nexit 1\n' })
  execFileSync('chmod', ['+x', join(folders.root, 'bin/bwrap')])
  const env = { PATH: `${folders.root}/bin:${process.env.PATH}` }
  const dsh = await startToy({}, { folders, env, lsp: { unconfined }, config: { permissions: { sandbox } } })
  expect(await dsh.write('a.toy', 'BAD x')).toEqual(errors)
  expect(dsh.pids()).toHaveLength(errors.length)
})

test('what it says is bounded and redacted, and leaves out files that may not be read', async () => {
  const secret = 'q8Zt41LmXw72PbnK0vRd55aa'
  const files = { '.env': `TOKEN=${secret}\n`, 'private/x.toy': 'hush\n', 'b.toy': `key ${secret}\n` }
  const dsh = await startToy(files, { config: { permissions: { deny: ['Read(private/**)', 'Read(**/*.key)'] } } })
  symlinkSync('private/x.toy', join(dsh.cwd, 'link.toy'))
  const many = await dsh.write(
    'many.toy',
    Array.from({ length: 40 }, (_, n) => `BAD ${n} ${'x'.repeat(5000)}`).join('\n'),
  )
  expect([many.length, many.at(-1), many[0].length < 350]).toEqual([11, 'and 30 more, in many.toy', true])
  dsh.put('late.key', 'hush')
  const said = await dsh.write(
    'a.toy',
    `RUN printf %0280d; cat b.toy\nRUN cat private/x.toy late.key\nSEE private/x.toy\nSEE link.toy\nSEE b.toy`,
  )
  expect(said).toHaveLength(2)
  expect(said.join()).not.toMatch(/hush|q8Zt/)
  expect(await dsh.lsp('references', 'a.toy', 'SEE')).toMatch(/^b.toy:1:key (?!q8Zt).*$/)
})

test('each root has a server, which subagents share, and which ends with the session', async () => {
  const dsh = await startToy({ 'one/toy.json': '', 'two/toy.json': '' })
  await dsh.run('Go.', { calls: [['subagent', { prompt: 'Write.' }]] }, write('one/deep/a.toy', 'ROOT'), done, done)
  expect(textOf(dsh.model.requests[2].messages.at(-1))).toContain(`root file://${dsh.cwd}/one`)
  const pids = dsh.pids()
  expect(await dsh.write('one/b.toy', 'BAD x')).toEqual(['one/b.toy:1: bad x'])
  expect([pids.length, dsh.pids()]).toEqual([1, pids])
  expect(await dsh.write('two/a.toy', 'ROOT')).toEqual([`two/a.toy:1: root file://${dsh.cwd}/two`])
  expect(dsh.pids()).toHaveLength(2)
  await dsh.ctx.get('agents').close(dsh.agent.id)
  expect(dsh.pids()).toEqual([])
})

test('one that is idle stops, one that was killed comes back, and neither forgets what is old', async () => {
  const dsh = await startToy({}, { lsp: { idleSeconds: 1 } })
  expect(await dsh.write('a.toy', 'BAD x\none')).toEqual(['a.toy:1: bad x'])
  await soon(() => expect(dsh.pids()).toEqual([]))
  expect(await dsh.edit('a.toy', 'one', 'BAD y\ntwo')).toEqual(['a.toy:2: bad y'])
  for (const pid of dsh.pids()) process.kill(Number(pid), 'SIGKILL')
  expect(await dsh.edit('a.toy', 'two', 'BAD z')).toEqual(['a.toy:3: bad z'])
})

test("a project's server needs trust, doctor lists it, and it does not outlive a killed dsh", async () => {
  const { toy, pids } = toyServer()
  const languageServers = { toy, zig: { command: ['no-zls'], extensions: ['zig'] } }
  const cli = await startCli({
    files: { 'dsh.yaml': JSON.stringify({ languageServers }) },
    config: { plugins: { lsp: { config: { waitSeconds: 60 } } } },
  })
  cli.provider.script(write('a.toy', 'BAD x'), done)
  expect((await cli.dsh('-p', 'Go.')).code).toBe(0)
  expect(JSON.stringify(cli.provider.requests.at(-1))).not.toContain('bad x')
  const { stdout } = await cli.dsh('doctor', '--trust')
  expect(stdout).toMatch(/^ok +lsp +toy: .*language-server.mjs pull/m)
  expect(stdout).toMatch(/^note +lsp +zig: no language server was found.*\n +Fix: install no-zls/m)

  cli.provider.script(write('b.toy', 'AWAIT never'), done)
  const run = cli.start(['--trust', '-p', 'Go.'])
  await soon(() => expect(pids()).toHaveLength(1))
  run.kill('SIGKILL')
  await soon(() => expect(pids()).toEqual([]))
})
