import { expect, test } from 'vitest'
import { definePlugin, Schema } from 'dsh'
import { makeFolders, startDsh } from '../support/harness.ts'

function recorder() {
  const seen = []
  const plugin = definePlugin({
    name: 'probe',
    Config: Schema.object({
      a: Schema.number().default(1),
      list: Schema.array(Schema.string()),
      deep: Schema.object({ x: Schema.string(), y: Schema.string() }),
    }),
    apply: (ctx, config) => void seen.push({ config, origin: ctx.row.origin }),
  })
  return { seen, plugin }
}

const toolNames = async (dsh) => (await dsh.run('Go.'), dsh.model.requests.at(-1).tools.map(({ name }) => name))

test('later layers merge into a row by id, and each value remembers its line', async () => {
  const { seen, plugin } = recorder()
  const files = {
    'base.yaml': 'extends: minimal\nplugins:\n  probe:\n    config: { a: 2, list: [one], deep: { x: preset } }\n',
    '../home/dsh/dsh.yaml': 'plugins:\n  probe:\n    config: { list: [two], deep: { y: user } }\n',
    'dsh.yaml': 'preset: ./base.yaml\nplugins:\n  probe:\n    config:\n      a: 3\n',
  }
  await startDsh({ files, plugins: [plugin] }).then((dsh) => dsh.open())
  const [{ config, origin }] = seen
  expect(config).toEqual({ a: 3, list: ['two'], deep: { x: 'preset', y: 'user' } })
  expect(origin('a')).toBe('dsh.yaml:5:7')
  expect(origin('deep', 'x')).toMatch(/^base\.yaml:4:/)
  expect(origin('list', 0)).toMatch(/home\/dsh\/dsh\.yaml:3:22$/)
})

test.each([
  ['# settings\npreset: standard\nmodle: x\n', 'dsh.yaml:3:1: unknown key "modle"; did you mean "model"?'],
  ['preset: standrd\n', 'dsh.yaml:1:1: unknown preset "standrd"; did you mean "standard"?'],
  ['plugins:\n  retry: { confg: {} }\n', 'dsh.yaml:2:12: unknown key "confg"; did you mean "config"?'],
  ['plugins:\n  retry: { attempts: 3 }\n', `intercept. A plugin's own settings go under "config"`],
  ['plugins:\n  guard-steps:\n    config: { maxx: 3 }\n', 'dsh.yaml:3:15: unknown key "maxx"; did you mean "max"?'],
  ['plugins:\n  guard-steps:\n    config: { max: many }\n', 'dsh.yaml:3:15: max: expected number but got many'],
  ['plugins:\n  guard-step: { config: {} }\n', 'dsh.yaml:2:3: unknown row "guard-step"; did you mean "guard-steps"?'],
  ['plugins:\n  loop: false\n', 'dsh.yaml:2:3: "loop" is required'],
  ['plugins:\n  loop: { config: { x: 1 } }\n', 'takes no config'],
  ['plugins: [a, b]\n', 'dsh.yaml:1:1: "plugins" must be a map'],
  ['plugins:\n\tretry: false\n', 'dsh.yaml:2:1: Tabs are not allowed'],
  ['model: a/b\nmodel: c/d\n', 'dsh.yaml:2:1: Map keys must be unique'],
  ['model: !!js/function "x"\n', 'dsh.yaml:1:8: Unresolved tag'],
  ['a: &a [*a]\n', 'levels deep'],
  ['just words\n', 'dsh.yaml:1:1: the file must be a map'],
])('a mistake is named with its place: %j', async (text, message) => {
  const started = startDsh({ files: { 'dsh.yaml': text } })
  await expect(started).rejects.toMatchObject({ code: 'config', message: expect.stringContaining(message) })
})

test('presets that extend each other in a circle are refused', async () => {
  const files = { 'dsh.yaml': 'preset: ./a.yaml', 'a.yaml': 'extends: ./b.yaml', 'b.yaml': 'extends: ./a.yaml' }
  await expect(startDsh({ files })).rejects.toThrow('a.yaml -> b.yaml -> a.yaml')
})

test.each([
  ['a byte-order mark and CRLF', 'dsh.yaml', '\uFEFF# mine\r\npreset: minimal\r\n'],
  ['UTF-16', 'dsh.yaml', Buffer.from('\uFEFFpreset: minimal\r\n', 'utf16le')],
  ['a legacy code page', 'dsh.yaml', Buffer.from('# café\npreset: minimal\n', 'latin1')],
  ['keys left empty', 'dsh.yaml', 'preset: minimal\nplugins:\nproviders:\n'],
  ['the name dsh.yml', 'dsh.yml', '---\npreset: minimal'],
])('a config with %s reads like a clean one', async (_, name, content) => {
  expect(await toolNames(await startDsh({ files: { [name]: content } }))).toEqual(['bash', 'edit'])
})

test('an empty file changes nothing', async () => {
  const dsh = await startDsh({ files: { 'dsh.yaml': '' } })
  expect(await toolNames(dsh)).toContain('grep')
  expect(dsh.logs).toEqual([])
})

test('a row can be switched off, and one that the preset lacks is a warning at most', async () => {
  const text =
    'preset: minimal\nplugins:\n  tool-edit: false\n  tool-grep: false\n  nothing: false\n  tool-read: true\n'
  const dsh = await startDsh({ files: { 'dsh.yaml': text } })
  expect(await toolNames(dsh)).toEqual(['bash', 'read'])
  expect(dsh.logs).toEqual([expect.stringContaining('dsh.yaml:5:3: there is no row "nothing"')])
})

test("the repository's dsh.yaml applies in its subfolders", async () => {
  const folders = makeFolders({ 'dsh.yaml': 'preset: minimal', '.git/HEAD': '', 'src/deep/a': '' })
  const dsh = await startDsh({ folders: { ...folders, cwd: `${folders.cwd}/src/deep` } })
  expect(await toolNames(dsh)).toEqual(['bash', 'edit'])
})

test('safe mode leaves out outside code, and keeps the row that it would replace', async () => {
  const files = {
    'dsh.yaml': 'plugins:\n  extra: { use: ./boom.ts, required: true }\n  tool-bash: { use: ./boom.ts }\n',
    'boom.ts': 'throw new Error("ran")',
  }
  const dsh = await startDsh({ files, flags: { safeMode: true } })
  expect(await toolNames(dsh)).toContain('bash')
  expect(dsh.logs.join()).not.toContain('ran')
  const [change] = await dsh.agent.scope.mount([{ id: 'x', use: { source: 'export default { apply() {} }' } }])
  expect(change.error).toContain('--safe-mode')
})

test("a dsh.yaml in a subfolder does not displace the repository's", async () => {
  const folders = makeFolders({ 'dsh.yaml': 'preset: minimal', '.git/HEAD': '', 'src/dsh.yaml': 'preset: standard' })
  const dsh = await startDsh({ folders: { ...folders, cwd: `${folders.cwd}/src` } })
  expect(await toolNames(dsh)).toEqual(['bash', 'edit'])
  expect(dsh.logs).toEqual([expect.stringContaining('dsh.yaml is not used')])
})
