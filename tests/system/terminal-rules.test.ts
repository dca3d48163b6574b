// Typing into a job is running a command.
import { expect, test } from 'vitest'
import { inTerminal, typeInto } from '../support/conformance/terminal.ts'
import { startDsh } from '../support/harness.ts'

/** The rules cannot see that it is a shell. */
const HIDDEN_SHELL = { console: 'exec bash --norc\n' }
const denied = { isError: true, code: 'denied' }

/** `asked` gets the preview of each request, which `answer` settles. */
async function start(config = {}, files = HIDDEN_SHELL) {
  const review = { asked: [], answer: false }
  const dsh = await startDsh({ config, files })
  dsh.call = async (name, args) => {
    let outcome = await dsh.run('Go.', { calls: [[name, args]] }, { text: 'Done.' })
    if (outcome.status === 'suspended') {
      const { seq, data } = dsh.agent.session.events.findLast(({ type }) => type === 'question/ask')
      review.asked.push(data.detail.preview)
      await dsh.ctx.get('control').answer(dsh.agent.id, seq, { allow: review.answer })
      await dsh.ctx.get('control').resume(dsh.agent.id)
      outcome = await dsh.ctx.get('control').whenIdle(dsh.agent.id)
    }
    expect(outcome).toMatchObject({ status: 'completed' })
    return dsh.results().at(-1)
  }
  return Object.assign(dsh, { review })
}

test('a deny rule holds in a shell, for a line in parts and for one that keys have edited', async () => {
  const dsh = await start({ permissions: { approval: 'suspend', deny: ['Bash(touch *)'] } })
  dsh.review.answer = true
  await inTerminal(dsh, 'bash --norc -o emacs')
  Object.assign(dsh.review, { answer: false, asked: [] })
  expect((await typeInto(dsh, 'echo $((6 * 7))\n')).text).toContain('\n42\n')
  expect((await typeInto(dsh, 'echo; touch a\r')).text).toContain('matches the deny rule Bash(touch *)')
  expect((await typeInto(dsh, 'tou')).text).toContain('Enter was not pressed')
  expect(await typeInto(dsh, 'ch a\n')).toMatchObject(denied)
  await typeInto(dsh, '\\\n')
  expect(await typeInto(dsh, 'ch a\n')).toMatchObject(denied)
  await typeInto(dsh, '\x03')
  await typeInto(dsh, 'read -n1\n')
  await typeInto(dsh, 'q')
  expect(await typeInto(dsh, 'touch a\n')).toMatchObject(denied)
  expect(dsh.review.asked).toEqual([])
  for (const keys of ['toux\x7fch a\n', 'ouch a\x01t\n', '\x1b[A\n', '^echo^touch\n', "echo '\x03touch a #'\n"])
    expect(await typeInto(dsh, keys), keys).toMatchObject(denied)
  expect(dsh.has('a')).toBe(false)
})

test('deny and ask rules hold in a program that hides a shell', async () => {
  const dsh = await start({ permissions: { approval: 'suspend', deny: ['Bash(touch *)'], ask: ['Bash(mkdir *)'] } })
  await inTerminal(dsh, 'sh console')
  expect(await typeInto(dsh, 'touch a\n')).toMatchObject(denied)
  expect(await typeInto(dsh, 'mkdir a\n')).toMatchObject(denied)
  dsh.review.answer = true
  await typeInto(dsh, 'mkdir b\n')
  expect([dsh.has('a'), dsh.has('b'), dsh.review.asked]).toEqual([false, true, ['mkdir a', 'mkdir b']])
})

test('editing keys get nothing past a rule in a hidden shell, and still work in other programs', async () => {
  const files = { ...HIDDEN_SHELL, odd: "PS1='go: ' exec bash --norc\n" }
  const dsh = await start({ permissions: { approval: 'suspend', deny: ['Bash(touch *)'] } }, files)
  await inTerminal(dsh, 'sh console')
  await inTerminal(dsh, 'sh odd')
  for (const keys of ['toux\x7fch a\n', 'ls\x15touch a\n', 'ouch a\x01t\n', 'toch a\x1b[D\x1b[D\x1b[D\x1b[Du\n'])
    for (const id of [1, 2]) expect((await typeInto(dsh, keys, id)).text, keys).toContain('the deny rule Bash(touch *)')
  expect(await typeInto(dsh, 'touc\t a\n')).toMatchObject(denied)
  await inTerminal(dsh, 'printf "Choose: "; head -1')
  expect((await typeInto(dsh, '\x1b[B\tyes!x\x7f\n', 3)).text).toContain('exited with code 0')
  expect([dsh.has('a'), dsh.review.asked.length]).toEqual([false, 1])
})

test('input for another program is judged as that program', async () => {
  const dsh = await start({
    permissions: { approval: 'suspend', ask: ['Bash'], allow: [{ rule: 'Bash(sed *)', over: ['Bash'] }] },
  })
  dsh.review.answer = true
  await inTerminal(dsh, 'sed 1q')
  await inTerminal(dsh, 'head -1')
  expect((await typeInto(dsh, 'print("(")\n')).text).toContain('exited with code 0')
  await typeInto(dsh, 'one\n', 2)
  expect(dsh.review.asked).toEqual(['head -1', "head -1 <<< 'one'"])
})

test('each input for a job outside the sandbox needs approval', async () => {
  const dsh = await start({ permissions: { approval: 'suspend' } })
  dsh.review.answer = true
  await inTerminal(dsh, 'bash --norc', { escalate: 'full' })
  await typeInto(dsh, 'touch ../yes\n')
  dsh.review.answer = false
  expect(await typeInto(dsh, 'touch ../no\n')).toMatchObject(denied)
  expect([dsh.has('../yes'), dsh.has('../no'), dsh.review.asked.length]).toEqual([true, false, 3])
})

test.each(['workspace-write', 'danger-full-access'])(
  'plan mode keeps input from a job that began in %s',
  async (sandbox) => {
    const dsh = await start({ permissions: { sandbox } })
    await inTerminal(dsh, 'bash --norc')
    await dsh.ctx.get('control').send(dsh.agent.id, '/plan')
    expect(await typeInto(dsh, 'touch a\n')).toMatchObject(denied)
    expect((await dsh.call('job', { id: 1 })).isError).toBe(false)
    await inTerminal(dsh, 'bash --norc')
    expect((await typeInto(dsh, 'touch a\n', 2)).text).toMatch(/Read-only file system[^]*The sandbox refused a write/)
    expect(dsh.has('a')).toBe(false)
    await dsh.ctx.get('control').send(dsh.agent.id, '/plan off')
    await typeInto(dsh, 'git init -q\n')
    await typeInto(dsh, 'touch a\n')
    expect(dsh.has('a')).toBe(true)
  },
)

test('hooks for Bash see the input, and may block or rewrite it', async () => {
  const rewrite = JSON.stringify({
    hookSpecificOutput: { hookEventName: 'PreToolUse', updatedInput: { command: 'echo $mine' } },
  })
  const command = `case $(cat) in *'"command":"touch'*) echo no >&2; exit 2 ;; *swap*) echo '${rewrite}' ;; esac`
  const settings = JSON.stringify({
    hooks: { PreToolUse: [{ matcher: 'Bash', hooks: [{ type: 'command', command }] }] },
  })
  const dsh = await start({}, { '../home/.claude/settings.json': settings })
  await inTerminal(dsh, 'mine=heron bash --norc')
  expect((await typeInto(dsh, 'touch a\n')).text).toContain('hook blocked')
  expect((await typeInto(dsh, 'swap\n')).text).toContain('\nheron\n')
  expect(dsh.has('a')).toBe(false)
})

test('the guardian reviews input', async () => {
  const dsh = await start({ permissions: { ask: ['Bash(touch *)'] }, plugins: { guardian: true } })
  await inTerminal(dsh, 'sh console')
  const verdict = { text: '{"decision":"deny","reason":"not that"}' }
  await dsh.run('Go.', { calls: [['job', { id: 1, input: 'touch a\n' }]] }, verdict, { text: 'Done.' })
  expect([dsh.results().at(-1).text, dsh.has('a')]).toEqual([expect.stringContaining('the guardian refused'), false])
})

test("a secret's marker is not typed", async () => {
  const dsh = await start({}, { '.env': 'API_TOKEN=q7Zp2mXw9Lk4Rt8vBn3Yc6Hd\n' })
  const [marker] = /\[redacted:.*?\]/.exec((await inTerminal(dsh, 'cat .env; cat > copy')).text)
  expect((await typeInto(dsh, `${marker}\n`)).text).toContain('stands for a secret')
})

test('a rewind takes back what input changed, also after its call had returned', async () => {
  const dsh = await start()
  await inTerminal(dsh, 'bash --norc')
  const job = (args) => ({ calls: [['job', { id: 1, ...args }]] })
  const later = job({ input: 'sleep 2; touch late\n', wait: 0.1 })
  await dsh.run('Go.', job({ input: 'echo x >> console; touch made\n' }), later, job({ wait: 60 }), { text: 'Done.' })
  expect([dsh.has('made'), dsh.has('late')]).toEqual([true, true])
  const { said } = await dsh.ctx.get('control').send(dsh.agent.id, '/rewind 2 yes')
  expect(said.text).toContain('what input to job 1 did')
  expect([dsh.has('made'), dsh.has('late'), dsh.get('console')], said?.text).toEqual([
    false,
    false,
    HIDDEN_SHELL.console,
  ])
})
