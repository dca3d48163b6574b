import { execFileSync } from 'node:child_process'
import { readdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { startCli } from '../../support/cli.ts'
import { makeFolders, startDsh } from '../../support/harness.ts'

const SAMPLE = readFileSync(new URL('../../support/formats/storage-1.json', import.meta.url), 'utf8')

async function start(options) {
  const dsh = await startDsh(options)
  const open = (more) => dsh.ctx.get('storage').open({ name: 'birds', scope: 'user', initial: { herons: 0 }, ...more })
  return { dsh, open, file: join(dsh.env.DSH_HOME, 'storage/user/birds.json') }
}

test("a value is stored whole, privately and out of the agent's reach", async () => {
  const { dsh, open, file } = await start()
  const birds = open()
  birds.get().herons = 9
  expect([birds.get(), dsh.has(file)]).toEqual([{ herons: 0 }, false])
  await birds.update((value) => void value.herons++)
  expect(await birds.update(({ herons }) => ({ herons: herons + 2 }))).toEqual({ herons: 3 })
  expect([dsh.get(file), statSync(file).mode & 0o777]).toEqual([SAMPLE, 0o600])
  expect((await dsh.call('read', { path: file })).code).toBe('denied')
  expect((await dsh.call('bash', { command: `cat ${file}; echo x > ${file}` })).text).not.toContain('herons')
  expect(birds.get()).toEqual({ herons: 3 })
  await birds.clear()
  expect(birds.get()).toEqual({ herons: 0 })
})

test("a project's value is shared by its subfolders alone, and is not in the repository", async () => {
  const folders = makeFolders({ 'src/a': '', '../other/a': '' })
  execFileSync('git', ['init', '-q'], { cwd: folders.cwd })
  const at = async (path) =>
    (await start({ folders: { ...folders, cwd: join(folders.cwd, path) } })).open({ scope: 'project' })
  await (await at('.')).update(() => ({ herons: 1 }))
  expect([(await at('src')).get(), (await at('../other')).get()]).toEqual([{ herons: 1 }, { herons: 0 }])
  expect(readdirSync(folders.cwd).sort()).toEqual(['.git', 'src'])
})

test('an older version is migrated, and a newer one is refused', async () => {
  const { dsh, open, file } = await start()
  dsh.put(file, SAMPLE)
  expect(() => open({ version: 2 }).get()).toThrow('no "migrate"')
  const second = open({ version: 2, initial: [], migrate: (old, from) => [from, old.herons] })
  expect([second.get(), dsh.get(file)]).toEqual([[1, 3], SAMPLE])
  await second.update((list) => void list.push(4))
  await expect(open().update(() => ({}))).rejects.toThrow('it has version 2, and the plugin has version 1')
  expect(second.get()).toEqual([1, 3, 4])
})

test.each([
  ['', 'damaged'],
  [SAMPLE.slice(0, 30), 'damaged'],
  ['{"herons":3}', 'damaged'],
  [SAMPLE.replace('"format":1', '"format":2'), 'a newer dsh'],
])('the file %j is named and left as it is', async (text, why) => {
  const { dsh, open, file } = await start()
  dsh.put(file, text)
  expect(() => open().get()).toThrow(file)
  await expect(open().update(() => ({}))).rejects.toThrow(why)
  expect(dsh.get(file)).toBe(text)
})

test('a mistake stores nothing', async () => {
  const { dsh, open, file } = await start()
  const mistakes = [
    [() => ({ seen: new Set() }), '"seen" is a Set'],
    [() => ({ at: new Date() }), '"at" is a Date'],
    [() => ({ herons: NaN }), '"herons" is NaN'],
    [async () => ({}), 'is a Promise'],
    [(value) => value.herons++, 'returned a number'],
    [() => ({ text: 'é'.repeat(2 ** 19) }), 'the limit is 1048576'],
  ]
  for (const [change, why] of mistakes) await expect(open().update(change)).rejects.toThrow(why)
  for (const wrong of [{ name: '../x' }, { scope: 'team' }, { version: 0 }, { initial: undefined }])
    expect(() => open(wrong)).toThrow(`"${Object.keys(wrong)[0]}"`)
  expect(dsh.has(file)).toBe(false)
})

test('updates from several processes all count', async () => {
  const source = `export default { name: 'tally', inject: ['storage', 'cli'], apply(ctx) {
    const count = ctx.storage.open({ name: 'tally', scope: 'user', initial: 0 })
    const run = async () => void (await Promise.all(Array.from({ length: 40 }, () => count.update((n) => n + 1))))
    ctx.cli.command({ name: 'tally', description: 'x', run })
  } }`
  const cli = await startCli({ files: { '../tally.ts': source } })
  cli.configure({ plugins: { tally: { use: join(cli.root, 'tally.ts') } } })
  const runs = await Promise.all([1, 2, 3].map(() => cli.dsh('tally')))
  expect(runs.map(({ code, stderr }) => code + stderr)).toEqual(['0', '0', '0'])
  expect(JSON.parse(cli.get(join(cli.env.DSH_HOME, 'storage/user/tally.json'))).value).toBe(120)
})
