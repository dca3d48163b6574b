// What `dsh plugin add` makes of the ways to name a package, and the format of dsh.lock.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { dependenciesOf } from '../../../plugins/integrations/install/changes.ts'
import { FROM_ELSEWHERE } from '../../../plugins/integrations/install/installed.ts'
import { openLock } from '../../../plugins/integrations/install/lock-file.ts'
import { parseSource } from '../../../plugins/integrations/install/source.ts'
import { makeFolders } from '../../support/harness.ts'

test.each([
  ['https://h.test/a/b.git', 'git+https://h.test/a/b.git', { url: 'https://h.test/a/b.git', name: 'b', ref: '' }],
  ['git+https://u:p%40@h.test/b#v1', 'git+https://h.test/b#v1', { url: 'https://u:p%40@h.test/b', ref: 'v1' }],
  ['git+ssh://git:p@h.test:22/a/b', 'git+ssh://git@h.test:22/a/b', { url: 'ssh://git:p@h.test:22/a/b' }],
  ['git+ssh://git@h.test:a/b.git#x', 'git@h.test:a/b.git#x', { url: 'git@h.test:a/b.git', ref: 'x' }],
  ['git@h.test:b.git#:c/d', 'git@h.test:b.git#path:c/d', { folder: 'c/d', name: 'd' }],
  ['git://h.test/b', 'git://h.test/b', { kind: 'git' }],
  ['github:a/b#v1', 'git+https://github.com/a/b#v1', { url: 'https://github.com/a/b' }],
  ['https://github.com/a/b/tree/main/c/d%20e', 'git+https://github.com/a/b#main::path:c/d e', { folder: 'c/d e' }],
  ['https://gitlab.com/a/b/-/tree/v1', 'git+https://gitlab.com/a/b#v1', { url: 'https://gitlab.com/a/b' }],
  ['https://h.test/b.tgz?sha=1&private_token=x', 'https://h.test/b.tgz?sha=1', { kind: 'url' }],
  ['npm:@a/b@>=1 <3', 'npm:@a/b@>=1 <3', { name: '@a/b', range: '>=1 <3' }],
  ['../a b.tar.gz', '../a b.tar.gz', { kind: 'file', name: 'a b' }],
])('%s is stored as %s', (typed, use, parts) => {
  const source = parseSource(typed)
  expect(source).toMatchObject({ use, ...parts })
  expect([FROM_ELSEWHERE.test(typed), FROM_ELSEWHERE.test(use)]).toEqual([true, true])
  expect(parseSource(use)).toMatchObject({ use, address: source.address, secrets: [] })
})

test.each([
  'git+ext::sh -c x',
  'ftp://h.test/a',
  'https://h.test/a#--upload-pack=x',
  'https://h.test/a#semver:^1',
  'npm:a@github:b/c',
  'npm:a@..',
  'npm:--global',
])('%s is refused', (typed) => {
  expect(() => parseSource(typed)).toThrow(expect.objectContaining({ code: 'usage' }))
})

test('version 1 of dsh.lock opens', () => {
  const text = readFileSync(new URL('../../support/formats/lock-1.json', import.meta.url), 'utf8')
  const { cwd } = makeFolders({ 'dsh.lock': text })
  const [digest] = Object.keys(JSON.parse(text).packages)
  expect(dependenciesOf(openLock(join(cwd, 'dsh.yaml')).get(digest))).toEqual(['ms@2.1.3'])
})
