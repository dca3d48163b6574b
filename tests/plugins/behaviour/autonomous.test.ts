import { chmodSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { settle } from '../../../plugins/behaviour/autonomous/answer.ts'
import { makeFolders, startDsh, textOf } from '../../support/harness.ts'

const ANSWER = { text: 'There are 42 herons.' }
const CONFIRMED = { text: 'CONFIRMED' }
const write = (n, usage) => ({ calls: [['write', { path: `f${n}`, content: 'word '.repeat(4000) }]], usage })
const budget = (unit, max) => ({ [`guard-${unit}`]: { config: { max } } })
const start = (plugins, { config, ...options } = {}) =>
  startDsh({ config: { preset: 'autonomous', plugins: { survey: false, ...plugins }, ...config }, ...options })
const notes = (dsh, topic) =>
  dsh
    .events('user/message')
    .filter((one) => one.topic === topic)
    .map(textOf)

describe('the survey', () => {
  test('names the entries, the project and the programs, once, and nothing that is hidden', async () => {
    const files = {
      'package.json': '{"scripts":{"test":"x"}}',
      'pnpm-lock.yaml': '',
      'src/a.js': '',
      'a b': '',
      'go.mod': '',
    }
    const survey = { config: { programs: ['git', 'no-such-program'], seconds: 60 } }
    const dsh = await start({ survey }, { files, config: { permissions: { deny: ['Read(./go.mod)'] } } })
    for (const prompt of ['Go.', 'Again.']) await dsh.run(prompt, ANSWER, CONFIRMED)
    expect(notes(dsh, 'survey')).toHaveLength(1)
    expect(textOf(dsh.model.requests[0].messages.at(-1)).split('\n').slice(2, -1)).toEqual([
      'Top level: "a b" package.json pnpm-lock.yaml src/ (1 not listed)',
      'Project: Node (package.json); its tests probably run with: pnpm test',
      expect.stringMatching(/^Programs: git 2\.[\d.]+$/),
      'Not on the PATH: no-such-program',
    ])
  })

  test('runs no program of the workspace, and is bounded in a full folder', async () => {
    const folders = makeFolders(Object.fromEntries(Array.from({ length: 300 }, (_, n) => [`f${n}`, ''])))
    folders.put('bin/own', `#!/bin/sh\ntouch ${folders.cwd}/ran; echo 1.2\n`)
    chmodSync(join(folders.cwd, 'bin/own'), 0o755)
    const env = { PATH: `${folders.cwd}/bin:${process.env.PATH}` }
    const dsh = await start({ survey: { config: { programs: ['own'], seconds: 60 } } }, { folders, env })
    await dsh.run('Go.', ANSWER, CONFIRMED)
    expect(notes(dsh, 'survey')[0]).toContain('(261 not listed)\nPrograms: own\n')
    expect(dsh.has('ran')).toBe(false)
  })

  test('runs nothing where every command needs approval', async () => {
    const dsh = await start({ survey: true }, { config: { permissions: { ask: ['Bash'] } } })
    await dsh.run('Go.', ANSWER, CONFIRMED)
    expect(notes(dsh, 'survey')[0]).toMatch(/Top level: empty\n<\/harness>$/)
  })
})

test.each([
  ['steps', 8, '3 of 8 steps'],
  ['tokens', 880, '330 of 880 tokens'],
  ['cost', 8, '$3.00 of $8.00'],
])('one notice comes three steps before the %s run out', async (unit, max, left) => {
  const dsh = await start(budget(unit, max))
  const steps = Array.from({ length: 9 }, (_, n) =>
    write(n, unit === 'cost' ? { input: 1e6, output: 0, costUsd: 1 } : {}),
  )
  expect(await dsh.run('Go.', ...steps)).toMatchObject({ status: 'stopped', code: 'budget' })
  expect(notes(dsh, 'budget-notice')).toEqual([expect.stringContaining(`Left: ${left}.`)])
})

test('the notice covers seconds too', async () => {
  const dsh = await start({ ...budget('seconds', 600), 'budget-notice': { config: { share: 1 } } })
  await dsh.run('Go.', ANSWER, CONFIRMED)
  expect(notes(dsh, 'budget-notice')).toEqual([expect.stringMatching(/Left: \d+ of 600 seconds/)])
})

test.each([
  ['never', false],
  ['ask', false],
  ['suspend', true],
])('under the approval policy %s, asking is offered: %s', async (approval, offered) => {
  const dsh = await start({}, { config: { permissions: { approval } } })
  await dsh.run('Go.', ANSWER, CONFIRMED)
  const [{ tools, system }] = dsh.model.requests
  expect(tools.some(({ name }) => name === 'ask_user')).toBe(offered)
  expect(JSON.stringify(system).includes('Nobody is there')).toBe(!offered)
})

describe('the final check', () => {
  test.each([
    ['42', 'CONFIRMED', '42'],
    ['42', 'I ran the tests again.\n\n**CONFIRMED**', '42'],
    ['42', 'Yes, all done.', '42'],
    ['42', '', '42'],
    ['42', 'I miscounted.\n**REVISED:** 43', '43'],
    ['42', 'REVISED:\n* a\n* b', '* a\n* b'],
    ['It is 42.', 'One test still fails.', 'It is 42.\n\nOne test still fails.'],
    ['It is 42.', 'It is 42. I checked.', 'It is 42. I checked.'],
    ['{"n":42}', '{"n":43}', '{"n":43}'],
    ['{"n":42}', 'CONFIRMED, after a recount.', '{"n":42}'],
    ['', 'CONFIRMED', 'CONFIRMED'],
  ])('after %j, the reply %j gives the answer %j', (answer, reply, expected) => {
    expect(settle(answer, reply)).toBe(expected)
  })

  test('happens once in each turn, quotes the task, and leaves out subagents and commands', async () => {
    const dsh = await start()
    const delegate = { calls: [['subagent', { prompt: 'Look.' }]] }
    const first = await dsh.run('Count the herons.', delegate, { text: 'Seen.' }, ANSWER, CONFIRMED)
    await dsh.run('/todo')
    const second = await dsh.run('And egrets?', { text: 'Six.' }, write(1), { text: 'REVISED: Seven.' })
    expect([first.text, second.text, dsh.model.requests.length]).toEqual([ANSWER.text, 'Seven.', 7])
    expect(notes(dsh, 'final-check').map((text) => text.match(/^> .*/gm))).toEqual([
      ['> Count the herons.'],
      ['> And egrets?'],
    ])
  })

  test('keeps the whole of an answer that came in pieces', async () => {
    const dsh = await start()
    const outcome = await dsh.run('Go.', { text: 'One, ', stop: 'length' }, { text: 'two.' }, CONFIRMED)
    expect(outcome.text).toBe('One, two.')
  })

  test('has the task at hand after a stop and a "continue"', async () => {
    const dsh = await start(budget('steps', 3))
    await dsh.run('Count the herons.', write(1), write(2), write(3))
    await dsh.run('continue', ANSWER, CONFIRMED)
    expect(notes(dsh, 'final-check')).toEqual([expect.stringMatching(/> Count the herons[^]*> continue/)])
  })

  test('outlasts a compaction and a restart', async () => {
    const config = { permissions: { approval: 'suspend' } }
    const dsh = await start({}, { config })
    const ask = { calls: [['ask_user', { question: 'Which?' }]] }
    const steps = [ANSWER, write(1), write(2), { calls: [['compact']] }, { text: 'A summary.' }, ask]
    const { questions } = await dsh.run('Count the herons.', ...steps)
    const { id } = dsh.agent
    await dsh.dispose()
    const next = await start({}, { config, folders: dsh.folders })
    const agent = await next.open({ id })
    next.model.script(CONFIRMED)
    agent.answer(next.ctx, questions[0].seq, { text: 'Grey.' })
    agent.wake()
    await agent.whenIdle()
    expect(agent.outcome()).toMatchObject({ status: 'completed', text: ANSWER.text })
    expect(next.model.requests.map(({ messages }) => textOf(messages[0]))).toEqual([
      expect.stringMatching(/Count the herons[^]*A summary[^]*CONFIRMED/),
    ])
  })

  test.each([
    ['steps', 2],
    ['tokens', 300],
  ])('is left out when the %s cannot pay for it', async (unit, max) => {
    const dsh = await start(budget(unit, max))
    expect(await dsh.run('Go.', ANSWER)).toMatchObject({ status: 'completed', text: ANSWER.text, steps: 1 })
  })

  const hang = (_, { signal }) =>
    new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)))
  const refused = Object.assign(new Error('out of credit'), { code: 'quota', retryable: false })
  test.each([
    ['the steps', budget('steps', 3), [write(1), write(2)], 'limit of 3 steps. It may have changed files'],
    ['the tokens', budget('tokens', 1000), [write(1, { input: 5000 })], 'budget of 1000'],
    ['the provider', {}, [write(1), refused], 'out of credit'],
  ])('cut short by %s, it leaves the turn completed, with its answer', async (_, plugins, steps, reason) => {
    const dsh = await start(plugins)
    const outcome = await dsh.run('Go.', ANSWER, ...steps)
    expect(outcome).toMatchObject({ status: 'completed', text: ANSWER.text, reason: expect.stringContaining(reason) })
    expect(await dsh.run('Next.', { text: 'More.' }, CONFIRMED)).toMatchObject({ status: 'completed', text: 'More.' })
  })

  test('the same holds when time runs out in the middle of a request', async () => {
    const dsh = await start()
    const { stopOverBudget } = await import('../../../plugins/behaviour/guards/stop-turn.ts')
    const expire = (...args) => (setImmediate(() => stopOverBudget(dsh.ctx, dsh.agent, 'out of time')), hang(...args))
    expect(await dsh.run('Go.', ANSWER, write(1), expire)).toMatchObject({ status: 'completed', text: ANSWER.text })
  })

  test('changes that --verify has not seen do not count as completed', async () => {
    const dsh = await start({ ...budget('steps', 3), goal: { config: { verify: 'test ! -e f1' } } })
    expect(await dsh.run('Go.', ANSWER, write(1), write(2))).toMatchObject({ status: 'stopped', code: 'budget' })
    expect(notes(dsh, 'final-check')).toHaveLength(1)
  })
})
