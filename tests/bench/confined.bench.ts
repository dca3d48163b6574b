// What a confined plugin adds to a step, beside a shell step. Set OTHER to another build's dsh.cjs to compare a session
// that has no confined plugin.
import { execFileSync } from 'node:child_process'
import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { BIN, startCli } from '../support/cli.ts'
import { source } from '../support/confined.ts'
import { median, report } from './support.ts'

const [RUNS, STEPS] = [5, 50]
const TOOL = "tool('echo', ({ n }) => String(n))"
const GUARD = "ctx.on('tools/guard', () => {})"
const bash = (n) => ['bash', { command: `echo ${n}` }]
const echo = (n) => ['echo', { n }]

const CASES = {
  'a shell step': { call: bash },
  'a tool on the host': { call: echo, body: TOOL, sandbox: false },
  'a confined tool': { call: echo, body: TOOL, sandbox: true },
  'a shell step beside a confined tool': { call: bash, body: TOOL, sandbox: true },
  'a shell step beside one that can write': { call: bash, body: `${TOOL}; void fs.writeFileSync`, sandbox: true },
  'a shell step under a confined guard': { call: bash, body: GUARD, sandbox: true },
  ...(process.env.OTHER && { 'a shell step in the other build': { call: bash, bin: process.env.OTHER } }),
}

async function setUp({ body, sandbox }) {
  const cli = await startCli({ files: { 'probe.ts': source(body ?? '') } })
  execFileSync('git', ['init', '-q'], { cwd: cli.cwd })
  if (body) cli.configure({ plugins: { probe: { use: join(cli.cwd, 'probe.ts'), sandbox } } })
  return cli
}

/** The time to the first request, and the median time from one request to the next. */
async function measure(cli, { call, bin = BIN }) {
  const times = []
  const timed = (reply) => () => (times.push(performance.now()), reply)
  cli.provider.script(...Array.from({ length: STEPS }, (_, n) => timed({ calls: [call(n)] })), timed({ text: 'Done.' }))
  const began = performance.now()
  expect((await cli.start(['-p', 'Go.'], { bin }).done).code).toBe(0)
  expect(cli.provider.requests.at(-1).body.messages.at(-1).content.trim()).toBe(String(STEPS - 1))
  return { start: times[0] - began, step: median(times.slice(1).map((time, at) => time - times[at])) }
}

test('a confined call beside a shell step', async () => {
  const all = []
  for (const [name, one] of Object.entries(CASES)) all.push({ name, one, cli: await setUp(one), runs: [] })
  // The first run fills the caches.
  for (let run = 0; run <= RUNS; run++) for (const { one, cli, runs } of all) runs.push(await measure(cli, one))
  const figure = ({ runs }, key) => median(runs.slice(1).map((one) => one[key]))
  for (const one of all) {
    report(`${one.name}, ms`, figure(one, 'step'))
    report(`${one.name}, ms to the first request`, figure(one, 'start'))
  }
  const [shell, onHost, confined] = all.map((one) => figure(one, 'step'))
  report('what confinement adds to a call, in shell steps', (confined - onHost) / shell)
  for (const { cli } of all) expect(cli.provider.rejections).toEqual([])
})

test('a session with no confined plugin runs none of the code for one', async () => {
  const cli = await startCli({ config: { preset: 'creator' } })
  cli.env.NODE_V8_COVERAGE = join(cli.root, 'coverage')
  cli.provider.script({ calls: [bash(0)] }, { text: 'Done.' })
  expect((await cli.dsh('-p', 'Go.')).code).toBe(0)
  const modules = readdirSync(cli.env.NODE_V8_COVERAGE)
    .flatMap((file) => JSON.parse(cli.get(join(cli.env.NODE_V8_COVERAGE, file))).result)
    .flatMap(({ functions }) => functions)
    .flatMap(({ functionName, ranges }) => (ranges[0].count && functionName.startsWith('plugins/') ? functionName : []))
  const confined = modules.filter((name) => name.includes('/confined/'))
  report('modules that ran', modules.length)
  report('of those, modules for confined plugins', confined.length)
  expect([modules.length > 0, confined]).toEqual([true, []])
})
