// The plugins in docs/examples, through `dsh/testing`.
import { existsSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { definePlugin, Schema } from 'dsh'
import { expect, onTestFinished, test } from 'vitest'
import { startDsh } from '../../plugins/frontends/sdk/testing.ts'

const example = (name) => fileURLToPath(new URL(`../../docs/examples/${name}`, import.meta.url))

async function start(options) {
  const dsh = await startDsh(options)
  onTestFinished(dsh.close)
  return dsh
}

test('word-count counts, obeys its config, and is judged by the policy', async () => {
  const dsh = await start({
    plugins: { words: { use: example('word-count.ts'), config: { maxBytes: 20 } } },
    config: { permissions: { deny: ['Read(./secret.txt)'] } },
    files: { 'a.txt': 'one two\nthree', 'big.txt': 'x'.repeat(21), 'secret.txt': 'a b' },
  })
  expect(await dsh.call('word_count', { path: 'a.txt' })).toMatchObject({ text: '3', isError: false })
  expect(await dsh.call('word_count', { path: 'big.txt' })).toMatchObject({ code: 'too-large' })
  expect(await dsh.call('word_count', { path: 'secret.txt' })).toMatchObject({ isError: true })
})

test('explain answers the person, or prompts the model', async () => {
  const dsh = await start({ plugins: { explain: example('explain.ts') } })
  expect(await dsh.command('/explain')).toMatch('Say which file')
  expect(dsh.requests).toEqual([])
  await dsh.command('/explain src/a.ts', { text: 'It adds.' })
  expect(JSON.stringify(dsh.requests[0].messages)).toMatch('Explain src/a.ts')
  await expect(dsh.command('/explian')).rejects.toThrow('did you mean "/explain"?')
})

test('house-rules adds a fixed and a computed part to the prompt', async () => {
  const dsh = await start({ plugins: { rules: example('house-rules.ts') }, files: { 'pnpm-lock.yaml': 'a: 1' } })
  await dsh.run('Hello.', { text: 'Hi.' })
  expect(dsh.requests[0].system).toMatch(/British English[^]*uses pnpm/)
})

test('frozen-files denies a write that a rule allows', async () => {
  const dsh = await start({
    plugins: { frozen: example('frozen-files.ts') },
    config: { permissions: { allow: ['Write'] } },
  })
  expect((await dsh.call('write', { path: 'package-lock.json', content: '{}' })).text).toMatch('is generated')
  await dsh.call('write', { path: 'other.json', content: '{}' })
  expect(['package-lock.json', 'other.json'].map((name) => existsSync(`${dsh.cwd}/${name}`))).toEqual([false, true])
})

test('parrot provides a model', async () => {
  const dsh = await start({ plugins: { parrot: example('parrot.ts') }, config: { model: 'parrot/polly' } })
  expect(await dsh.run('Pieces of eight')).toMatchObject({ status: 'completed', text: 'You said: Pieces of eight' })
})

test('notes serves another plugin, and keeps its state through a reload', async () => {
  const heard = []
  const user = definePlugin({
    name: 'user',
    inject: ['notes', 'tools'],
    apply(ctx) {
      ctx.on('notes/added', (_, text) => heard.push(text))
      const execute = (_, { agent }) => ctx.notes.list(agent).join('+')
      ctx.tools.register({ name: 'notes', description: '', parameters: Schema.object({}), readOnly: true, execute })
    },
  })
  const dsh = await start({ plugins: { notes: example('notes'), user } })
  await dsh.command('/note milk')
  expect(await dsh.ctx.kernel.reload(['notes'])).toMatchObject([{ kind: 'reloaded' }])
  expect(await dsh.command('/note eggs')).toBe('milk\neggs')
  expect((await dsh.call('notes')).text).toBe('milk+eggs')
  expect(heard).toEqual(['milk', 'eggs'])
  expect(dsh.events('notes/add')).toEqual([{ text: 'milk' }, { text: 'eggs' }])
})

test('the reviewer preset extends a shipped one, and replaces one of its rows', async () => {
  const dsh = await start({ preset: example('reviewer.yaml') })
  await dsh.command('/explain a.ts')
  const [{ tools, system }] = dsh.requests
  expect(tools.map(({ name }) => name)).toEqual(['read'])
  expect(system).toMatch(/You are a coding agent[^]*French/)
  expect(system).not.toMatch(dsh.cwd)
})

test('startDsh rejects when a plugin under test does not start, and close removes the folders', async () => {
  const waits = definePlugin({ name: 'waits', inject: ['nothing'], apply() {} })
  await expect(startDsh({ plugins: { waits } })).rejects.toThrow('"waits" did not start: it waits for nothing')
  await expect(startDsh({ plugins: { gone: './gone.ts' } })).rejects.toThrow('gone.ts does not exist')
  const { cwd, close } = await start()
  await close()
  expect(existsSync(cwd)).toBe(false)
})

test('a folder brings its skills to a test, unless its second row is switched off', async () => {
  const files = {
    'birds/index.js': 'export function apply(ctx) {}',
    'birds/skills/herons/SKILL.md': '---\nname: herons\ndescription: Herons\n---\nCount legs.',
  }
  const birds = `${(await start({ files })).cwd}/birds`
  const load = async (plugins) => (await start({ plugins })).call('skill', { name: 'birds:herons' })
  expect((await load({ birds })).text).toContain('Count legs.')
  expect((await load({ birds, 'birds.content': false })).isError).toBe(true)
})
