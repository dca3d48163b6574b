// Real interactive programs, in a job's terminal.
import { spawnSync } from 'node:child_process'
import { describe, expect, test } from 'vitest'
import { inTerminal, terminalConformance, typeInto } from '../support/conformance/terminal.ts'
import { startDsh } from '../support/harness.ts'

const PYTHON = '/usr/bin/python3'
const lacks = (program) => spawnSync(program, ['--version']).status !== 0 && !process.env.CI

describe('in the sandbox', () => terminalConformance(startDsh))
describe('with full access', () =>
  terminalConformance(() => startDsh({ config: { permissions: { sandbox: 'danger-full-access' } } })))

test.skipIf(lacks(PYTHON))("Python's REPL answers, also after a pause or a reload (needs python3)", async () => {
  const dsh = await startDsh({ config: { permissions: { deny: ['Bash(touch *)'] } } })
  expect((await inTerminal(dsh, `${PYTHON} -q`)).text).toMatch(/^Started job 1\.\n>>>\n/)
  expect(
    (await typeInto(dsh, 'import time\ndef f(x):\n    time.sleep(2.5)\n    return x * 6\n\nprint(f(7))\n')).text,
  ).toMatch(/^>>> import time\n>>> def f\(x\):\n[^]*>>> print\(f\(7\)\)\n42\n>>>\n/)
  await dsh.ctx.kernel.reload(['jobs', 'shell', 'tool-bash'])
  await dsh.call('job', { id: 1, input: 'time.sleep(600)\n', wait: 0.5 })
  expect((await typeInto(dsh, '^C')).text).toMatch(/KeyboardInterrupt\n>>>\n/)
  expect((await typeInto(dsh, 'pass\n\x04')).text).toContain('exited with code 0')
})

test.skipIf(lacks(PYTHON))('pdb stops at a breakpoint (needs python3)', async () => {
  const dsh = await startDsh({ files: { 'a.py': 'birds = 6\nbirds *= 7\nprint(birds)\n' } })
  expect((await inTerminal(dsh, `${PYTHON} -m pdb a.py`)).text).toMatch(/-> birds = 6\n\(Pdb\)\n/)
  expect((await typeInto(dsh, 'b 3\nc\np birds\n')).text).toMatch(/\(Pdb\) p birds\n42\n\(Pdb\)\n/)
})

test.skipIf(lacks('gdb'))('gdb traces a program in the sandbox (needs gdb)', async () => {
  const dsh = await startDsh()
  expect((await inTerminal(dsh, 'gdb -q -nx --args /bin/sh -c "exit 42"')).text).toMatch(/\(gdb\)\n/)
  expect((await typeInto(dsh, 'catch syscall exit_group\nrun\n')).text).toMatch(
    /Catchpoint 1 \(call to syscall exit_group/,
  )
  expect((await typeInto(dsh, 'continue\n')).text).toContain('exited with code 052')
})

test('npm init takes its answers in one call', async () => {
  const dsh = await startDsh({ env: { npm_config_update_notifier: 'false' } })
  expect((await inTerminal(dsh, 'npm init')).text).toMatch(/package name: \(work\)\n/)
  let { text } = await typeInto(dsh, 'heron\n2.0.0\nWades\n')
  for (let left = 12; left && !text.includes('exited'); left--) ({ text } = await typeInto(dsh, '\n'))
  expect(JSON.parse(dsh.get('package.json'))).toMatchObject({ name: 'heron', version: '2.0.0', description: 'Wades' })
})

test('queries are answered', async () => {
  const dsh = await startDsh()
  const ask = (query, end) => `printf '${query}'; read -rd '${end}' reply; echo "\${reply#?}"`
  const command = ['stty -echo -icanon', ask('ab\\e[6n', 'R'), ask('\\e[c', 'c'), ask('\\e]11;?\\a', '\\')].join('; ')
  expect((await inTerminal(dsh, command)).text).toMatch(/\nab\[1;3\n\[\?1;2\n\]11;rgb:0000\/0000\/0000\n.*code 0/)
})

test('a flood is held to the pace at which it is drawn, and none of it is lost', async () => {
  const dsh = await startDsh()
  await inTerminal(dsh, 'read -p go:; seq 150000')
  const { text } = await typeInto(dsh, '\n')
  expect(text).toMatch(/150000\n.*exited with code 0/)
  const saved = dsh.get(/full text in (\S+)/.exec(text)[1])
  expect(saved.trimEnd() === Array.from({ length: 150_000 }, (_, n) => n + 1).join('\n')).toBe(true)
})
