import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { suggest } from '../../../kernel/config/schema.ts'
import { checkTypes, list } from '../../../plugins/behaviour/extensions/check-types.ts'
import { findProblems } from '../../../plugins/behaviour/extensions/checker/problems.ts'
import { Library } from '../../../plugins/behaviour/extensions/checker/program.ts'
import { startDsh } from '../../support/harness.ts'

const ROOT = join(import.meta.dirname, '../../..')
const read = (path) => readFileSync(join(ROOT, path), 'utf8')
// Most cases use the checker in this process, which parses the declarations once for all of them.
const library = new Library(JSON.parse(read('dist/checker/declarations.json')))
function check(source, foreign = []) {
  const problems = findProblems(library, { source, foreign })
  const text = (warning) =>
    list(
      { suggest },
      'a',
      source,
      problems.filter((one) => Boolean(one.warning) === warning),
    )
  return { errors: text(false), warnings: text(true) }
}

/** The body is on line 3. */
const plugin = (body, inject = ['tools']) => `import { definePlugin, Schema } from 'dsh'
export default definePlugin({ name: 'a', inject: ${JSON.stringify(inject)}, apply(ctx) {
${body}
} })
`
const PATH = 'Schema.object({ path: Schema.string().required() })'
const tool = (fields, parameters = PATH) =>
  plugin(`ctx.tools.register({ name: 'a', description: '', parameters: ${parameters}, ${fields} })`)
const withParameters = (parameters) => tool("execute: () => ''", parameters)
const on = (event, listener) => plugin(`ctx.on('${event}', ${listener})`)

describe('a faulty source gets its line, and what to change', () => {
  test.each([
    ['a misspelt event', on('tool/guard', '(call) => {}'), /no event "tool\/guard"; did you mean "tools\/guard"\?/],
    ['an invented event', on('tool:invoked', '() => {}'), /"tool:invoked"; there are tools\/offer, tools\/pre-execute/],
    ["another harness's event", on('PostToolUse', '() => {}'), /did you mean "tools\/post-execute"/],
    ['an event of no domain', on('ready', '() => {}'), /no event "ready"; extension_services lists them/],
    ['a log event as an event', on('turn/end', '() => {}'), /log event: listen to "session\/event"/],
    [
      'a misspelt log event',
      on('session/event', "(_, { type }) => { if (type === 'turn/ended') return }"),
      /did you mean "turn\/end"/,
    ],
    ['a guard that returns a boolean', on('tools/guard', '() => false'), /Denial = \{ kind: 'deny'; reason: string/],
    [
      'a guard of the wrong shape',
      on('tools/guard', "() => ({ block: true, reason: 'no' })"),
      /'kind' is missing[^]*Denial = /,
    ],
    [
      'a guard that allows',
      on('tools/guard', "() => ({ kind: 'allow' })"),
      /'"allow"' is not assignable to type '"deny"'/,
    ],
    ['a guard that wants next', on('tools/guard', '(call, next) => next()'), /'tools\/guard'\(call: ToolCall\): /],
    ['no next() at all', on('agent/pre-step', '(step) => { console.log(step) }'), /never calls next\(\)/],
    [
      'no next() on one path',
      on('tools/pre-execute', "(call) => { if (call.args.a) return { kind: 'deny', reason: '' } }"),
      /On every path, return next\(\)/,
    ],
    [
      'next() not returned',
      on('tools/post-execute', 'async (call, next) => { await next() }'),
      /On every path, return next\(\)/,
    ],
    [
      'next() not awaited',
      on('tools/post-execute', '(call, next) => { const result = next(); result.content; return result }'),
      /Await it first/,
    ],
    [
      'a result in place of next',
      on('tools/post-execute', '(call, result) => ({ content: result.content, isError: false })'),
      /next: \(\) => Promise<ToolResult>/,
    ],
    [
      'a missing inject',
      plugin("ctx.prompt.add({ name: 'a', text: 'b' })"),
      /ctx.prompt is used without inject. Add 'prompt'/,
    ],
    ['a missing inject, destructured', plugin('const { tools, ui } = ctx'), /Add 'ui' to inject/],
    ['a misspelt service', plugin('ctx.tool.register({})'), /no "tool"; did you mean "tools"/],
    ['an invented service', plugin("ctx.inject(['database'], () => {})"), /no service "database"/],
    ['the logger injected', plugin("ctx.inject(['logger'], () => {})"), /leave it out of inject/],
    ['an invented method', plugin("ctx.fs.readFile('a')", ['fs']), /'Fs' has no "readFile"; it has .*read, /],
    ['a missing argument', plugin("ctx.fs.stat('a')", ['fs']), /Expected 2 arguments[^]*stat\(agent: /],
    ['Schema.enum', withParameters("Schema.object({ a: Schema.enum(['x']) })"), /Write Schema.union/],
    [
      'Schema.integer',
      withParameters('Schema.object({ a: Schema.integer() })'),
      /'Schema' has no "integer"; it has .*natural/,
    ],
    [
      "zod's optional",
      withParameters('Schema.object({ a: Schema.string().optional() })'),
      /optional until it has .required/,
    ],
    ["zod's describe", withParameters("Schema.object({ a: Schema.string().describe('') })"), /Write .description/],
    ['bare fields as parameters', withParameters('{ path: Schema.string() }'), /Schema.object\(/],
    ['a builder that is not called', withParameters('Schema.object({ path: Schema.string })'), /must be a schema/],
    ['a wrong field of a call', on('tools/guard', "(call) => { if (call.name === 'bash') return }"), /call.tool.name/],
    [
      'other fields of a call',
      on('tools/guard', '({ input }) => { console.log(input) }'),
      /no "input"; it has id, agent, tool, args/,
    ],
    [
      'an argument that is not in the schema',
      tool('execute: ({ file }) => file'),
      /'file' does not exist on type '\{ path: string/,
    ],
    [
      'a number as a result',
      tool('execute: ({ path }) => path.length'),
      /'number' is not assignable[^]*ToolOutput has content/,
    ],
    ['an object as a result', tool('execute: async () => ({ text: "" })'), /ToolOutput has content/],
    [
      'the call as the first argument',
      tool('execute: (call) => call.agent.cwd', 'Schema.object({})'),
      /'agent' does not exist/,
    ],
    ['an async card', tool("execute: () => '', present: async () => ({ title: '' })"), /Promise/],
    [
      'a tool as its name',
      on('tools/guard', "(call) => { if (call.tool === 'bash') return }"),
      /name is call.tool.name/,
    ],
    ['an export with no apply', "\n\nexport default { name: 'a', setup() {} }", /default export is no plugin/],
    ['a ctx by another name', "export default {\napply(c: any) {\nc.on('tool/guard', () => {}) } }", /did you mean/],
    ['no result', tool('execute() {}'), /'void' is not assignable/],
    ['handler for execute', tool("handler: () => ''"), /'handler' does not exist[^]*Tool has .*execute/],
    [
      'a wrong card',
      tool("execute: () => '', present: () => ({ title: 'A', body: 'b' })"),
      /A card has no field "body"; it has .*markdown/,
    ],
    [
      "a wrong call of Node's",
      `import { readFileSync } from 'node:fs'\n\nreadFileSync('a').split(' ')\n${plugin('')}`,
      /'split' does not exist/,
    ],
    ['an export that Node lacks', `\n\nimport { readFileAsync } from 'node:fs'\n${plugin('')}`, /readFileAsync/],
    [
      'an export that dsh lacks',
      `\n\nimport { defineTool } from 'dsh'\n${plugin('defineTool()')}`,
      /no exported member 'defineTool'/,
    ],
    ['a forgotten import', plugin("join('a', 'b')"), /Cannot find name 'join'/],
    ['a wrong method of a number', plugin('(7).toUpperCase()'), /'toUpperCase' does not exist/],
    ['a wrong annotation', plugin("const count: number = 'seven'"), /'string' is not assignable to type 'number'/],
    ['an untyped ctx', "export default { name: 'a',\napply(ctx) {\nctx.on('tool/guard', () => {}) } }", /did you mean/],
    [
      'a ctx that is any',
      "export const inject = ['ui']\nexport function apply(ctx: any) {\nctx.tools }",
      /Add 'tools'/,
    ],
    ['a function as the plugin', "\nexport default ctx => {\nctx.on('tool/guard', () => {}) }", /did you mean/],
    [
      'setup for apply',
      "import { definePlugin } from 'dsh'\nexport default definePlugin({ name: 'a',\nsetup(ctx) {} })",
      /'setup' does not exist[^]*apply/,
    ],
  ])('%s', (_, source, message) => {
    const { errors } = check(source)
    expect(errors).toMatch(message)
    expect(errors.match(/^extension-a\.ts:\d+/gm)).toEqual(['extension-a.ts:3'])
    expect(errors.length).toBeLessThan(800)
  })

  test('a log event that it declares is held to its type', () => {
    const head = "declare module 'dsh' { interface LogEvents { 'a/b': { n: number } } }; "
    const { errors } = check(head + on('session/event', "(_, event) => event.type === 'a/b' && event.data.m"))
    expect(errors).toMatch(/^extension-a.ts:3: Property 'm' does not exist.*\n.*\ndsh declares/)
  })

  test('a wrong result is blamed on its return', () => {
    const execute = "async execute({ path }) {\nif (!path) return 'none'\nreturn path.length }"
    expect(check(tool(execute)).errors).toMatch(/^extension-a.ts:5: .*\n {2}return path.length/)
  })

  test('many faults are cut to the first five', () => {
    const { errors } = check(plugin(Array.from({ length: 9 }, (_, n) => `missing${n}()`).join('\n')))
    expect(errors).toMatch(/:7: Cannot find name 'missing4'.*\n.*\nAnd 4 more\.$/)
  })
})

describe('a source that works is left alone', () => {
  const examples = readdirSync(join(ROOT, 'docs/examples')).filter((name) => name.endsWith('.ts') && name !== 'sdk.ts')
  test.each([
    ...examples.map((name) => [name, read(`docs/examples/${name}`)]),
    [
      'plain JavaScript',
      plugin(`function count(text, unused) { const seen = {}, list = []; let last = null
      for (const word of text.split(' ')) { seen[word] = 1; list.push(word); last = word }
      seen.total = list.length; return seen.total + last.length }
      class Tally { constructor() { this.count = 0 } add() { return ++this.count } }
      const state = { items: [], last: null }; state.items.push('a'); state.last = 'a'
      try { count('') } catch (error) { console.log(error.message, new Date() - new Date()) }
      new Promise((resolve) => resolve()); globalThis.mine = 1
      fetch('').then((reply) => reply.json()).then((data) => data.items.map((one) => one.name))`),
    ],
    [
      'arguments with no cast',
      on(
        'tools/guard',
        "({ args }) => { if (/rm/.test(args.command) || args.path.endsWith('a')) return { kind: 'deny', reason: '' } }",
      ),
    ],
    [
      'a denial in a variable',
      on('tools/guard', "() => { const denial = { kind: 'deny', reason: '' }; return denial }"),
    ],
    [
      'a block that is not narrowed',
      on(
        'tools/post-execute',
        'async (_, next) => { const result = await next(); console.log(result.content[0].text); return result }',
      ),
    ],
    [
      'a result that is ignored',
      plugin(
        "const seen = new Set(); ctx.on('agent/open', (agent) => seen.add(agent)); ctx.effect(() => () => seen.delete(1))",
      ),
    ],
    [
      'a listener that settles the matter',
      plugin("ctx.on('kernel/log', () => {}); ctx.on('agent/pre-step', () => ({ stop: 'No.' }))"),
    ],
    [
      'names that it coins',
      plugin(`const TYPE = 'tally/add'; ctx.provide('tally', { n: 1 }); ctx.tally.n
      ctx.on('tally/changed', (n) => n); ctx.on('agent/open', (agent) => {
        agent.session.append(ctx, TYPE, { n: 1 }); ctx.emit('tally/changed', 1)
        agent.session.project({ init: () => ({ all: [] }), apply(state, { type, data }) { if (type === 'tally/add') state.all.push(data.n) } }) })`),
    ],
    [
      'names that it declares',
      `declare module 'dsh' { interface Services { tally: { n: number } } interface Events { 'a/b'(n: number): void } }
      ${plugin("ctx.on('a/b', (n) => n + ctx.tally.n)", ['tally'])}`,
    ],
    ['a nested inject', plugin("ctx.inject(['ui'], (inner) => inner.ui.status('a', () => 'b')); ctx.get('fs')?.stat")],
    [
      'untyped options',
      plugin(
        `const title = ({ name, summary }) => name + summary, cut = (text, { from, to = 9 } = {}) => text.slice(from, to)
      const tone = () => 'good', more = () => ({ more: true })
      ctx.on('tools/running', ({ tool, agent }) => ctx.ui.note(agent, { title: title(tool), tone: tone() }))
      ctx.on('agent/turn-stopping', more)`,
        ['ui'],
      ),
    ],
    [
      'an event that no contract has',
      on('session/event', "(_, { type, data }) => type === 'extensions/define' && data.name"),
    ],
    [
      'a type that is inferred from one use',
      plugin(`const close = ({ a }) => a, open = () => ({ a: 1, b: 2 }); ctx.row.keep('k', open, close).b
      try { open() } catch (error) { if (error instanceof Error && 'status' in error) error.headers }`),
    ],
    ['a plain object as the plugin', 'const plugin = { apply: (ctx) => ctx.logger }\nexport default plugin'],
    ['a function in a variable', 'const plugin = (ctx) => {}\nexport default plugin'],
    [
      'a JSON Schema',
      tool('execute: ({ n }) => n.toFixed()', "{ type: 'object', properties: { n: { type: 'number' } } }"),
    ],
    [
      'inject in a variable',
      "import { definePlugin } from 'dsh'\nconst needs = ['tools']\nexport default definePlugin({ name: 'a', inject: needs, apply(ctx) { ctx.tools } })",
    ],
    [
      'named exports',
      "import { Context } from 'dsh'\nexport const inject = { required: ['tools'], optional: ['x'] }\nexport function apply(ctx: Context) { ctx.tools }",
    ],
    [
      'a class',
      "import { Service } from 'dsh'\nexport default class extends Service { static inject = ['ui']; constructor(ctx) { super(ctx, 'tally'); this.ctx.ui } }",
    ],
    [
      "another object's on and get",
      plugin("process.on('exit', () => {}); new Map().get('a'); const box = { tools: 1, ui: 2 }; box.ui"),
    ],
  ])('%s', (_, source) => expect(check(source)).toEqual({ errors: '', warnings: '' }))

  test("another plugin's names", () => {
    const source = plugin("ctx.notes.add(); ctx.on('notes/added', () => {}); ctx.on('rang', () => {})", ['notes'])
    expect(check(source, ['notes', 'rang'])).toEqual({ errors: '', warnings: '' })
  })

  test.each([
    [
      'an optional argument',
      tool('execute: ({ path }) => path.trim()', 'Schema.object({ path: Schema.string() })'),
      /'path' is possibly 'undefined'/,
    ],
    ['an object that grows', plugin('let state = { all: [1] }; const { all, from } = state'), /'from' does not exist/],
    [
      'a list of pairs',
      plugin("for (const [name, width] of [['a', 1], ['b', 2]]) 'x'.repeat(width)"),
      /not assignable to .*'number'/,
    ],
    ['a tool with no description', withParameters(PATH).replace("description: '', ", ''), /'description' is missing/],
    ['an optional service', plugin("ctx.get('tool')"), /did you mean "tools"/],
    ['a type that is not there', plugin('let agent: Agent'), /Cannot find name 'Agent'/],
    ['a field that is ignored', tool("execute: () => ({ content: '', is_error: true })"), /did you mean "isError"/],
    [
      'an early return',
      on('agent/pre-step', '(step, next) => { if (step.turn.steps) return; return next() }'),
      /returns before next/,
    ],
  ])('%s gets only a warning', (_, source, message) => {
    expect(check(source)).toEqual({ errors: '', warnings: expect.stringMatching(message) })
  })
})

describe('extension_define', () => {
  const start = (options) => startDsh({ config: { preset: 'creator' }, ...options })

  test('stores no faulty source, and stores one with warnings', async () => {
    const dsh = await start()
    const define = (source) => dsh.call('extension_define', { name: 'a', source })
    expect(await define(on('tool/guard', '() => {}'))).toMatchObject({
      code: 'bad-extension',
      text: `Nothing was stored: extension-a.ts:3: There is no event "tool/guard"; did you mean "tools/guard"?\n  ctx.on('tool/guard', () => {})`,
    })
    expect(dsh.events('extensions/define')).toEqual([])
    expect((await define(plugin("ctx.get('fs').stat"))).text).toMatch(
      /^Stored a version 1.*\nWarnings:\n.*:3: .*undefined/,
    )
    expect((await define(`// @ts-nocheck\n${plugin('nothing()')}`)).text).toContain('Stored a version 2')
  })

  test("knows what the session's other extensions offer", async () => {
    const dsh = await start()
    await dsh.call('extension_define', {
      name: 'tally',
      source: `// @ts-nocheck\n${plugin("ctx.provide('tally', {})")}`,
    })
    const { text } = await dsh.call('extension_define', { name: 'a', source: plugin('', ['tally', 'other']) })
    expect(text.match(/no service "\w+"/g)).toEqual(['no service "other"'])
  })

  test('an interrupt ends the check', async () => {
    const kernel = { dirs: { install: ROOT } }
    const abort = new AbortController()
    const checking = checkTypes(kernel, 'a', { source: plugin(''), foreign: [] }, abort.signal)
    abort.abort(new Error('interrupted'))
    await expect(checking).rejects.toThrow('interrupted')
  })

  test('a check that passes its deadline ends, and says how to go on', async () => {
    const job = { source: plugin(''), foreign: [] }
    const checking = checkTypes({ dirs: { install: ROOT } }, 'a', job, new AbortController().signal, 0.001)
    await expect(checking).rejects.toThrow(/took over 0.001 seconds.*@ts-nocheck/)
  })

  test('a type that never ends is reported', async () => {
    const dsh = await start()
    const source = plugin('type Loop<T> = T extends 1 ? never : Loop<[T, T]>; const a: Loop<0> = 1; a.b()')
    expect((await dsh.call('extension_define', { name: 'a', source })).text).toMatch(/:3: .*excessively deep/)
  })

  test('reads no file that the source names', async () => {
    const secret = "export type Key = 'PRIVATE'\ndeclare global { const leaked: 'PRIVATE' }"
    const dsh = await start({ files: { 'secret.ts': secret } })
    const naming = (path) => `/// <reference path="${path}" />\n/// <reference types="${path}" />
import type { Key } from '${path}'
const a: Key = 1, b: import('${path}').Key = 1, c: 1 = leaked
${plugin('')}`
    const { text } = await dsh.call('extension_define', { name: 'a', source: naming(join(dsh.cwd, 'secret.ts')) })
    expect(text.match(/ts:\d+: .*/g)).toEqual(["ts:4: Cannot find name 'leaked'."])
    expect(text).not.toContain('PRIVATE')
  })
})
