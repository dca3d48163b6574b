import { expect, test } from 'vitest'
import { z } from 'zod'
import { definePlugin, Schema } from 'dsh'
import { startDsh } from '../../support/harness.ts'

async function start(parameters, more = {}) {
  const tool = { name: 'echo', description: 'x', parameters, execute: (args) => JSON.stringify(args), ...more }
  const plugin = definePlugin({ name: 'birds', inject: ['tools'], apply: (ctx) => void ctx.tools.register(tool) })
  const dsh = await startDsh({ plugins: [plugin] })
  await dsh.open()
  return dsh
}

const counting = {
  type: 'object',
  properties: {
    n: { type: 'integer', minimum: 1 },
    bird: { enum: ['heron', 'egret'], default: 'heron' },
    ring: { type: 'string', pattern: '^[A-Z]\\d+$' },
    sites: { type: 'array', items: { $ref: '#/$defs/site' } },
  },
  required: ['n'],
  $defs: { site: { type: 'object', properties: { wet: { type: 'boolean', default: true } } } },
}

test('a JSON Schema is shown to the model, fills in defaults, and says what to send', async () => {
  const dsh = await start(counting)
  const text = async (args) => (await dsh.call('echo', args)).text
  expect(JSON.parse(await text({ n: 2, sites: [{}], note: 1 }))).toEqual({
    n: 2,
    bird: 'heron',
    sites: [{ wet: true }],
    note: 1,
  })
  expect(dsh.model.requests[0].tools.at(-1).parameters).toEqual(counting)
  expect(await text({})).toMatch(/^Wrong arguments for echo: .*required property "n"/)
  expect(await text({ n: 1, bird: 'gull' })).toMatch(/bird: .*"heron","egret"/)
  expect(await text({ n: 1, ring: 'x' })).toContain('ring: Send text that matches /^[A-Z]\\d+$/')
  expect(JSON.parse(await text({ n: '3', ring: null }))).toEqual({ n: 3, bird: 'heron' })
})

test('summary, access and present get the checked arguments', async () => {
  const dsh = await start(counting, {
    summary: ({ bird }) => bird,
    access: ({ n }) => ({ write: n > 1 ? ['/etc/birds'] : [] }),
    present: ({ bird, n }) => `${n} ${bird}`,
  })
  expect((await dsh.call('echo', { n: 1 })).card).toEqual({ title: '1 heron' })
  expect(dsh.ctx.get('control').describe(dsh.agent.id, 'echo', { n: 1 })).toBe('echo heron')
  expect((await dsh.call('echo', { n: 2 })).code).toBe('denied')
})

test('a pattern that takes too long refuses the call', async () => {
  const dsh = await start({ type: 'object', properties: { s: { type: 'string', pattern: '^(a+)+$' } } })
  expect((await dsh.call('echo', { s: `${'a'.repeat(60)}!` })).text).toContain('could not be checked')
})

test.each(['draft-2020-12', 'draft-7', 'draft-4'])("zod's %s output works as it is", async (target) => {
  const tree = z.object({
    get twigs() {
      return z.array(tree)
    },
  })
  const formats = 'email uuid url ipv4 ipv6 base64 emoji ulid cuid2 e164 hostname'.split(' ')
  const schema = z.object({
    ...Object.fromEntries(formats.map((name) => [name, Reflect.get(z, name)().optional()])),
    at: z.iso.datetime().optional(),
    span: z.iso.duration().optional(),
    n: z.number().positive().default(4),
    pair: z.tuple([z.string(), z.number()]).nullable(),
    tags: z.record(z.string(), z.any()).optional(),
    tree: tree.optional(),
  })
  const dsh = await start(z.toJSONSchema(schema, { target }))
  const args = { pair: ['a', 1], email: 'a@example.com', tree: { twigs: [{ twigs: [] }] } }
  expect(JSON.parse((await dsh.call('echo', args)).text)).toEqual({ ...args, n: 4 })
  for (const wrong of [{ email: 'a' }, { n: 0 }, { pair: [1, 1] }, { tree: { twigs: [1] } }, { other: 1 }])
    expect((await dsh.call('echo', { ...args, ...wrong })).code).toBe('bad-arguments')
})

const field = (n) => ({ type: 'object', properties: { n } })
const circular = field({})
circular.properties.n = circular

test.each([
  [field({ type: 'int' }), 'properties.n.type cannot be "int"; the types are'],
  [field('number'), 'properties.n cannot be "number"; write { type: … }'],
  [field({ type: 'string', required: true }), 'properties.n.required cannot be true; it is a list'],
  [field({ pattern: '(' }), 'properties.n.pattern cannot be "("'],
  [field({ $ref: 'https://example.com/n' }), 'it must point into this schema'],
  [field({ minimum: '1' }), 'properties.n.minimum cannot be "1"'],
  [field(Schema.number()), 'plain JSON'],
  [{ type: 'object', properties: ['n'] }, 'properties cannot be ["n"]'],
  [circular, 'no cycle'],
  [z.object({}), 'z.toJSONSchema'],
  [{ n: { type: 'number' } }, "type: 'object'"],
  [undefined, "type: 'object'"],
])('a bad schema is refused under the name of its plugin: %#', async (parameters, why) => {
  const dsh = await start(parameters)
  expect(dsh.logs.join('\n')).toMatch(/birds.*cannot register the tool "echo"/)
  expect(dsh.logs.join('\n')).toContain(why)
})
