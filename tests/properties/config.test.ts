// Bytes to text, text to YAML, layers to rows, and edits of the text.
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { parse, stringify } from 'yaml'
import { parse as parseWithLibrary } from 'jsonc-parser'
import { decodeText, parseYaml, Schema } from 'dsh'
import { compose } from '../../kernel/config/compose.ts'
import { plain, treeOf } from '../../kernel/config/tree.ts'
import { parseTree } from '../../kernel/config/yaml.ts'
import { parseJson } from '../../kernel/config/json.ts'
import { withTask } from '../../plugins/analysis/eval/from-session.ts'
import { readSuite } from '../../plugins/analysis/eval/suite.ts'
import { editMcpJson } from '../../plugins/integrations/mcp/edit.ts'
import { YamlText } from '../../plugins/lib/yaml-edit.ts'
import { makeFolders } from '../support/harness.ts'
import { asJson, outcome, runs, soup } from '../support/property.ts'

const YAML = 'a|b|1.10|true|~|: |:|- |\n|\n  |\n    |\t|[|]|{|}|, |"|\'| #|&x |*x|*y|<<|? |!!str |!!set |---\n|>|\u00a0'
const yamlSoup = soup([...YAML.split('|'), '|', '__proto__'])
const key = fc.constantFrom('a', 'b', 'c', 'é', 'a b', 'null', '1.10', 'constructor')
const words = fc.oneof(soup([...YAML.split('|'), 'é', '🎉', '\\'], 4), key)
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(words, fc.integer(), fc.boolean()),
    fc.array(tie('value'), { maxLength: 3 }),
    fc.dictionary(key, tie('value'), { maxKeys: 3, noNullPrototype: true }),
  ),
}))
const eol = fc.constantFrom('\n', '\r\n', '\r')
const SAVED = {
  utf8: (text) => Buffer.from(text),
  marked: (text) => Buffer.from(`\ufeff${text}`),
  little: (text) => Buffer.from(`\ufeff${text}`, 'utf16le'),
  big: (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16(),
}
const saved = fc.constantFrom(...Object.keys(SAVED))

test('text reads the same in UTF-8 and UTF-16, with any line ends', () => {
  const text = soup(['a', 'é', '界', '🎉', '\n', '\ufffd'])
  const property = fc.property(text, saved, eol, (body, form, end) => {
    expect(decodeText(SAVED[form](body.replaceAll('\n', end)))).toBe(body)
  })
  fc.assert(property, runs(200))
})

test('any text is refused with a place, or read as the YAML library reads it', () => {
  const property = fc.property(yamlSoup, (text) => {
    const { value: tree, refusal } = outcome(() => parseTree(text, 'f'))
    expect(refusal ?? tree.at).toMatch(/^f:\d+:\d+/)
    // Keys stay as they were typed.
    if (refusal || /1\.10|~/.test(text)) return
    const expected = parse(text, { merge: true, logLevel: 'error' })
    // The library reads an empty key as "", except in a merge.
    if (JSON.stringify(expected).includes('"null":')) return
    expect(asJson(plain(tree))).toEqual(asJson(expected))
  })
  fc.assert(property, runs(1000, ['a: &x {b: 1}\nb: {b: 2, <<: *x, a: *x}'], ['- &x a\n- &y [*x]\n- &x b\n- *y']))
})

test('a scalar is the text that was typed wherever the schema wants text', () => {
  const schema = Schema.object({
    text: Schema.string(),
    words: Schema.array(Schema.union([Schema.string(), Schema.number()])),
    number: Schema.number(),
  })
  const property = fc.property(fc.stringMatching(/^\d{1,22}(\.\d{1,3})?(e\d)?$/), (typed) => {
    const { value: read } = parseYaml(`text: ${typed}\nwords: [${typed}]\nnumber: ${typed}`, 'f', schema)
    expect(read).toEqual({ text: typed, words: [typed], number: Number(typed) })
  })
  fc.assert(property, runs(100, ['1.10'], ['007'], ['12345678901234567890']))
})

const vocabulary = { builtins: ['a', 'b', 'c'], shorthands: { short: ['a', 'c'] }, appends: /^a\.b$/ }
const rowsOf = (layers) =>
  compose(
    layers.map((layer) => ({ tree: treeOf(layer, 'f'), dir: '/', kind: 'preset' })),
    vocabulary,
  ).rows

test('the last layer to switch a row decides, and the last to set a value', () => {
  const config = fc.dictionary(fc.constantFrom('x', 'y', 'z'), fc.nat(9), { minKeys: 1 })
  const entry = fc.oneof(fc.boolean(), fc.record({ config }))
  const layers = fc.array(fc.dictionary(fc.constantFrom('a', 'b', 'c'), entry), { maxLength: 5 })
  const property = fc.property(layers, (all) => {
    const model = new Map()
    for (const [id, given] of all.flatMap(Object.entries)) {
      if (given === false && !model.has(id)) continue
      const { on = true, config: lower } = model.get(id) ?? {}
      model.set(id, { on: typeof given === 'boolean' ? given : on, config: { ...lower, ...given.config } })
    }
    const rows = rowsOf(all.map((plugins) => ({ plugins })))
    expect(rows.map((row) => [row.id, row.config ? plain(row.config) : {}])).toEqual(
      [...model].filter(([, { on }]) => on).map(([id, row]) => [id, row.config]),
    )
  })
  fc.assert(property, runs(200))
})

test('layers of any shape give rows with one id each, or a mistake with its place', () => {
  const fields = fc.dictionary(fc.constantFrom('use', 'config', 'enabled', 'required', 'scope', 'isolate'), value)
  const plugins = fc.oneof(value, fc.dictionary(key, fc.oneof(value, fields)))
  const layer = fc.record({ plugins, short: value }, { requiredKeys: [] })
  const property = fc.property(fc.array(layer, { maxLength: 3 }), (layers) => {
    const { value: rows = [], refusal = 'f: ' } = outcome(() => rowsOf(layers))
    expect(refusal).toMatch(/^f: /)
    expect(new Set(rows.map(({ id }) => id)).size).toBe(rows.length)
  })
  fc.assert(property, runs(300))
})

test('an edit of YAML changes the one value, and keeps the comments and the line ends', () => {
  const style = fc.record({
    indent: fc.constantFrom(2, 4),
    indentSeq: fc.boolean(),
    collectionStyle: fc.constantFrom('any', 'flow'),
    lineWidth: fc.constantFrom(0, 30),
  })
  const data = fc.dictionary(key, value, { maxKeys: 4, noNullPrototype: true })
  const keys = fc.array(key, { minLength: 1, maxLength: 3 })
  const property = fc.property(
    data,
    style,
    eol,
    keys,
    fc.option(value, { nil: undefined }),
    (all, how, end, path, to) => {
      const before = new YamlText(`# top\n${stringify(all, how)}# end\n`.replaceAll('\n', end), 'f')
      if (outcome(() => before.get(path)).refusal) return
      const { text } = before.with(path, to)
      const expected = parse(before.text.replaceAll(end, '\n'))
      const own = (map, name) => (Object.hasOwn(map, name) ? map[name] : undefined)
      const parent = path
        .slice(0, -1)
        .reduce((map, name) => own(map, name) ?? (to === undefined ? {} : (map[name] = {})), expected)
      parent[path.at(-1)] = to
      // A map that has lost its last key is left as an empty value, which means the same.
      const emptied = (_, item) => item ?? {}
      expect(parse(text.replaceAll(end, '\n'), emptied) ?? {}).toEqual(asJson(expected))
      expect(text.split(end)).toEqual(expect.arrayContaining(['# top', '# end']))
      expect(text.replaceAll(end, '')).not.toMatch(/[\r\n]/)
    },
  )
  fc.assert(property, runs(300))
})

test('an edit of any text is made or refused', () => {
  const property = fc.property(yamlSoup, fc.array(key, { minLength: 1, maxLength: 2 }), (text, keys) => {
    const { value: edited, refusal } = outcome(() => new YamlText(text, 'f').withItem(keys, 'new'))
    expect(refusal ? refusal.endsWith('left as it is.') : edited.get(keys).includes('new')).toBe(true)
  })
  fc.assert(property, runs(500))
})

test('JSON with comments is refused with a place, or read as the library reads it', () => {
  const text = soup(['{', '}', '[', ']', ',', ':', '"a"', '"', '1', '//', '/*', '*/', '\n', '\\', '“'], 10)
  const property = fc.property(text, (source) => {
    const errors = []
    parseWithLibrary(source, errors, { allowTrailingComma: true, allowEmptyContent: true })
    const { refusal = '' } = outcome(() => parseJson(source, 'f'))
    expect(/^f:\d+:\d+: not valid JSON/.test(refusal)).toBe(errors.length > 0)
  })
  fc.assert(property, runs(500))
})

test('servers are added to .mcp.json and removed, and its comments, encoding and line ends stay', () => {
  const { cwd, put, get } = makeFolders()
  const gap = fc.constantFrom('', ' ', '\n  ', '\n\t', ' /* , } */ ', ' // , "\n')
  const names = fc.subarray(['a', 'b', 'é'])
  const gaps = fc.array(gap, { minLength: 8, maxLength: 8 })
  const name = fc.constantFrom('a', 'b', 'é')
  const property = fc.property(names, gaps, fc.boolean(), saved, eol, name, (all, at, comma, form, end, chosen) => {
    const pairs = all.map((one, index) => `${at[index]}"${one}": {"command": "x"}${at[index + 3]}`)
    const text = `{\n"mcpServers": {${pairs.join(',')}${comma && all.length ? ',' : ''}${at[6]}}${at[7]}}`
    put('.mcp.json', SAVED[form](text.replaceAll('\n', end)))
    const server = all.includes(chosen) ? undefined : { command: 'y', args: ['\n'] }
    editMcpJson(`${cwd}/.mcp.json`, { name: chosen, server })
    const [bytes, errors] = [get('.mcp.json', null), []]
    const after = decodeText(bytes)
    const { mcpServers } = parseWithLibrary(after, errors, { allowTrailingComma: true })
    expect([asJson(mcpServers), errors]).toEqual([
      asJson({ ...parseWithLibrary(text).mcpServers, [chosen]: server }),
      [],
    ])
    expect(after.match(/\/[/*]/g)).toEqual(text.match(/\/[/*]/g))
    expect(bytes).toEqual(SAVED[form](after.replaceAll('\n', end)))
  })
  fc.assert(property, runs(100, [['a'], [' // note\n', ...Array(7).fill('')], false, 'utf8', '\n', 'a']))
})

test('a suite is read as it was written, and a task is added with no other change', async () => {
  const { cwd, put } = makeFolders()
  const read = (text) => (put('s.yaml', text), readSuite({ cwd, dirs: { install: cwd } }, 's.yaml'))
  const prose = words.filter((text) => text.trim())
  const tasks = fc.array(fc.record({ prompt: prose, check: prose }), { minLength: 2, maxLength: 3 })
  const style = fc.constantFrom(
    {},
    { indentSeq: false },
    { collectionStyle: 'flow', defaultStringType: 'QUOTE_DOUBLE' },
  )
  const tail = fc.constantFrom({}, { trials: 2 })
  const property = fc.asyncProperty(tasks, style, tail, eol, async (given, how, rest, end) => {
    const all = given.map((task, index) => ({ id: `t${index}`, ...task }))
    const before = `# mine\n${stringify({ tasks: all.slice(0, -1), ...rest }, how)}`.replaceAll('\n', end)
    const after = withTask(before, 's.yaml', all.at(-1))
    expect((await read(after)).tasks.map(({ id, prompts: [prompt], check }) => ({ id, prompt, check }))).toEqual(all)
    const shared = before.split('').findIndex((letter, index) => letter !== after[index])
    expect(after.endsWith(shared < 0 ? '' : before.slice(shared))).toBe(true)
  })
  await fc.assert(property, runs(100))
})

test('a suite of any shape is read, or refused with a line', async () => {
  const { cwd, put } = makeFolders()
  const optional = { fixture: value, checkFiles: value, solution: value, restore: value, budget: value, prompt: value }
  const task = fc.record(optional, { requiredKeys: [] }).map((rest) => ({ id: 'a', prompt: 'b', check: 'c', ...rest }))
  const property = fc.asyncProperty(fc.oneof(value, fc.tuple(task)), async (tasks) => {
    put('s.yaml', stringify({ tasks }))
    const read = readSuite({ cwd, dirs: { install: cwd } }, 's.yaml')
    expect(
      await read.then(
        ({ name }) => name,
        ({ message }) => message,
      ),
    ).toMatch(/^s($|\.yaml:\d+:\d+: )/)
  })
  await fc.assert(property, runs(100))
})

test.each(['résumé', 'año', '秘密', 'тайна'])(
  'bytes of another encoding in a comment do not garble the rule for %s',
  (name) => {
    const rule = `deny: ['Read(./${name}/**)']`
    const bytes = Buffer.concat([Buffer.from(`${rule}\r\n`), Buffer.from('# crème brûlée, déjà vu\r\n', 'latin1')])
    expect(decodeText(bytes).split('\n')[0]).toBe(rule)
  },
)
