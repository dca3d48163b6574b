// grep's options, and links in grep and glob.
import { execFileSync } from 'node:child_process'
import { generateKeyPairSync } from 'node:crypto'
import { symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { rgPath } from '@vscode/ripgrep'
import { expect, it, vi } from 'vitest'
import { startDsh } from '../../support/harness.ts'

async function workspace(files, links = {}, config) {
  const dsh = await startDsh({ files, config })
  for (const [link, target] of Object.entries(links)) symlinkSync(target, join(dsh.cwd, link))
  const text = async (name, args) => (await dsh.call(name, args)).text
  return {
    dsh,
    grep: (pattern, more) => text('grep', { pattern, ...more }),
    glob: (pattern, path) => text('glob', { pattern, path }),
  }
}

it('prints what ripgrep prints', async () => {
  const { grep } = await workspace({})
  const path = join(import.meta.dirname, '../../../kernel')
  for (const [pattern, args, flags] of [
    ['AbortSignal', { context: 2 }, ['-C2']],
    ['abortsignal', { ignore_case: true, files_only: true }, ['-il']],
    ['.catch((', { literal: true, glob: '*.{ts,md}', context: 1 }, ['-F', '-g*.{ts,md}', '-C1']],
    ['^export class', { glob: '!runtime' }, ['-g!runtime']],
  ]) {
    const expected = execFileSync(rgPath, ['-n', '--sort=path', ...flags, '-e', pattern, path], { encoding: 'utf8' })
    expect(await grep(pattern, { path, ...args })).toBe(expected.trimEnd())
  }
})

it('brings back no ignored or denied file through a glob', async () => {
  const names = ['a.ts', 'gen.ts', 'key.ts', 'src/b.ts', 'src/c.md', '.git/d.ts']
  const files = { '.gitignore': 'gen.ts\n', ...Object.fromEntries(names.map((name) => [name, 'hit\nhit'])) }
  const { grep } = await workspace(files, { 'alias.ts': 'key.ts' }, { permissions: { deny: ['Read(./key.ts)'] } })
  const found = async (glob, path) => (await grep('hit', { glob, path, files_only: true })).split('\n')
  expect(await found('*.ts')).toEqual(['a.ts', 'src/b.ts', expect.stringMatching(/^\[Skipped links: alias.ts/)])
  expect(await found('*.md, b.ts')).toEqual(['src/b.ts', 'src/c.md'])
  expect(await found('src/*.ts', 'src')).toEqual(['src/b.ts'])
  for (const glob of ['gen.ts', 'key.ts', '.git/**'])
    expect(await found(glob)).toEqual([expect.stringMatching(/^No matches/)])
  expect(await found('/src/*.ts')).toEqual([expect.stringMatching(/Put the folder in path/)])
})

it('shows no part of a secret as context', async () => {
  const key = generateKeyPairSync('rsa', { modulusLength: 1024 }).privateKey.export({ type: 'pkcs1', format: 'pem' })
  const token = `ghp_${'Zx81Qw'.repeat(6)}`
  const { grep } = await workspace({ 'notes.txt': `${key}after\n${'. '.repeat(140)}${token}\n` })
  const text = await grep('^after', { context: 2 })
  expect(text).toMatch(/redacted:private-key[^]*END RSA[^]*:after/)
  for (const part of [key.split('\n').at(-3), 'Zx81Qw']) expect(text).not.toContain(part)
  expect(await grep('^\\. ')).toMatch(/\. +\[\.\.\. omitted/)
})

it('gives context in other encodings, and bounds it', async () => {
  const { grep } = await workspace({
    old: Buffer.from('Gr\xf6\xdfe der Datei\nhit\nend\nfar\n', 'latin1'),
    many: 'x\n'.repeat(9000),
  })
  expect(await grep('hit', { context: 1 })).toBe('old-1-Größe der Datei\nold:2:hit\nold-3-end')
  expect(await grep('x', { context: 1e6 })).toMatch(/many:500:x\n\[These are the first 500/)
})

it("takes other harnesses' names for its options", async () => {
  const { dsh } = await workspace({ 'a.ts': 'one\nHit(\ntwo', 'b.md': 'hit(' })
  const call = async (args) => (await dsh.call('Grep', args)).text
  const theirs = {
    query: 'hit(',
    include: '*.ts',
    '-i': true,
    '-n': true,
    '-A': 1,
    fixed_strings: 'true',
    output_mode: 'content',
  }
  expect(await call(theirs)).toBe('a.ts-1-one\na.ts:2:Hit(\na.ts-3-two')
  expect(await call({ pattern: 'hit', output_mode: 'files_with_matches', case_sensitive: false })).toBe('a.ts\nb.md')
  expect(await call({ pattern: 'hit', output_mode: 'count' })).toMatch(/^Wrong arguments.*files_only/)
})

it('follows links inside the workspace once, and names the others', async () => {
  const outside = Object.fromEntries(Array.from({ length: 2100 }, (_, n) => [`../out/${n}.css`, 'hit']))
  const files = {
    'lib/theme/dark.css': 'hit',
    'lib/one.css': 'hit',
    'app/only/.keep': '',
    '.gitignore': 'skip\n',
    ...outside,
  }
  const links = {
    'app/theme': '../lib/theme',
    'app/twice': '../lib/theme',
    'app/x.css': '../lib/one.css',
    'app/a out': '../../out',
  }
  const { grep, glob } = await workspace(files, {
    ...links,
    'app/loop': '.',
    'app/broken': 'none',
    'app/skip': '../../out',
    'lib/theme/back': '../../app',
  })
  const note = '[Skipped links: app/a out. To search one, give it as path.]'
  expect(await grep('hit', { path: 'app' })).toBe(`app/theme/dark.css:1:hit\napp/x.css:1:hit\n${note}`)
  expect(await glob('*.css')).toBe(`lib/one.css\nlib/theme/dark.css\n${note}`)
  expect(await glob('app/twice/*.css')).toBe(`app/twice/dark.css\n${note}`)
  expect(await glob('7.css', 'app/a out')).toMatch(/out\/7\.css$/)
})

it('lists no files to look for links in a folder that has none', async () => {
  const { dsh, grep, glob } = await workspace({ 'a/b': 'hit', '.gitignore': 'skip\n' }, { skip: '..' })
  await dsh.open()
  const walk = vi.spyOn(dsh.ctx.get('fs'), 'walk')
  expect([await grep('hit'), walk.mock.calls.length]).toEqual(['a/b:1:hit', 0])
  expect([await glob('b'), walk.mock.calls.length]).toEqual(['a/b', 1])
  symlinkSync('a', join(dsh.cwd, 'c'))
  expect(await glob('c/*')).toBe('c/b')
})
