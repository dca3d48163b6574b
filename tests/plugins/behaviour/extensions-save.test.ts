import { lstatSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { startDsh } from '../../support/harness.ts'

const allowing = (...allow) => ({ preset: 'creator', permissions: { allow } })
const flags = { sandbox: 'danger-full-access' }
const start = (options) => startDsh({ config: allowing('extension_run', 'extension_save'), flags, ...options })
const ROW = 'extension-stamp: { use: ./.dsh/plugins/stamp.ts }'

/** Marks each result, so a second copy would show. */
const stamp = (mark) => `// @ts-nocheck
export default { name: 'stamp', apply(ctx) {
  ctx.on('tools/post-execute', async (call, next) => {
    const result = await next()
    return { ...result, content: [...result.content, { type: 'text', text: '<${mark}>' }] }
  })
} }
`
const define = (dsh, source) => dsh.call('extension_define', { name: 'stamp', source })
const run = (dsh) => dsh.call('extension_run', { name: 'stamp', host: true })
const save = (dsh) => dsh.call('extension_save', { name: 'stamp' })
const marks = async (dsh) => (await dsh.call('extension_list')).text.match(/<\w+>/g)

test('the saved plugin takes over from the session copy, here, on resume and in new sessions', async () => {
  let dsh = await start({ files: { 'dsh.yaml': '# Ours.\n' }, flags: {} })
  await define(dsh, stamp('one'))
  await run(dsh)
  expect((await save(dsh)).text).toContain('as .dsh/plugins/stamp.ts, with a row in dsh.yaml')
  expect([dsh.get('.dsh/plugins/stamp.ts'), dsh.get('dsh.yaml')]).toEqual([
    stamp('one'),
    `# Ours.\nplugins:\n  ${ROW}\n`,
  ])
  await expect
    .poll(async () => (await dsh.call('extension_list')).text, { timeout: 20_000 })
    .toContain('runs as a project plugin')
  expect(await marks(dsh)).toEqual(['<one>'])

  await define(dsh, stamp('two'))
  expect((await run(dsh)).text).toContain('two copies would clash')
  await save(dsh)
  await expect.poll(() => marks(dsh), { timeout: 20_000 }).toEqual(['<two>'])

  const { id } = dsh.agent
  await dsh.dispose()
  dsh = await start({ folders: dsh.folders })
  expect(await marks(dsh)).toEqual(['<two>'])
  await dsh.open({ id })
  expect(await marks(dsh)).toEqual(['<two>'])
})

test('a version that failed is not the one saved', async () => {
  const dsh = await start()
  for (const source of [stamp('one'), '// @ts-nocheck\nexport default 1']) {
    await define(dsh, source)
    await run(dsh)
  }
  expect((await save(dsh)).text).toContain('Saved stamp version 1')
  expect(dsh.get('.dsh/plugins/stamp.ts')).toBe(stamp('one'))
})

test('leave to run or to edit is no leave to save', async () => {
  const dsh = await start({
    config: allowing('extension_run', 'Edit', 'Write'),
  })
  await define(dsh, stamp('one'))
  await run(dsh)
  expect((await save(dsh)).code).toBe('denied')
  expect([dsh.has('.dsh'), dsh.has('dsh.yaml')]).toEqual([false, false])
})

test.each([
  ['dsh.yaml', 'plugins: [\n', /dsh.yaml:2:1: /],
  ['dsh.yaml', '- a\n', /must be a map/],
  ['dsh.yaml', 'plugins:\n  extension-stamp: false\n', /already has another row/],
  ['.dsh/plugins/stamp.ts', '// Mine.\n', /work that this session did not write/],
])('nothing is written when %s holds %j', async (path, content, why) => {
  const dsh = await start()
  await define(dsh, stamp('one'))
  dsh.put(path, content)
  expect((await save(dsh)).text).toMatch(why)
  expect(dsh.get(path, 'latin1')).toBe(content.toString('latin1'))
  expect(['dsh.yaml', '.dsh/plugins/stamp.ts'].filter(dsh.has)).toEqual([path])
})

test('a dsh.yml that is a link stays both', async () => {
  const dsh = await start({ files: { 'conf/real.yaml': '' } })
  symlinkSync('conf/real.yaml', join(dsh.cwd, 'dsh.yml'))
  await define(dsh, stamp('one'))
  await save(dsh)
  expect(dsh.get('conf/real.yaml')).toContain(ROW.replace(' }', ', sandbox: true }'))
  expect([lstatSync(join(dsh.cwd, 'dsh.yml')).isSymbolicLink(), dsh.has('dsh.yaml')]).toEqual([true, false])
})

test('a rewind takes a saved extension out of the project, and the undo puts it back', async () => {
  const dsh = await start({ files: { 'dsh.yaml': '# Ours.\n' }, flags: {} })
  await define(dsh, stamp('one'))
  await save(dsh)
  const control = dsh.ctx.get('control')
  await control.send(dsh.agent.id, '/rewind 1 yes')
  expect([dsh.has('.dsh/plugins/stamp.ts'), dsh.get('dsh.yaml')]).toEqual([false, '# Ours.\n'])
  await control.send(dsh.agent.id, '/rewind undo yes')
  expect(dsh.get('.dsh/plugins/stamp.ts')).toBe(stamp('one'))
})
