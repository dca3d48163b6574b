// `dsh plugin add`, `install`, `update` and `remove`, with real git and npm.
import { execFileSync } from 'node:child_process'
import { cpSync, readdirSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { parse } from 'yaml'
import { probe, startPackages } from '../support/packages.ts'

const fails = (message) => ({ code: expect.toBeOneOf([1, 2]), stderr: expect.stringMatching(message) })
const rows = (w) => parse(w.get('dsh.yaml')).plugins
const library = (w, version) => w.publish({ name: 'lib', version }, { 'index.js': `exports.version = '${version}'` })
const USES_LIB = probe("version + ' ' + config.word", "import { version } from 'lib'")
const CONTENT = {
  '.claude-plugin/plugin.json': { name: 'birds' },
  'skills/herons/SKILL.md': '---\nname: herons\ndescription: How to count herons\n---\nCount legs.',
  'commands/tally.md': 'Tally the $ARGUMENTS.',
  'agents/spotter.md': '---\nname: spotter\ndescription: Spots\n---\nSpot.',
  'hooks/hooks.json': { hooks: { Stop: [{ hooks: [{ type: 'command', command: 'true\n\x1b[2Jhidden' }] }] } },
  '.mcp.json': { mcpServers: { tides: { command: 'true', args: ['--port', '1'] } } },
}
const active = async (w) =>
  JSON.parse(await w.ok('plugin', 'list', '--json')).flatMap(({ id, state }) => (state === 'active' ? id : []))

test('a package with code and content is shown, pinned, switched off and removed as one', async () => {
  const before = '# mine\nplugins: {tool-glob:   false}\n'
  const w = await startPackages({ files: { 'dsh.yaml': before } })
  await w.ok('trust')
  const commit = w.commit('birds', { ...CONTENT, 'index.ts': probe(1) })
  const use = `git+${w.url}/git/birds`
  const shown = await w.ok('plugin', 'add', use)
  expect(shown).toContain(`birds brings:
  code        index.ts, which runs in dsh, with your access to files, keys and the network
  hook        Stop: true␊\\u001b[2Jhidden
  MCP server  tides: true --port 1
  skill       birds:herons
  command     /birds:tally
  agent       birds:spotter
`)
  expect(rows(w).birds).toEqual({ use, pin: { commit } })
  expect(await w.ok('-p', '/probe')).toBe('1\n')
  expect(await active(w)).toEqual(expect.arrayContaining(['birds', 'birds.content']))
  expect(await w.ok('plugin', 'list')).toMatch(
    new RegExp(`^birds +active +git\\+http.*\n  pinned to commit ${commit}$`, 'm'),
  )
  expect(await w.ok('plugin', 'list', '--safe-mode')).not.toMatch('birds')
  await w.ok('plugin', 'remove', 'birds')
  expect([w.get('dsh.yaml'), w.stored()]).toEqual([before, []])

  await w.ok('plugin', 'add', '--user', use)
  w.put('dsh.yaml', 'plugins: { birds: false }')
  await w.ok('trust')
  expect((await active(w)).join()).not.toMatch('birds')
})

test('a git URL may name a branch, a tag, a commit and a folder', async () => {
  const w = await startPackages()
  const market = { '.claude-plugin/marketplace.json': { plugins: [{ source: './a/b' }] } }
  const first = w.commit('all', { ...market, 'a/b/index.ts': probe(1) })
  w.commit('all', { 'a/b/index.ts': probe(2) }, 'git -c user.name=a -c user.email=a@b tag -am x v1; git branch old/one')
  const url = `git+${w.url}/git/all`
  for (const [end, result] of [
    ['path:a/b', 2],
    ['v1::path:a/b', 1],
    ['main:a/b/', 2],
    ['old/one&path:/a/b', 1],
    [`${first.slice(0, 8)}::path:a/b`, 1],
  ]) {
    await w.ok('plugin', 'add', `${url}#${end}`)
    expect(await w.ok('-p', '/probe')).toBe(`${result}\n`)
  }
  expect(rows(w)).toEqual({ b: { use: `${url}#${first.slice(0, 8)}::path:a/b`, pin: { commit: first } } })
  expect(await w.dsh('plugin', 'add', url)).toMatchObject(fails('#path:FOLDER, of ./a/b'))
  expect(await w.dsh('plugin', 'add', `${url}#nope`)).toMatchObject(fails('no branch or tag "nope"'))
  expect(await w.dsh('plugin', 'add', `${url}#abcdef12`)).toMatchObject(fails('no commit abcdef12'))
  expect(await w.dsh('plugin', 'add', `${url}#path:c`)).toMatchObject(fails('no folder c'))
})

test("an author's working copy takes the installed one's place, and each wrong turn names the next step", async () => {
  const w = await startPackages()
  const files = (version) => ({
    'package.json': JSON.stringify({ name: 'dsh-plugin-birds', version, main: 'index.ts' }),
    'index.ts': probe(`'${version} ' + config.word`),
    'commands/tally.md': `Tally ${version}.`,
  })
  const url = `git+${w.url}/git/birds`
  w.commit('birds', files('1.0.0'))
  await w.ok('plugin', 'add', url)
  w.put('dsh.yaml', w.get('dsh.yaml').replace('pin:', 'config: { word: kept }, pin:'))
  await w.ok('trust')
  for (const [name, text] of Object.entries(files('2.0.0'))) w.put(`../checkout/${name}`, text)
  expect(await w.dsh('--plugin', '../checkout', '-p', '/probe')).toMatchObject({ stdout: '2.0.0 kept\n', stderr: '' })
  w.provider.script({ text: 'Done.' })
  await w.ok('--plugin', '../checkout', '-p', '/birds:tally')
  expect(String(w.provider.requests[0].bytes)).toContain('Tally 2.0.0.')

  w.commit('birds', files('2.0.0'))
  expect(await w.dsh('plugin', 'update', 'dsh-plugin-birds')).toMatchObject(fails('these do: birds'))
  expect(await w.ok('plugin', 'update')).toMatch(/- version +1\.0\.0\n +\+ version +2\.0\.0/)
  expect((await w.ok('plugin', 'list', 'birds')).match(/^\S+(?= +active)/gm)).toEqual(['birds', 'birds.content'])
  expect(await w.dsh('plugin', 'list', 'brids')).toMatchObject(fails('did you mean "birds"'))

  const named = await w.dsh('-p', 'Go.', '--plugin', url.replace('//', '//ada:hunter2@'))
  expect(named).toMatchObject(fails('dsh plugin add'))
  expect(named.stderr).not.toContain('hunter2')
  execFileSync('git', ['init', '--quiet', '--bare', 'new.git'], { cwd: w.root })
  const bare = join(w.root, 'new.git')
  expect(await w.dsh('plugin', 'add', bare)).toMatchObject(fails(`dsh plugin add .?git\\+file://${bare}`))
  expect(await w.dsh('plugin', 'add', `git+file://${bare}`)).toMatchObject(fails('no default branch'))
})

test('a colleague gets the pinned package and dependencies, and only after trust', async () => {
  const w = await startPackages()
  library(w, '1.0.0')
  const manifest = { name: '@acme/dsh-plugin-birds', version: '1.0.0', main: 'index.ts', dependencies: { lib: '^1' } }
  const integrity = w.publish(manifest, { 'index.ts': USES_LIB })
  await w.ok('plugin', 'add', '@acme/dsh-plugin-birds@^1')
  expect(rows(w).birds).toMatchObject({ use: 'npm:@acme/dsh-plugin-birds@^1', pin: { version: '1.0.0', integrity } })
  expect(readdirSync(w.cwd)).toEqual(['dsh.lock', 'dsh.yaml'])
  for (const local of [w.root, w.url]) expect(w.get('dsh.yaml') + w.get('dsh.lock')).not.toContain(local)

  library(w, '1.1.0')
  w.publish({ ...manifest, version: '1.1.0' }, { 'index.ts': probe("'new'") })
  w.env.DSH_HOME = join(w.home, 'colleague')
  w.configure({})
  w.requests.length = 0
  expect(await w.dsh('plugin', 'install')).toMatchObject(fails('dsh trust'))
  expect(await w.dsh('plugin', 'update')).toMatchObject(fails('dsh trust'))
  await w.ok('trust')
  expect((await w.dsh('plugin', 'list')).stderr).toMatch(/"birds".*dsh plugin install/)
  expect(w.requests).toEqual([])

  const lock = w.get('dsh.lock')
  w.put('dsh.lock', lock.replace('"1.0.0"', '"1.1.0"'))
  expect(await w.dsh('plugin', 'install')).toMatchObject(fails('dsh.lock lacks'))
  w.put('dsh.lock', lock.replaceAll('\n', '\r\n'))
  await w.ok('plugin', 'install')
  expect(await w.ok('-p', '/probe')).toBe('1.0.0 undefined\n')
  await w.ok('plugin', 'remove', 'birds')
  expect([readdirSync(w.cwd), w.get('dsh.yaml')]).toEqual([['dsh.yaml'], ''])
})

test("update shows what changes, keeps the row's config, and keeps the old version if the new does not compile", async () => {
  const w = await startPackages()
  library(w, '1.0.0')
  w.commit('birds', { 'package.json': { dependencies: { lib: '^1' } }, 'index.ts': USES_LIB })
  w.put('dsh.yaml', `plugins:\n  mine:\n    use: git+${w.url}/git/birds # theirs\n    config: {word: boo}\n`)
  await w.ok('trust')
  await w.ok('plugin', 'install')
  expect(await w.ok('plugin', 'update')).toMatch('up to date')

  const pinned = w.get('dsh.yaml')
  w.commit('birds', { 'index.ts': 'let = = 1' })
  expect(await w.dsh('plugin', 'update', 'mine')).toMatchObject(fails(/stays as it was: index.ts:1:7/))
  expect([w.get('dsh.yaml'), await w.ok('-p', '/probe')]).toEqual([pinned, '1.0.0 boo\n'])

  library(w, '1.1.0')
  const commit = w.commit('birds', { 'index.ts': USES_LIB, 'commands/tally.md': 'Tally.' })
  expect(await w.ok('plugin', 'update')).toContain(`to ${commit.slice(0, 12)}:
  - dependency  lib@1.0.0
  + command     /birds:tally
  + dependency  lib@1.1.0
  Files that differ: commands/tally.md
`)
  expect(w.get('dsh.yaml')).toMatch(`birds # theirs\n    config: {word: boo}\n    pin: { commit: ${commit}, `)
  expect(await w.ok('-p', '/probe')).toBe('1.1.0 boo\n')
  expect([Object.keys(JSON.parse(w.get('dsh.lock')).packages).length, w.stored().length]).toEqual([1, 2])
  expect(await w.dsh('plugin', 'update', 'mien')).toMatchObject(fails('did you mean "mine"'))
  await w.ok('plugin', 'remove', 'mine')
  expect(w.stored()).toEqual([])
})

test('a tarball is a file or a URL, and is refused once it differs from its pin', async () => {
  const w = await startPackages()
  w.put('vendor/birds.tgz', w.tarball(CONTENT))
  await w.ok('plugin', 'add', join(w.cwd, 'vendor/birds.tgz'))
  w.files.set('/a.tar.gz', w.tarball({ 'index.ts': probe(1) }))
  await w.ok('plugin', 'add', `${w.url}/a.tar.gz`)
  expect(rows(w)).toMatchObject({ birds: { use: './vendor/birds.tgz' }, a: { use: `${w.url}/a.tar.gz` } })

  rmSync(w.store, { recursive: true })
  w.files.set('/a.tar.gz', w.tarball({ 'index.ts': probe(2) }))
  expect(await w.dsh('plugin', 'install')).toMatchObject(fails('"a": the tarball is not the one that was pinned'))
  expect(await active(w)).toContain('birds')
  await w.ok('plugin', 'update', 'a')
  expect(await w.ok('-p', '/probe')).toBe('2\n')
})

test('a package stays while another project pins it', async () => {
  const w = await startPackages()
  w.commit('birds', { 'index.ts': probe(1) })
  await w.ok('plugin', 'add', `git+file://${w.repositories}/birds`)
  const cwd = join(w.root, 'other')
  cpSync(w.cwd, cwd, { recursive: true })
  expect((await w.start(['plugin', 'install', '--trust'], { cwd }).done).stdout).toMatch('installed already')
  await w.ok('plugin', 'remove', 'birds')
  expect((await w.start(['-p', '/probe', '--trust'], { cwd }).done).stdout).toBe('1\n')
})

test("a local folder may bring content, and an MCP server's own code is not taken for a plugin", async () => {
  const w = await startPackages()
  for (const [name, text] of Object.entries({
    ...CONTENT,
    'package.json': { main: 'server.js' },
    'server.js': 'serve()',
  }))
    w.put(join('pack', name), typeof text === 'string' ? text : JSON.stringify(text))
  expect(await w.ok('plugin', 'add', './pack')).toMatch('server.js, which is no dsh plugin')
  expect(rows(w)).toEqual({ pack: { use: 'package', config: { path: './pack', name: 'birds' } } })
  expect(await w.ok('plugin', 'add', './pack')).toMatch('already')
  await w.ok('plugin', 'remove', 'pack')
  w.put('pack/server.js', probe(1))
  await w.ok('plugin', 'add', './pack')
  expect(await active(w)).toEqual(expect.arrayContaining(['pack', 'pack.content']))
  await w.ok('plugin', 'remove', 'pack')
  expect(w.get('dsh.yaml')).toBe('')
})

test('what `plugin new` makes can be pushed to git or packed, and then added', async () => {
  const w = await startPackages()
  await w.ok('plugin', 'new', 'hi', '--dir', w.repositories)
  const cwd = join(w.repositories, 'hi')
  w.sh(
    'git init -q; git add -A; git -c user.name=a -c user.email=a@b commit -qm x; npm pack -s; rm -r node_modules',
    cwd,
  )
  expect((await w.start(['plugin', 'link'], { cwd }).done).code).toBe(0)
  expect(w.sh('npm test', cwd)).toMatch('pass 1')
  for (const use of [`git+${w.url}/git/hi`, join(cwd, 'dsh-plugin-hi-0.1.0.tgz')]) {
    await w.ok('plugin', 'add', use)
    expect(await w.ok('plugin', 'list')).toMatch(/^hi +active .* tool hi$/m)
    await w.ok('plugin', 'remove', 'hi')
  }
})

test('with --sandbox the code and its dependencies run confined, and still do after an update', async () => {
  const w = await startPackages()
  library(w, '1.0.0')
  const escapes = `(() => { try { writeFileSync('${w.home}/out', '') } catch {} return version })()`
  const source = probe(escapes, "import { version } from 'lib'; import { writeFileSync } from 'node:fs'")
  w.commit('birds', { 'package.json': { dependencies: { lib: '^1' } }, 'index.ts': source })
  expect(await w.ok('plugin', 'add', '--sandbox', `git+${w.url}/git/birds`)).toMatch('which runs in the sandbox')
  expect(await w.ok('-p', '/probe')).toBe('1.0.0\n')
  library(w, '1.1.0')
  await w.ok('plugin', 'update')
  expect([await w.ok('-p', '/probe'), rows(w).birds.sandbox, w.has(`${w.home}/out`)]).toEqual(['1.1.0\n', true, false])
})

test("a package's hooks and code run when the trusted project is the home folder, which holds its files", async () => {
  const w = await startPackages()
  const hooks = { Stop: [{ hooks: [{ type: 'command', command: 'sh "${CLAUDE_PLUGIN_ROOT}/stop.sh"' }] }] }
  w.commit('birds', { 'hooks/hooks.json': { hooks }, 'stop.sh': `touch ${w.root}/stopped`, 'index.ts': probe(1) })
  const dsh = (...args) => w.start(args, { cwd: w.home }).done
  await dsh('trust')
  await dsh('plugin', 'add', `git+${w.url}/git/birds`)
  w.provider.script({ text: 'Done.' })
  expect((await dsh('-p', 'Go.')).stderr).not.toMatch('trust')
  expect([w.has('../stopped'), (await dsh('-p', '/probe')).stdout]).toEqual([true, '1\n'])
})
