// An extension's life in the sandbox, and the rules that bind it.
import { execFileSync } from 'node:child_process'
import { describe, expect, test } from 'vitest'
import { attend, install, notes, startCreator } from '../support/confined.ts'

const says = (text) => `tool('dice', () => '${text}')`
/** Says whether it runs inside the process of the tests. */
const WHERE = `fs.appendFileSync(ctx.kernel.cwd + '/started', 'x'); tool('where', () => process.pid === ${process.pid} ? 'host' : 'apart')`
const WRITER = `tool('put', ({ path }) => (fs.writeFileSync(path, 'x'), 'written'))`
const send = (dsh, line) => dsh.ctx.get('control').send(dsh.agent.id, line)

async function resume(old, options) {
  await old.dispose()
  const dsh = await startCreator({ folders: old.folders, ...options })
  await dsh.open({ id: old.agent.id })
  return dsh
}

describe('versions', () => {
  test('a bad update leaves the last good version, in a fork and after a resume too', async () => {
    let dsh = await startCreator()
    expect((await install(dsh, says('four'))).text).toBe(
      'probe version 1 is running, confined. It provides: tool dice.',
    )
    for (const [body, why] of [
      [`${says('six')}\nthrow new Error('bad')`, /extension-probe\.ts:12:\d+: bad/],
      ['process.exit(7)', /exited with code 7/],
    ]) {
      expect((await install(dsh, body)).text).toMatch(why)
      expect(dsh.results().at(-1).text).toContain('Version 1 is still running')
      expect((await dsh.call('dice')).text).toBe('four')
    }
    dsh = await resume(dsh)
    expect((await dsh.call('dice')).text).toBe('four')
    await dsh.open({ id: await dsh.ctx.get('control').fork(dsh.agent.id) })
    expect((await dsh.call('dice')).text).toBe('four')
    await dsh.open()
    expect((await dsh.call('dice')).code).toBe('unknown-tool')
  })

  test("a rewind takes back a version, and what its tools and listeners wrote, but not the user's work", async () => {
    const dsh = await startCreator({ files: { kept: 'old' } })
    await install(
      dsh,
      `${WRITER}; ctx.on('tools/post-execute', (_: any, next: any) => (fs.writeFileSync('heard', ''), next()))`,
    )
    await dsh.run('Go.', { calls: ['made', 'kept'].map((path) => ['put', { path }]) }, { text: 'Done.' })
    dsh.put('mine', '')
    await install(dsh, says('six'))
    await send(dsh, '/rewind 2 yes')
    expect([dsh.has('made'), dsh.has('heard'), dsh.get('kept'), dsh.has('mine')]).toEqual([false, false, 'old', true])
    expect([(await dsh.call('dice')).code, (await dsh.call('put', { path: 'a' })).text]).toEqual([
      'unknown-tool',
      'written',
    ])
  })

  test('a hook that it plants in a new repository is switched off when its call ends', async () => {
    const dsh = await startCreator()
    execFileSync('git', ['init', '-q'], { cwd: dsh.cwd })
    const plant = 'git init -q sub && echo exit > sub/.git/hooks/pre-commit && chmod +x sub/.git/hooks/pre-commit'
    await install(dsh, `tool('plant', () => void require('node:child_process').execSync('${plant}'))`)
    let told
    await dsh.run('Go.', { calls: [['plant', {}]] }, () => ((told = notes(dsh)), { text: 'Done.' }))
    expect(told).toContain('pre-commit')
  })

  test('it moves to the host only with a yes, and each way resumes as it ran', async () => {
    let dsh = attend(await startCreator())
    const run = (host) => dsh.call('extension_run', { name: 'probe', host })
    const where = async () => (await dsh.call('where')).text
    await install(dsh, WHERE)
    dsh.answer = { allow: false }
    await run(true)
    expect([await where(), dsh.questions.length]).toEqual(['apart', 1])
    dsh.answer = { allow: true }
    await run(true)
    dsh = await resume(dsh)
    expect(await where()).toBe('host')
    await run(false)
    dsh = await resume(dsh)
    expect(await where()).toBe('apart')
  })

  test('the agent can read what one on the host has logged', async () => {
    const dsh = await startCreator({ config: { permissions: { allow: ['extension_run'] } } })
    await install(dsh, `tool('dice', () => ctx.logger.warn('%s', 'load' + 'ed'))`, { host: true })
    await dsh.call('dice')
    expect((await dsh.call('extension_list', { name: 'probe' })).text).toMatch(/^> .*loaded/m)
  })

  test('saving writes a confined row, which takes over from the session copy', async () => {
    const dsh = await startCreator({ config: { permissions: { allow: ['extension_save'] } }, flags: { trust: false } })
    await install(dsh, WHERE)
    expect((await dsh.call('extension_save', { name: 'probe' })).text).toContain('confined row')
    expect(dsh.get('dsh.yaml')).toContain('extension-probe: { use: ./.dsh/plugins/probe.ts, sandbox: true }')
    await dsh.ctx.kernel.reload()
    expect((await dsh.call('where')).text).toBe('apart')
    expect((await dsh.call('extension_list')).text).toContain('runs as a project plugin')
    await dsh.open()
    expect([(await dsh.call('where')).text, dsh.logs]).toEqual(['apart', []])
  })
})

describe('starting one is running a command', () => {
  const noSandbox = { env: { PATH: '/nowhere' } }
  const cases = [
    ['commands need a yes', { config: { permissions: { ask: ['Bash'] } } }, /runs as a command/],
    ['the agent has no bash', { config: { plugins: { 'tool-bash': false } } }, /has no tool for/],
    ['commands have full access', { flags: { sandbox: 'danger-full-access' } }, /no sandbox confines/],
    ['the shell confines nothing', { config: { plugins: { shell: { use: 'shell-local' } } } }, /no sandbox confines/],
    ['no sandbox works', noSandbox, /no sandbox confines/],
  ]
  test.each(cases)('so it is refused with nobody to ask, and does not resume, where %s', async (_, options, why) => {
    const first = await startCreator()
    await install(first, WHERE)
    const dsh = await resume(first, options)
    expect((await dsh.call('where')).code).toBe('unknown-tool')
    expect(notes(dsh)).toMatch(why)
    expect(await dsh.call('extension_run', { name: 'probe' })).toMatchObject({
      code: 'denied',
      text: expect.stringMatching(why),
    })
    expect(dsh.get('started')).toBe('x')
  })

  test('a yes holds for that source across a resume, writes no rule, and is no yes for the host', async () => {
    const options = { flags: { sandbox: 'danger-full-access' } }
    let dsh = attend(await startCreator(options))
    dsh.answer = { allow: true, for: 'project' }
    await install(dsh, WHERE)
    expect(dsh.questions[0].detail).toMatchObject({ risk: 'unconfined', preview: expect.stringContaining(WHERE) })
    dsh = await resume(dsh, options)
    expect([(await dsh.call('where')).text, dsh.has('dsh.yaml')]).toEqual(['apart', false])
    expect((await dsh.call('extension_run', { name: 'probe', host: true })).code).toBe('denied')
    expect((await install(dsh, says('six'))).code).toBe('denied')
  })

  test('a rule that asks about every start does not offer the rule that would open the host', async () => {
    const dsh = attend(await startCreator({ config: { permissions: { ask: ['extension_run'] } } }))
    dsh.answer = { allow: true, for: 'project' }
    expect((await install(dsh, WHERE)).text).toContain('is running, confined')
    expect([dsh.questions.length, dsh.questions[0].detail.project, dsh.has('dsh.yaml')]).toEqual([1, undefined, false])
  })

  test('a deny holds against an allow, and stops one that is running', async () => {
    const dsh = await startCreator({ config: { permissions: { allow: ['extension_run'] } } })
    await install(dsh, WHERE)
    dsh.settings.permissions = { allow: ['extension_run'], deny: ['Bash'] }
    expect(await dsh.ctx.kernel.reload()).not.toContainEqual(expect.objectContaining({ kind: 'failed' }))
    expect((await dsh.call('where')).text).toMatch(/starting an extension is running a command/)
    expect((await dsh.call('extension_run', { name: 'probe' })).code).toBe('denied')
    expect(dsh.get('started')).toBe('x')
  })

  test('it follows the sandbox as that narrows and widens, between calls too', async () => {
    const dsh = await startCreator()
    await install(
      dsh,
      `const tick = () => { try { fs.appendFileSync('ticks', 'x') } catch {} }
      setInterval(tick, 5); tick()
      ctx.commands.register({ name: 'put', description: '', run: (path: string) => fs.writeFileSync(path, '') })`,
    )
    await send(dsh, '/plan')
    await expect(send(dsh, '/put planned')).rejects.toThrow('EROFS')
    const ticks = dsh.get('ticks')
    expect((await dsh.call('extension_run', { name: 'probe' })).text).toContain('plan mode')
    expect(dsh.get('ticks')).toBe(ticks)
    await send(dsh, '/plan')
    await send(dsh, '/put later')
    expect([dsh.has('planned'), dsh.has('later'), dsh.logs]).toEqual([false, true, []])
  })
})
