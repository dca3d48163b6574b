// An install runs nothing of the package's, keeps no password, and leaves nothing behind when it fails.
import { spawnSync } from 'node:child_process'
import { chmodSync, readdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test, vi } from 'vitest'
import { BIN } from '../support/cli.ts'
import { PASSWORD, probe, startPackages } from '../support/packages.ts'

const fails = (message) => ({ code: expect.toBeOneOf([1, 2]), stderr: expect.stringMatching(message) })
const leftOver = (w) => [...readdirSync(w.cwd), ...w.stored(), ...readdirSync(w.home).filter((name) => name === '.npm')]
const scriptsFor = (w) => {
  const names = ['preinstall', 'install', 'postinstall', 'prepare', 'prepack', 'prepublish', 'dependencies']
  return Object.fromEntries(names.map((name) => [name, `touch ${w.root}/ran`]))
}

test('no script, hook, filter or .npmrc has any effect, and the package named dsh is never asked for', async () => {
  const w = await startPackages()
  const scripts = scriptsFor(w)
  w.put('../templates/hooks/post-checkout', `#!/bin/sh\ntouch ${w.root}/ran\n`)
  w.sh(
    'chmod +x post-checkout; cp post-checkout reference-transaction; cp post-checkout post-index-change',
    `${w.root}/templates/hooks`,
  )
  const hooks = `[core]\nhooksPath = ${w.root}/templates/hooks\n[init]\ntemplateDir = ${w.root}/templates\n`
  w.put(join(w.home, '.gitconfig'), `${hooks}[filter "x"]\nsmudge = touch ${w.root}/ran\n`)
  const hostile = { '.npmrc': `ignore-scripts=false\nregistry=${w.url}/theirs/\n`, '.gitattributes': '* filter=x' }
  w.put('.npmrc', hostile['.npmrc'])

  w.publish({ name: 'dsh', version: '9.0.0' })
  w.publish({ name: 'peer', version: '1.0.0', dependencies: { dsh: '^9' } }, { 'index.js': 'exports.n = 3' })
  const peerDependencies = { dsh: '^9', peer: '1' }
  w.publish(
    { name: 'lib', version: '1.0.0', scripts, peerDependencies },
    { 'index.js': "exports.n = require('peer').n" },
  )
  const inner = { 'package.json': { name: 'inner', scripts, dependencies: { lib: '1' } } }
  const pinned = w.commit('inner', { ...hostile, ...inner, 'index.js': "exports.m = require('lib').n + 1" })
  const dependencies = { lib: '1', inner: `git+${w.url}/git/inner` }
  w.commit('birds', {
    ...hostile,
    'package.json': {
      name: 'birds',
      scripts,
      dependencies,
      peerDependencies: { dsh: '*' },
      devDependencies: { no: '1' },
    },
    'index.ts': `${probe("n + ' ' + m", "import { n } from 'lib'; import { m } from 'inner'")}
      require('node:fs').writeFileSync('${w.root}/ran', '')`,
  })
  expect(await w.ok('plugin', 'add', `git+${w.url}/git/birds`)).toMatch('does not run the scripts of birds')
  expect(w.get('dsh.lock')).toContain(pinned)

  w.commit('inner', { 'index.js': 'exports.m = 0' })
  w.sh(`rm -r ${w.store}`)
  await w.ok('plugin', 'install')
  w.publish({ name: 'deep', version: '1.0.0', dependencies: { inner: dependencies.inner } })
  w.publish({ name: 'egrets', version: '1.0.0', scripts, dependencies: { deep: '1' } }, { 'index.ts': probe(1) })
  expect(await w.dsh('plugin', 'add', 'egrets')).toMatchObject(fails('from git or a folder'))
  expect(await w.dsh('plugin', 'add', 'dsh@9')).toMatchObject(fails('not this project'))
  expect(w.has('../ran')).toBe(false)
  expect(w.requests.filter((path) => /^\/(dsh|theirs|no)\b/.test(path))).toEqual([])
  expect(await w.ok('-p', '/probe')).toBe('3 4\n')
})

test('links and paths that lead out of a package are not followed', async () => {
  const w = await startPackages()
  w.put('../secret.md', 'SECRET')
  const content = { 'commands/a.md': 'A' }
  const links = `ln -s ${w.root}/secret.md commands/b.md; ln -s ../../../../../../../secret.md commands/c.md; ln -s a.md commands/d.md`
  w.commit('linked', content, links)
  w.files.set('/packed.tgz', w.tarball(content, `${links}; chmod 4777 commands/a.md`))
  for (const use of [`git+${w.url}/git/linked`, `${w.url}/packed.tgz`])
    expect(await w.ok('plugin', 'add', use)).toMatch('left out: commands/b.md, commands/c.md.')
  for (const place of w.stored()) {
    expect(readdirSync(join(w.store, place, 'package/commands'))).toEqual(['a.md', 'd.md'])
    expect(statSync(join(w.store, place, 'package/commands/a.md')).mode & 0o7002).toBe(0)
  }

  const moved = (to) => `-P --transform 's,.*/z$,${to},'`
  w.commit('outer', { 'a.md': '' }, `ln -s ${w.root} up`)
  w.commit('imports', { 'index.ts': probe('x', `import x from '${w.root}/x.json'`) })
  w.put('../x.json', '1')
  w.files.set('/up.tgz', w.tarball({ ...content, z: '' }, '', moved('../../../../../../../../escaped')))
  w.files.set('/root.tgz', w.tarball({ ...content, z: '' }, '', moved(`${w.root}/escaped`)))
  w.files.set(
    '/through.tgz',
    w.tarball({ ...content, z: '' }, `ln -s ${w.root} l`, `--sort=name ${moved('package/l/escaped')}`),
  )
  w.files.set('/fifo.tgz', w.tarball(content, 'mkfifo f'))
  for (const [use, message] of [
    [`git+${w.url}/git/outer#path:up`, 'no folder up'],
    [`git+${w.url}/git/outer#path:../..`, 'inside the repository'],
    [`git+${w.url}/git/imports`, 'outside the package'],
    [`${w.url}/up.tgz`, 'outside itself'],
    [`${w.url}/root.tgz`, 'outside itself'],
    [`${w.url}/through.tgz`, 'EEXIST'],
    [`${w.url}/fifo.tgz`, 'no file, folder or link'],
  ])
    expect(await w.dsh('plugin', 'add', use)).toMatchObject(fails(message))
  expect([w.has('../escaped'), w.stored().length]).toEqual([false, 2])
})

test("a URL's password is used, and is neither stored nor printed", async () => {
  const w = await startPackages()
  w.put(join(w.home, '.gitconfig'), '[credential]\nhelper = store\n')
  w.commit('birds', { 'index.ts': probe(1) })
  w.files.set('/private/a.tgz', w.tarball({ 'commands/a.md': 'A' }))
  const url = w.url.replace('//', `//ada:${PASSWORD}@`)
  for (const [use, code] of [
    [`git+${url}/private/birds`, 0],
    [`${url}/private/a.tgz?token=${PASSWORD}`, 0],
    [`git+${url}/private/absent`, 1],
    [`${url}/absent.tgz`, 1],
    [`git+${w.url.replace('//', `//${PASSWORD}@`)}/private/birds`, 1],
    [`git+${w.url.replace('//', `//ada:${PASSWORD}#@`)}/private/birds`, 2],
    [`${url.slice('http://'.length)}/private/birds`, 2],
  ]) {
    const run = await w.dsh('plugin', 'add', use)
    expect(run.code, run.stderr).toBe(code)
    expect(run.stdout + run.stderr).not.toContain(PASSWORD)
  }
  expect(spawnSync('grep', ['-rl', PASSWORD, w.root], { encoding: 'utf8' }).stdout).toBe('')
})

test('a bad URL, package, dsh.yaml or dsh.lock leaves nothing behind', async () => {
  const w = await startPackages()
  w.commit('empty', { 'README.md': '' })
  w.commit('broken', { 'index.ts': "import 'absent'" })
  w.commit('unbuilt', { 'package.json': { main: 'dist/index.js', scripts: { build: 'tsc' } } })
  w.commit('json', { 'package.json': '{', 'index.ts': '' })
  w.commit('needy', { 'package.json': { dependencies: { absent: '1' } }, 'index.ts': '' })
  w.commit('local', { 'package.json': { dependencies: { x: 'file:../x' } }, 'index.ts': '' })
  w.commit('library', { 'index.js': 'module.exports = (f, args) => f.apply(null, args)' })
  w.commit('retry', { 'index.ts': probe(1) })
  w.files.set('/page.tgz', '<html>'.repeat(200))
  w.files.set('/empty.tgz', '')
  w.files.set('/cut.tgz', w.tarball({ 'index.ts': probe(1) }).subarray(0, 200))
  const git = (name) => `git+${w.url}/git/${name}`
  for (const [use, message] of [
    [git('absent'), 'not found'],
    [git('empty'), 'no plugin, and no skills'],
    [git('broken'), 'index.ts:1:8'],
    [git('unbuilt'), 'runs no build'],
    [git('json'), 'package.json cannot be read'],
    [git('needy'), '404'],
    [git('local'), "author's machine"],
    [git('retry'), '--id retry'],
    [`${w.url}/page.tgz`, 'not a whole tarball'],
    [`${w.url}/empty.tgz`, 'not a whole tarball'],
    [`${w.url}/cut.tgz`, 'not a whole tarball'],
    [git('library'), 'looks like a library'],
    ['./absent.tgz', 'does not exist'],
    ['absent-package', '404'],
  ]) {
    expect(await w.dsh('plugin', 'add', use)).toMatchObject(fails(message))
    expect(leftOver(w)).toEqual([])
  }

  w.requests.length = 0
  w.put('dsh.lock', '{ "version": 2 }')
  expect(await w.dsh('plugin', 'add', git('retry'))).toMatchObject(fails('newer dsh'))
  w.put('dsh.yaml', 'plugins: [\n')
  expect(await w.dsh('plugin', 'add', git('retry'))).toMatchObject(fails('dsh.yaml:2:1'))
  expect([w.requests, w.stored(), w.get('dsh.lock')]).toEqual([[], [], '{ "version": 2 }'])
})

test('an interrupted install leaves nothing, and the next run clears what a killed one left', async () => {
  const w = await startPackages()
  async function stop(use, signal) {
    w.requests.length = 0
    const run = w.start(['plugin', 'add', use])
    await vi.waitUntil(() => w.requests.some((path) => path.startsWith('/hang')), 60_000)
    run.kill(signal)
    return (await run.done).code
  }
  w.put(join(w.home, '.npmrc'), `registry=${w.url}/hang/\n`)
  for (const use of [`git+${w.url}/hang/a`, `${w.url}/hang/a.tgz`, 'egrets']) {
    expect(await stop(use, 'SIGINT')).toBe(130)
    expect(leftOver(w)).toEqual([])
  }
  await stop(`${w.url}/hang/a.tgz`, 'SIGKILL')
  expect(w.stored()).toEqual([expect.stringMatching(/^draft-/)])
  await w.dsh('plugin', 'install')
  expect(leftOver(w)).toEqual([])
})

test('installs at the same time all land', async () => {
  const w = await startPackages()
  const names = ['a', 'b', 'c']
  for (const name of names) w.commit(name, { 'commands/x.md': name })
  await Promise.all([...names, 'a'].map((name) => w.ok('plugin', 'add', `git+${w.url}/git/${name}`)))
  expect([w.get('dsh.yaml').match(/commit/g).length, w.stored().length]).toEqual([3, 3])
})

test('at a terminal it asks, after showing what the package brings', async () => {
  const w = await startPackages()
  w.commit('birds', { 'index.ts': probe(1) })
  async function answer(typed) {
    const line = `'${process.execPath}' '${BIN}' plugin add git+${w.url}/git/birds`
    const run = w.start([], { wrap: ['sh', '-c', 'exec script -qec "$0" /dev/null', line], stdin: 'pipe' })
    await vi.waitUntil(() => /runs in dsh[^]*Enable it\?/.test(run.stdout), 60_000)
    run.child.stdin.write(typed)
    return (await run.done).code
  }
  expect([await answer('\n'), await answer('\x03'), leftOver(w)]).toEqual([1, 130, []])
  expect(await answer('y\n')).toBe(0)
  expect(w.get('dsh.yaml')).toMatch(/birds: (?!.*sandbox)/)
  await w.ok('plugin', 'remove', 'birds')
  expect(await answer('s\n')).toBe(0)
  expect(w.get('dsh.yaml')).toMatch('sandbox: true')
})

test('the agent and its commands cannot change an installed package', async () => {
  const w = await startPackages()
  w.commit('birds', { 'index.ts': probe(1), 'commands/a.md': 'A' })
  await w.ok('plugin', 'add', `git+${w.url}/git/birds`)
  const path = join(w.store, w.stored()[0], 'package/commands/a.md')
  chmodSync(path, 0o666)
  const calls = [
    ['bash', { command: `echo x > ${path}; rm -rf ${w.store}; echo tried` }],
    ['write', { path, content: 'x' }],
  ]
  w.provider.script({ calls }, { text: 'Done.' })
  await w.ok('-p', 'Go.')
  expect(JSON.stringify(w.provider.requests.at(-1))).toMatch('tried\\n')
  expect(readFileSync(path, 'utf8')).toBe('A')
})
