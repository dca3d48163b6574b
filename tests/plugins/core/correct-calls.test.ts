import { expect, test } from 'vitest'
import { definePlugin, Schema } from 'dsh'
import { problemWith } from '../../../plugins/lib/json-schema.ts'
import { startDsh } from '../../support/harness.ts'

const SCHEMA = {
  type: 'object',
  properties: {
    path: { type: 'string' },
    count: { anyOf: [{ type: 'integer' }, { type: 'null' }] },
    either: { type: ['string', 'number'] },
    deep: { type: 'boolean' },
    rows: { type: 'array', items: { $ref: '#/$defs/row' } },
    when: { type: 'string', format: 'date' },
  },
  $defs: { row: { type: 'object', properties: { n: { type: 'number' }, id: { type: 'string', pattern: '^r\\d$' } } } },
}

const kit = definePlugin({
  name: 'kit',
  inject: ['tools'],
  apply(ctx) {
    const tool = { description: '', readOnly: true, execute: (args) => JSON.stringify(args) }
    for (const [name, schema] of Object.entries({ open: SCHEMA, shut: { ...SCHEMA, additionalProperties: false } })) {
      const problem = (args) => problemWith(schema, args, { wording: true })
      ctx.tools.register({ ...tool, name, parameters: Schema.any(), outside: { schema, problem } })
    }
    const parameters = Schema.object({ body: Schema.string(), reason: Schema.string().hidden() })
    ctx.tools.register({ ...tool, name: 'post', parameters })
  },
})

async function results(dsh, calls) {
  await dsh.run('Go.', { calls }, { text: 'Done.' })
  return dsh.results().map(({ text }) => text)
}

test('arguments are corrected where their meaning is certain, and refused otherwise', async () => {
  const same = (name, args) => [name, args, JSON.stringify(args)]
  const cases = [
    ['shut', { count: '3', deep: 'False' }, '{"count":3,"deep":false}'],
    ['shut', { rows: '[{"n": "1.5"}]' }, '{"rows":[{"n":1.5}]}'],
    ['shut', { deep: null, count: null, cwd: null }, '{"count":null}'],
    ['Shut', { filePath: 'a', description: 'Look' }, '{"path":"a"}'],
    same('shut', { either: '3', path: '[1]' }),
    same('open', { filePath: 'a', description: 'Look' }),
    same('post', { body: 'x', reason: 'hidden' }),
    ['shut', { count: '12345678901234567890' }, /^Wrong/],
    ['shut', { rows: '[{"n": 1' }, /^Wrong/],
    ['shut', { path: 'a', file_path: 'b' }, /^Wrong.*file_path/],
    ['shut', { count: '3', dry_run: true }, /^Wrong.*dry_run/],
    ['post', { description: 'The text of the post' }, /^Wrong.*body/],
    ['shut', { rows: [{ id: 'x' }] }, /rows\/0\/id: Send text that matches \/\^r\\d\$\//],
    ['open', { when: 'Monday' }, /when: Send text in the format "date", such as 2030-01-31/],
    ['functions.read_file', { file_path: 'a.txt', offset: '2', limit: '1' }, /^[^a]*bee/],
    ['bash', { command: 'touch made', cwd: 'sub' }, /^Wrong.*cwd/],
    ['Bash', { command: 'touch made', timeout: 120_000 }, /did you mean "bash"/],
  ]
  const dsh = await startDsh({ plugins: [kit], files: { 'a.txt': 'ant\nbee\ncat\n' } })
  const calls = cases.map(([name, args]) => [name, args])
  const wanted = cases.map(([, , text]) => (typeof text === 'string' ? text : expect.stringMatching(text)))
  expect(await results(dsh, calls)).toEqual(wanted)
  expect(dsh.has('made')).toBe(false)
})

test('rules judge the corrected call, and the log shows it and what was changed', async () => {
  const dsh = await startDsh({ config: { permissions: { deny: ['bash(touch *)'] } } })
  const [text] = await results(dsh, [['Bash', { cmd: 'touch made', description: 'Make it' }]])
  expect([text, dsh.has('made')]).toEqual([expect.stringMatching(/^Denied/), false])
  expect(dsh.events('assistant/message')[0].content).toEqual([
    { type: 'call', id: 'call_1', name: 'bash', args: { command: 'touch made' } },
  ])
  expect(dsh.events('tools/correct')[0].changes.join()).toMatch(/Bash.*cmd.*description/)
})

test("a pattern that takes for ever, or is in another dialect, is left to the tool's server", () => {
  const problem = (pattern, text) =>
    problemWith({ properties: { a: { pattern }, b: { pattern: '^b' } } }, text, { wording: true })
  expect(problem('^(a+)+$', { a: `${'a'.repeat(60)}!` })).toBeUndefined()
  expect(problem('(?P<x>a)', { a: 'x', b: 'x' })).toBe('b: Send text that matches /^b/.')
})
