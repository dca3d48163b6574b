// The demo of the standard agent: it proves a bug with a test, and fixes it.
import { spawnSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import type { Scenario } from './scenario.ts'

export const TEST_COMMAND = 'node date.test.mjs'

const OLD_RETURN = `  return new Date(Date.UTC(year, month - 1, day, hour, minute))`
const NEW_RETURN = `  const [, sign, hours, minutes] = /([+-])(\\d\\d):(\\d\\d)$/.exec(text) ?? []
  const offset = sign ? Number(sign + 1) * (Number(hours) * 60 + Number(minutes)) : 0
  return new Date(Date.UTC(year, month - 1, day, hour, minute - offset))`

const OLD_CASE = `  ['2026-03-01T09:30Z', '2026-03-01T09:30:00.000Z'],`
const NEW_CASE = `  ['2026-03-01T09:30+05:30', '2026-03-01T04:00:00.000Z'],`

const FILES: Readonly<Record<string, string>> = {
  'date.mjs': `/** Parses a timestamp such as 2026-03-01T09:30Z or 2026-03-01T09:30+05:30. */
export function parseDate(text) {
  const [year, month, day, hour, minute] = text.match(/\\d+/g).map(Number)
${OLD_RETURN}
}
`,
  'date.test.mjs': `import { parseDate } from './date.mjs'

const cases = [
${OLD_CASE}
]
for (const [text, expected] of cases) {
  const actual = parseDate(text).toISOString()
  console.log(actual === expected ? \`ok   \${text}\` : \`FAIL \${text}: expected \${expected}, got \${actual}\`)
  if (actual !== expected) process.exitCode = 1
}
`,
}

export const fixBug: Scenario = {
  real: 'The loop, the tools, the files and the test runs',
  files: FILES,
  task: 'parseDate seems to ignore time zones. Prove it with a test, then fix it.',
  script: [
    { say: 'First, the function.', tool: 'read', args: { path: 'date.mjs' } },
    {
      say: 'It never reads the offset. A test with a time zone should show that.',
      tool: 'edit',
      args: { path: 'date.test.mjs', old_string: OLD_CASE, new_string: `${OLD_CASE}\n${NEW_CASE}` },
    },
    { say: 'This should fail.', tool: 'bash', args: { command: TEST_COMMAND }, fails: true },
    {
      say: 'It is five and a half hours out. I will subtract the offset.',
      tool: 'edit',
      args: { path: 'date.mjs', old_string: OLD_RETURN, new_string: NEW_RETURN },
    },
    { say: 'Now it should pass.', tool: 'bash', args: { command: TEST_COMMAND } },
  ],
  answer: 'parseDate now applies the offset, and a test with a time zone covers it.',
  followup: 'now accept seconds too',
  verdict(cwd) {
    const added = readFileSync(join(cwd, 'date.test.mjs'), 'utf8').includes(NEW_CASE)
    const passes = spawnSync(process.execPath, ['date.test.mjs'], { cwd }).status === 0
    const text = !added ? 'the time-zone test was not added' : passes ? 'the test passes' : 'the test still fails'
    return { good: added && passes, text: `Verdict, from running the test again: ${text}.` }
  },
}
