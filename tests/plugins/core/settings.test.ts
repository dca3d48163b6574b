// An edit changes one value of dsh.yaml, and no line of any other entry.
import { chmodSync, lstatSync, statSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { YamlText } from '../../../plugins/lib/yaml-edit.ts'
import { startDsh } from '../../support/harness.ts'

const edit = (text, id, entry) => new YamlText(text, 'dsh.yaml').with(['plugins', id], entry).text
const USE = { use: './g.ts' }

/** The added text is between « and ». Removing the row gives the original back, unless the file gained `plugins`. */
const LAYOUTS = [
  '«plugins:\n  g: { use: ./g.ts }\n»',
  '# only a comment«\nplugins:\n  g: { use: ./g.ts }\n»',
  '---\n«plugins:\n  g: { use: ./g.ts }\n»',
  "model:   'a/b'   # mine\n«plugins:\n  g: { use: ./g.ts }\n»\n# the end\n",
  '---\npermissions:\n    allow:\n    - Read\n«plugins:\n    g: { use: ./g.ts }\n»...\n',
  'plugins: # none yet\n«  g: { use: ./g.ts }\n»model: a/b\n',
  'plugins:\n«  g: { use: ./g.ts }\n»  # old: true\n\nmodel: a/b\n',
  'plugins:\n   a: false # off\n«   g: { use: ./g.ts }\n»\n# about the model\nmodel: a/b\n',
  'plugins:\n  a:\n«  g: { use: ./g.ts }\n»# c\nmodel: a/b\n',
  'plugins:\n  a:\n    config:\n      text: |\n        one\n\n        # two\n«  g: { use: ./g.ts }\n»model: a/b\n',
  'plugins:\n  a: &a\n    use: x\n  b: *a\n«  g: { use: ./g.ts }\n»',
  'plugins: { a: true«, g: { use: ./g.ts }» } # flow\n',
  'plugins: {a: {use: x},   b:  true«, g: { use: ./g.ts }»}',
  'plugins: {« g: { use: ./g.ts } »}\n',
  'plugins: {« g: { use: ./g.ts } » }\n',
  'plugins: { a: true, b:«, g: { use: ./g.ts }» }\n',
  'plugins: { a: true«, g: { use: ./g.ts }», }\n',
  'plugins: {\n    a: true,   # c\n«    g: { use: ./g.ts },\n»  # d\n}\nmodel:  a\n',
  'plugins: { a: true, # c\n           b: true«, g: { use: ./g.ts }» }\n',
  '{"plugins":{"a":true«,"g":{"use":"./g.ts"}»}}\n',
  '{\n\t"plugins": {\n\t\t"a": true«,\n\t\t"g": {\n\t\t\t"use": "./g.ts"\n\t\t}»\n\t}\n}\n',
  '{\n  "model": "a/b"«,\n  "plugins": {\n    "g": {\n      "use": "./g.ts"\n    }\n  }»\n}\n',
]

test.each(LAYOUTS.flatMap((layout) => ['\n', '\r\n', '\r'].map((eol) => [layout, eol])))(
  '%j with %j',
  (layout, eol) => {
    const original = layout.replace(/«[^]*»/, '')
    const ends = (text) => (original.includes('\n') ? text.replaceAll('\n', eol) : text)
    const added = edit(ends(original), 'g', USE)
    expect(added).toBe(ends(layout.replaceAll(/[«»]/g, '')))
    const removed = edit(added, 'g', undefined)
    if (original.includes('plugins')) expect(removed).toBe(ends(original))
    else expect(new YamlText(removed, '').get(['plugins']) ?? {}).toEqual({})
  },
)

test.each([
  ['plugins: ~ # c\n', 'g', USE, 'plugins: # c\n  g: { use: ./g.ts }\n'],
  ['plugins: {}\n', 'g', USE, 'plugins: { g: { use: ./g.ts } }\n'],
  ['{"plugins": null}', 'g', false, '{"plugins":{"g":false}}'],
  ['plugins: {\n  a: true # c\n}\n', 'g', false, 'plugins: {\n  a: true, # c\n  g: false\n}\n'],
  ['plugins: {\n  a: true, # c\n  g: false\n}\n', 'g', undefined, 'plugins: {\n  a: true # c\n}\n'],
  ['plugins: {a: [1,2], g: true,b: 1}', 'g', false, 'plugins: {a: [1,2], g: false,b: 1}'],
  ['plugins:\n  a: true', 'true', { use: './é: #.ts' }, 'plugins:\n  a: true\n  "true": { use: "./é: #.ts" }\n'],
  ['plugins:\n  g: true # c\n  b: true\n', 'g', false, 'plugins:\n  g: false # c\n  b: true\n'],
  ['plugins:\n  g:\n    config:\n      a: |\n        x\n  b: true\n', 'g', false, 'plugins:\n  g: false\n  b: true\n'],
  [
    'plugins:\n  # one\n  g:\n    use: x\n  # two\n  b: true\n',
    'g',
    undefined,
    'plugins:\n  # one\n  # two\n  b: true\n',
  ],
  ['plugins: { g: true, b: true }', 'g', undefined, 'plugins: { b: true }'],
])('%j with %s set to %j', (text, id, entry, expected) => {
  expect(edit(text, id, entry)).toBe(expected)
})

test.each([
  ['model: a\nplugins: [\n', /^dsh\.yaml:3:1: /],
  ['plugins:\n  a: true\n  a: false\n', /^dsh\.yaml:3:3: /],
  ['- a\n', /must be a map/],
  ['plugins:\n  - g\n', /^dsh\.yaml:1:1: "plugins" must be a map/],
  ['plugins:\n  g: &shared { use: x }\n  b: *shared\n', /anchor; delete "g"/],
])('%j is refused', (text, message) => {
  expect(() => edit(text, 'g', undefined)).toThrow(message)
})

test.each([
  ['UTF-8 with a byte-order mark', (text) => Buffer.from(`\uFEFF${text}`)],
  ['UTF-16 LE', (text) => Buffer.from(`\uFEFF${text}`, 'utf16le')],
  ['UTF-16 BE', (text) => Buffer.from(`\uFEFF${text}`, 'utf16le').swap16()],
  ['a legacy code page', (text) => Buffer.from(text, 'latin1')],
])('a linked dsh.yml in %s keeps its encoding, its link and its mode', async (_, encode) => {
  const { cwd, get, ctx } = await startDsh({ files: { 'real.yaml': encode('plugins: # café\r\n') } })
  chmodSync(join(cwd, 'real.yaml'), 0o640)
  symlinkSync('real.yaml', join(cwd, 'dsh.yml'))
  const file = await ctx.get('settings').open('project')
  file.set(['plugins', 'g'], true)
  await file.save()
  expect(get('real.yaml', null)).toEqual(encode('plugins: # café\r\n  g: true\r\n'))
  expect(lstatSync(join(cwd, 'dsh.yml')).isSymbolicLink()).toBe(true)
  expect(statSync(join(cwd, 'real.yaml')).mode & 0o777).toBe(0o640)
})

test.each([
  '«permissions:\n  allow:\n    - "A(b: #c)"\n»',
  '---\n# note\n«permissions:\n  allow:\n    - "A(b: #c)"\n»',
  'permissions: # note\n«  allow:\n    - "A(b: #c)"\n»model: a/b\n',
  'permissions:\n    allow: # note\n«        - "A(b: #c)"\n»',
  'permissions:\n  allow:\n  - rule: x\n    over: [y] # note\n«  - "A(b: #c)"\n»\n  deny: []\n',
  'permissions:\n  allow: [Read«, "A(b: #c)"»] # note\n',
  'permissions:\n  allow: [«"A(b: #c)"»]\n',
  'permissions:\n  allow:\n    [\n      Read, # note\n«      "A(b: #c)",\n»    ]\n',
  '{"preset":"minimal"«,"permissions":{"allow":["A(b: #c)"]}»}\n',
])('an item joins the list once in %j', (layout) => {
  const add = (file) => file.withItem(['permissions', 'allow'], 'A(b: #c)')
  expect(add(add(new YamlText(layout.replace(/«[^]*»/, ''), ''))).text).toBe(layout.replaceAll(/[«»]/g, ''))
})

test('a value of any shape is set at any depth, but not through something of another shape', () => {
  const value = { command: 'npx', args: ['-y', 'a, b', '1'], env: {}, url: undefined }
  const file = new YamlText('model: a/b\n', 'dsh.yaml').with(['a', 'b', 'c'], value)
  expect(file.text).toBe('model: a/b\na:\n  b:\n    c: { command: npx, args: [ -y, "a, b", "1" ], env: {} }\n')
  expect(file.with(['x', 'y'], undefined).text).toBe(file.text)
  expect(() => file.withItem(['model'], 1)).toThrow('dsh.yaml:1:1: "model" must be a list')
  expect(() => file.with(['model', 'x'], 1)).toThrow('"model" must be a map')
})

test("a save keeps the project's trust, and never overwrites another edit", async () => {
  const dsh = await startDsh()
  const [first, second] = await Promise.all(['project', 'project'].map(dsh.ctx.get('settings').open))
  first.set(['preset'], 'minimal')
  await first.save()
  expect(dsh.ctx.get('trust').trusted()).toBe(true)
  second.set(['preset'], 'code')
  await expect(second.save()).rejects.toThrow('changed by something else')
  expect(dsh.get('dsh.yaml')).toBe('preset: minimal\n')
})
