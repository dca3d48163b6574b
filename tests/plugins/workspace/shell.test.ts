import { spawn, spawnSync } from 'node:child_process'
import { existsSync } from 'node:fs'
import { once } from 'node:events'
import { join } from 'node:path'
import { buildSync } from 'esbuild'
import { describe, expect, it, onTestFinished } from 'vitest'
import { Transcript } from '../../../plugins/workspace/shell/transcript.ts'
import { runCommand, shellConformance } from '../../support/conformance/shell.ts'
import { startWorld } from '../../support/conformance/world.ts'
import { startDsh } from '../../support/harness.ts'

function isRunning(pid) {
  if (process.platform !== 'linux') return spawnSync('ps', ['-p', `${pid}`]).status === 0
  return /\) [^Z]/.test(spawnSync('cat', [`/proc/${Number(pid)}/stat`], { encoding: 'utf8' }).stdout)
}

async function start(options) {
  const dsh = await startDsh(options)
  const bash = (command, timeout) => dsh.call('bash', timeout ? { command, timeout } : { command })
  return { dsh, bash }
}

const local = { plugins: { shell: { use: 'shell-local' } } }

describe('shell-local', () => {
  shellConformance(() => startWorld({ config: local }))

  it('keeps a background child through a reload, and ends it with the run', async () => {
    const { dsh, bash } = await start({ config: local })
    const pid = (await bash('sleep 60 & echo $!')).text
    expect(await dsh.ctx.kernel.reload(['shell'])).toContainEqual(expect.objectContaining({ kind: 'reloaded' }))
    expect((await bash('echo again')).text).toBe('again\n')
    expect(isRunning(pid)).toBe(true)
    await dsh.dispose()
    expect(isRunning(pid)).toBe(false)
  })

  it('ends what was left running when the process is killed', async () => {
    const { cwd } = await startDsh()
    const contents = `
      import { spawn } from 'node:child_process'
      import { Reaper } from './plugins/workspace/shell/reaper.ts'
      const child = spawn('bash', ['-c', 'trap "" TERM; set -m; sleep 60 & echo $$ $!; wait'], { detached: true })
      new Reaper().add({ agent: 'a', leader: child.pid, outputs: [] })
      child.stdout.pipe(process.stdout)`
    const outfile = join(cwd, 'host.cjs')
    buildSync({
      stdin: { contents, resolveDir: join(import.meta.dirname, '../../..') },
      bundle: true,
      platform: 'node',
      outfile,
    })
    const host = spawn(process.execPath, [outfile])
    onTestFinished(() => void host.kill())
    const pids = String(await once(host.stdout, 'data'))
      .trim()
      .split(' ')
    expect(pids.map(isRunning)).toEqual([true, true])
    host.kill('SIGKILL')
    await expect.poll(() => pids.map(isRunning), { timeout: 10_000 }).toEqual([false, false])
  })

  it('still merges output where no FIFO can be made', async () => {
    const { ctx, open } = await startDsh({ config: local, env: { TMPDIR: '/dev/null/none' } })
    const world = { shell: ctx.get('shell'), agent: await open() }
    expect((await runCommand(world, 'echo a; echo b >&2; echo c')).output).toBe('a\nb\nc\n')
    expect((await runCommand(world, 'if (')).output).toContain('syntax error')
  })
})

describe('bash', () => {
  it('states the exit code or the signal', async () => {
    const { bash } = await start()
    expect(await bash('true')).toMatchObject({ isError: false, text: '[No output]', meta: { exitCode: 0 } })
    const failed = { isError: true, code: 'exit', text: 'a\n[Exit code 3]', meta: { exitCode: 3 } }
    expect(await bash('printf a; exit 3')).toMatchObject(failed)
    expect(await bash('kill -TERM $$')).toMatchObject({ isError: true, text: '[Killed by SIGTERM]' })
    expect((await bash('sleep .05; echo ok', 1e12)).text).toBe('ok\n')
  })

  it('keeps the output so far on a timeout', async () => {
    const { bash } = await start()
    expect(await bash('echo begun; sleep 60', 0.5)).toMatchObject({
      code: 'timeout',
      text: expect.stringMatching(/^begun\n/),
    })
  })

  it('streams output, and keeps it on a cancel', async () => {
    const dsh = await startDsh()
    dsh.ctx.on('tools/progress', () => void dsh.agent.cancel(dsh.ctx))
    await dsh.run('Go.', { calls: [['bash', { command: 'echo begun; sleep 60' }]] })
    expect(dsh.results()[0]).toMatchObject({ isError: true, text: expect.stringMatching(/^begun\n/) })
  })

  it("does not open the user's editor", async () => {
    const { dsh, bash } = await start({ env: { EDITOR: 'touch opened', GIT_EDITOR: 'touch opened' } })
    const { text } = await bash('git init -q; git -c user.name=t -c user.email=t@example.com commit --allow-empty')
    expect(text).toMatch(/empty commit message/)
    expect(existsSync(join(dsh.cwd, 'opened'))).toBe(false)
  })

  it('keeps both ends of a flood, and little of binary output', async () => {
    const { bash } = await start({ config: { plugins: { spill: false } } })
    const { text } = await bash('echo FIRST; yes | head -c 30000000; echo LAST')
    const [, head, dropped, tail] = /^(FIRST\n[^[]*)\n\[(\d+) bytes .*\]\n([^[]*LAST\n)$/.exec(text)
    expect(head.length + Number(dropped) + tail.length).toBe(30_000_011)
    expect(text.length).toBeLessThan(5e6)
    expect((await bash('head -c 300000 /dev/urandom')).text).toMatch(
      /^[^]{990,1000}\n\[Binary output.*\n[^]{990,1001}$/,
    )
  })

  it('strips escapes, wherever the chunks part', async () => {
    const raw = '\x1b[1;31mred\x1b(B\x1b[m\r\n\x1b]8;;file:///a\x1b\\link\x1b]0;title\x07 1%\r2%\0'
    for (let at = 0; at <= raw.length; at++) {
      let shown = ''
      const transcript = new Transcript((text) => (shown += text))
      transcript.add(raw.slice(0, at))
      transcript.add(raw.slice(at))
      expect([await transcript.finish(), shown]).toEqual(['red\n2%\ufffdk 1%', 'red\nlink 1%\n2%\ufffd'])
    }
  })

  it('explains a huge command and a missing bash', async () => {
    const { dsh, bash } = await start()
    expect(await bash(`: ${'x'.repeat(140_000)}`)).toMatchObject({
      code: 'bad-command',
      text: expect.stringMatching(/too long/),
    })
    dsh.ctx.on('shell/env', () => ({ PATH: dsh.cwd }))
    expect(await bash('true')).toMatchObject({ code: 'no-shell', text: expect.stringMatching(/PATH/) })
  })
})

it('handles of the terminal, editor and agents reach a command only outside the sandbox', async () => {
  const names = ['TMUX', 'STY', 'ZELLIJ', 'KITTY_LISTEN_ON', 'VSCODE_IPC_HOOK_CLI', 'DBUS_SESSION_BUS_ADDRESS']
  const env = Object.fromEntries([...names, 'WARPED'].map((name) => [name, 'from-outside']))
  async function seen(sandbox) {
    const dsh = await startDsh({ env, config: { permissions: { sandbox } } })
    return (await dsh.call('bash', { command: 'env' })).text.match(/^\w+(?==from-outside$)/gm).toSorted()
  }
  expect(await seen('workspace-write')).toEqual(['WARPED'])
  expect(await seen('danger-full-access')).toEqual(Object.keys(env).toSorted())
})
