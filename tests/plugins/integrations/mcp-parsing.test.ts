import { Ajv } from '@modelcontextprotocol/client/validators/ajv'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { LineReader } from '../../../plugins/integrations/mcp/lines.ts'
import { namesUnder, prefixesOf } from '../../../plugins/integrations/mcp/names.ts'
import { present } from '../../../plugins/integrations/mcp/schema.ts'
import { problemWith } from '../../../plugins/lib/json-schema.ts'

const name = fc.oneof(
  fc.string({ unit: fc.constantFrom('a', '_', '.', '/', '-', '価', '\ud83d'), maxLength: 4 }),
  fc.string({ unit: fc.constantFrom('x', '_'), minLength: 25, maxLength: 90, size: 'max' }),
  fc.constantFrom('__proto__', 'constructor', '$top'),
)
const names = fc.uniqueArray(name, { maxLength: 6 })

test('any servers and tools get valid names that are distinct, whatever their order', () => {
  const property = fc.property(names, names, (servers, tools) => {
    const all = (one, other) =>
      [...prefixesOf(one)].flatMap(([server, prefix]) =>
        [...namesUnder(prefix, other)].map(([tool, full]) => [full, server, tool]),
      )
    const given = all(servers, tools)
    expect(given.filter(([full]) => !/^mcp__[\w-]{1,59}$/.test(full))).toEqual([])
    expect(new Set(given.map(([full]) => full)).size).toBe(servers.length * tools.length)
    expect(new Map(all(servers.toReversed(), tools.toReversed()).map(([full, ...of]) => [full, of]))).toEqual(
      new Map(given.map(([full, ...of]) => [full, of])),
    )
  })
  fc.assert(property, { numRuns: 200 })
})

const PLAIN = `type enum required title description format minimum maximum exclusiveMinimum exclusiveMaximum multipleOf
  minLength maxItems uniqueItems examples const default items anyOf properties additionalProperties`.split(/\s+/)
const value = fc.oneof(
  fc.jsonValue({ maxDepth: 1 }),
  fc.constantFrom('string', 'any', ['string', 'string'], [], true, false, -1, 0, 1.5, null),
)
const pointer = fc.constantFrom(
  '#',
  '#/$defs/a',
  '#/properties/$top',
  '#/constructor',
  '#/items/0',
  '#/title',
  'a.json',
)
const { schema } = fc.letrec((tie) => ({
  nested: fc.oneof(
    fc.record({ properties: fc.dictionary(name, tie('schema'), { maxKeys: 3 }) }),
    fc.record({ items: fc.oneof(tie('schema'), fc.array(tie('schema'), { maxLength: 2 })) }),
    fc.record({ anyOf: fc.array(tie('schema'), { maxLength: 2 }) }),
    fc.record({ $defs: fc.record({ a: tie('schema') }) }),
  ),
  schema: fc
    .tuple(
      fc.dictionary(fc.constantFrom(...PLAIN), value, { maxKeys: 3 }),
      fc.oneof({ maxDepth: 3 }, fc.record({ $ref: pointer }, { requiredKeys: [] }), tie('nested'), tie('nested')),
    )
    .map(([plain, nested]) => JSON.parse(JSON.stringify({ ...plain, ...nested }))),
}))

test('any schema is shown as a valid one, with no loose reference, and its arguments lead back', () => {
  const ajv = new Ajv({ strict: false, validateFormats: false })
  const property = fc.property(schema, fc.jsonValue({ maxDepth: 2 }), (given, args) => {
    const { schema: shown, restore } = present(given)
    expect(ajv.validateSchema(shown) || ajv.errorsText()).toBe(true)
    for (const [, path] of JSON.stringify(shown).matchAll(/"\$ref":"#(.*?)"/g)) {
      const keys = path.split('/').slice(1)
      expect(keys.reduce((at, key) => at?.[key], shown)).toBeTypeOf('object')
    }
    const keys = Object.keys(shown.properties)
    expect(keys.filter((key) => !/^[\w.-]{1,64}$/.test(key))).toEqual([])
    expect(Object.keys(restore(Object.fromEntries(keys.map((key) => [key, 1]))))).toHaveLength(keys.length)
    expect(['string', 'undefined']).toContain(typeof problemWith(given, args))
  })
  fc.assert(property, { numRuns: 500 })
})

const read = (reader, text) => reader.read(Buffer.from(text))
const line = (fields) => `${JSON.stringify({ ...fields, jsonrpc: '2.0' })}\n`

test('messages come through any logging around them, split anywhere', () => {
  const noise = fc.string({ unit: fc.constantFrom('a', '{', '}', '"', '\n', '\r', '价', '{"level":1}'), maxLength: 8 })
  const property = fc.property(fc.array(fc.tuple(noise, fc.string())), fc.nat(), (parts, cut) => {
    const answers = parts.map(([, text], id) => ({ result: { content: [{ type: 'text', text }] }, id, jsonrpc: '2.0' }))
    const bytes = Buffer.from(parts.map(([before], id) => before + line(answers[id])).join(''))
    const [reader, at] = [new LineReader(), cut % (bytes.length + 1)]
    expect([...reader.read(bytes.subarray(0, at)), ...reader.read(bytes.subarray(at))]).toEqual(answers)
  })
  fc.assert(property, { numRuns: 200 })
})

test('any answer settles its request', () => {
  const field = fc.constantFrom('content', 'tools', 'protocolVersion', 'capabilities', 'serverInfo', '_meta')
  const any = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.dictionary(field, fc.jsonValue({ maxDepth: 3 })))
  const answers = fc.record({ result: any, error: any, extra: any }, { requiredKeys: [] })
  const property = fc.property(answers, (answer) => {
    const [message, ...more] = read(new LineReader(), line({ id: 7, ...answer }))
    expect([message.id, 'result' in message !== 'error' in message, more]).toEqual([7, true, []])
  })
  fc.assert(property, { numRuns: 300 })
  const deep = `{"jsonrpc":"2.0","id":7,"result":{"a":${'['.repeat(20_000)}${']'.repeat(20_000)}}}\n`
  expect(read(new LineReader(), deep)).toMatchObject([
    { id: 7, error: { message: expect.stringContaining('200 deep') } },
  ])
})

test('what a server logs of its input is not taken for its own message, and an endless line is refused', () => {
  const reader = new LineReader()
  const request = { jsonrpc: '2.0', id: 1, method: 'tools/list' }
  reader.noteSent(request)
  expect(read(reader, `Received ${line(request)}`)).toEqual([])
  const megabyte = Buffer.alloc(2 ** 20, 'x')
  expect(Array.from({ length: 70 }, () => reader.read(megabyte)).indexOf(undefined)).toBe(64)
})
