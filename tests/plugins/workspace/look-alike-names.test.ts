import { symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { startDsh } from '../../support/harness.ts'

const PAIRS = [
  ['Shot at 3.04\u202fPM.txt', 'Shot at 3.04 PM.txt', '\\u202f'],
  ['cafe\u0301.txt', 'caf\u00e9.txt', '\\u0301'],
  ['Ann’s files/a–b.txt', "Ann's files/a-b.txt", '\\u2019s files/a\\u2013b'],
]

it.skipIf(process.platform === 'darwin')('read takes a look-alike name, and edit and write name it', async () => {
  const dsh = await startDsh({ files: Object.fromEntries(PAIRS.map(([real]) => [real, 'heron\n'])) })
  for (const [real, path, spelled] of PAIRS) {
    const { text } = await dsh.call('read', { path })
    expect(text).toContain(spelled)
    expect(text).toMatch(/\]\n1\theron$/)
    const edit = await dsh.call('edit', { path, old_string: 'heron', new_string: 'egret' })
    const write = await dsh.call('write', { path, content: 'egret' })
    for (const result of [edit, write]) {
      expect(result.isError).toBe(true)
      expect(JSON.parse(/".*"/.exec(result.text)[0])).toBe(real)
    }
    expect(dsh.has(path)).toBe(false)
    expect((await dsh.call('write', { path: real, content: 'egret' })).isError).toBe(false)
  }
  expect((await dsh.call('write', { path: "Ann's files/new.txt", content: '' })).text).toContain(
    '\\u2019s files/new.txt',
  )
  expect((await dsh.call('write', { path: "Bob's files/a-b.txt", content: '' })).isError).toBe(false)
})

it('read does not choose between two look-alikes', async () => {
  const dsh = await startDsh({ files: { 'a\u00a0b': 'one', 'a\u202fb': 'two' } })
  expect(await dsh.call('read', { path: 'a b' })).toMatchObject({
    code: 'not-found',
    text: expect.stringContaining('"a\\u00a0b" or "a\\u202fb"'),
  })
})

it('rules and plugins judge the file that is opened', async () => {
  const files = { 'a–key': 'SECRET', 'b–key': 'SECRET', locked: 'SECRET' }
  const permissions = { deny: ['Read(./a–key)', 'Read(./locked)'] }
  const dsh = await startDsh({ files, config: { permissions } })
  dsh.ctx.on('tools/guard', ({ args }) => (args.path === 'b–key' ? { kind: 'deny', reason: 'no' } : undefined))
  symlinkSync('locked', join(dsh.cwd, 'c–key'))
  for (const [path, code] of Object.entries({ 'a-key': 'not-found', 'b-key': 'denied', 'c-key': 'not-found' })) {
    expect(await dsh.call('read', { path })).toMatchObject({ code, text: expect.not.stringContaining('SECRET') })
  }
})
