// What every `fs` provider must do. Files are set up through the `shell` provider that it is paired with.
import { linkSync, readFileSync } from 'node:fs'
import { setAttributeSync } from '@napi-rs/xattr'
import { expect, it } from 'vitest'
import { aclFor, attributesOf } from '../attributes.ts'
import { runCommand } from './shell.ts'

/** `start` gives `{ fs, shell, agent }`, and cleans up after the test. */
export function fsConformance(start) {
  async function given(script) {
    const world = await start()
    const { fs, agent } = world
    const sh = async (command) => {
      const { code, output } = await runCommand(world, `set -e; ${command}`)
      expect(code, output).toBe(0)
      return output
    }
    await sh(script)
    const root = await fs.realpath(agent, '.')
    const at = (name) => `${root}/${name}`
    const collect = async (results) => {
      const all = []
      for await (const result of results) all.push(result)
      return all
    }
    const never = new AbortController().signal
    return {
      fs,
      agent,
      sh,
      at,
      root,
      version: async (name) => (await fs.stat(agent, at(name))).version,
      write: (name, text, expected) => fs.write(agent, at(name), Buffer.from(text), expected),
      walk: async (path = root, signal = never) =>
        (await collect(fs.walk(agent, path, signal))).map((found) => found.slice(root.length + 1)),
      search: (pattern, path = root) => collect(fs.search(agent, path, pattern, never)),
    }
  }

  it('resolves links, for paths that do not exist too', async () => {
    const { fs, agent, at, sh } = await given(
      'mkdir -p a/b; ln -s a/b door; ln -s door/new dangling; ln -s "$PWD/a/c" absolute; ln -s loop loop',
    )
    const expected = {
      'door/x/y': 'a/b/x/y',
      'door/../x': 'a/x',
      dangling: 'a/b/new',
      'absolute/x': 'a/c/x',
      'missing/../door/x': 'a/b/x',
    }
    for (const [path, real] of Object.entries(expected)) expect(await fs.realpath(agent, path), path).toBe(at(real))
    expect(await fs.realpath(agent, '~/x')).toBe(`${(await sh('cd ~; pwd -P')).trim()}/x`)
    for (const bad of ['loop', 'missing/../loop', 'a\0b']) {
      await expect(fs.realpath(agent, bad)).rejects.toMatchObject({ code: 'bad-path' })
    }
  })

  it('describes, lists and reads ranges, and never waits on a FIFO', async () => {
    const { fs, agent, at } = await given('mkdir -p d/sub; printf 0123456789 > d/f; mkfifo d/pipe')
    const read = async (name, from, length) =>
      Buffer.from(await fs.read(agent, at(name), { start: from, length })).toString()
    expect(await fs.stat(agent, at('d/f'))).toMatchObject({ kind: 'file', size: 10 })
    expect(await fs.stat(agent, at('d/pipe'))).toMatchObject({ kind: 'other' })
    expect(await fs.stat(agent, at('none'))).toBeUndefined()
    expect(await fs.list(agent, at('d'))).toEqual(
      ['f', 'pipe', 'sub'].map((name) => ({ name, directory: name === 'sub' })),
    )
    expect([await read('d/f', 2, 3), await read('d/f', 8, 99), await read('d/f', 99, 1)]).toEqual(['234', '89', ''])
    await expect(read('d/pipe', 0, 1)).rejects.toMatchObject({ code: 'not-a-file' })
    await expect(read('none', 0, 1)).rejects.toMatchObject({ code: 'not-found' })
  })

  it('writes only over the version expected, and for one of two racers', async () => {
    const { write, version, sh } = await given('true')
    await write('new/f', 'one', null)
    await expect(write('new/f', 'two', null)).rejects.toMatchObject({ code: 'changed' })
    const first = await version('new/f')
    await sh('printf theirs > new/f')
    await expect(write('new/f', 'two', first)).rejects.toMatchObject({ code: 'changed' })
    expect(await sh('cat new/f')).toBe('theirs')
    const second = await version('new/f')
    const race = await Promise.allSettled([write('new/f', 'a', second), write('new/f', 'b', second)])
    expect(race.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected'])
    expect(await sh('ls -A new')).toBe('f\n')
  })

  it('moves and deletes a file only as it was, and never over another', async () => {
    const { fs, agent, at, version, sh } = await given('echo one > a; chmod 751 a; echo two > b')
    const move = async (from, to, expected) => fs.move(agent, at(from), to && at(to), expected ?? (await version(from)))
    await expect(move('a', 'b')).rejects.toMatchObject({ code: 'changed' })
    await expect(move('a', null, await version('b'))).rejects.toMatchObject({ code: 'changed' })
    await move('a', 'new/c')
    await move('b', null)
    expect(await sh('ls; cat new/c; ls -l new/c')).toMatch(/^new\none\n-rwxr-x--x/)
  })

  it('walks through links when asked to, and gives the lines around a match', async () => {
    const { fs, agent, at, root } = await given(`mkdir d; seq 9 > d/f.ts; seq 9 > d/g; ln -s d a; ln -s d '[b] c'`)
    const { signal } = new AbortController()
    const found = []
    for await (const path of fs.walk(agent, root, signal, { except: ['[b] c'] })) found.push(path)
    expect(found).toEqual(['a/f.ts', 'a/g', 'd/f.ts', 'd/g'].map(at))
    const lines = []
    for await (const { text, context } of fs.search(agent, root, '2|8', signal, undefined, {
      context: 1,
      names: '*.ts',
    }))
      lines.push(context ? `(${text})` : text)
    expect(lines.join(' ')).toBe('(1) 2 (3) (7) 8 (9)')
  })

  it('keeps modes and hard links', async () => {
    const { write, version, sh } = await given('echo old | tee run > a; chmod 751 run; ln a b')
    await write('run', 'new', await version('run'))
    expect(await sh('ls -l run')).toMatch(/^-rwxr-x--x/)
    for (const text of ['much longer', 'x']) {
      await write('a', text, await version('a'))
      expect(await sh('cat b')).toBe(text)
    }
  })

  it('changes the hard links in the workspace, and none outside it', async () => {
    const { write, version, sh, at } = await given('mkdir deep; echo old > a; ln a b; ln a deep/c; echo old > lone')
    for (const name of ['a', 'lone']) linkSync(at(name), at(`../${name}-outside`))
    for (const name of ['a', 'lone']) await write(name, 'new ', await version(name))
    expect(await sh('[[ a -ef b && a -ef deep/c ]]; cat a b deep/c lone; ls -A deep')).toBe('new new new new c\n')
    for (const name of ['a', 'lone']) expect(readFileSync(at(`../${name}-outside`), 'utf8')).toBe('old\n')
  })

  it.runIf(process.platform === 'linux')('keeps extended attributes and the ACL, and adds none', async () => {
    const { write, version, at } = await given('mkdir d; echo old | tee d/plain > d/marked')
    setAttributeSync(at('d/marked'), 'user.label', 'blue')
    setAttributeSync(at('d/marked'), 'system.posix_acl_access', aclFor(4321))
    setAttributeSync(at('d'), 'system.posix_acl_default', aclFor(1234))
    for (const name of ['d/marked', 'd/plain']) {
      const before = attributesOf(at(name))
      await write(name, 'new', await version(name))
      expect([readFileSync(at(name), 'utf8'), attributesOf(at(name))]).toEqual(['new', before])
    }
  })

  it('walks in order, with dotfiles, without .git or ignored files', async () => {
    const { walk, sh, at } = await given(
      `mkdir -p src/gen out; printf 'out/\\n*.log\\n/src/gen\\n' > .gitignore; touch z .dot a.log out/x src/gen/x 'src/a b'`,
    )
    const expected = ['.dot', '.gitignore', 'src/a b', 'z']
    expect(await walk()).toEqual(expected)
    await sh('mkdir -p .git; touch .git/HEAD')
    expect(await walk()).toEqual(expected)
    expect(await walk(at('src'))).toEqual(['src/a b'])
    expect(await walk(at('out'))).toEqual(['out/x'])
    await expect(walk(undefined, AbortSignal.abort(new Error('stop')))).rejects.toThrow('stop')
  })

  it('does not apply a .gitignore from above the repository', async () => {
    const { walk, at } = await given(`echo '*' > .gitignore; mkdir -p repo/.git; touch repo/f`)
    expect(await walk(at('repo'))).toEqual(['repo/f'])
  })

  it('searches with patterns and names as data', async () => {
    const { search, at } = await given(
      String.raw`printf 'x\r\n--files\r\n' > ./-a; echo --files > $'b\n:1:'; printf -- '--files\0' > bin`,
    )
    const first = { path: at('-a'), line: 2, text: '--files' }
    expect(await search('--files$')).toEqual([first, { path: at('b\n:1:'), line: 1, text: '--files' }])
    expect(await search('--files', at('-a'))).toEqual([first])
    expect(await search('absent')).toEqual([])
    await expect(search('(')).rejects.toMatchObject({ code: 'bad-pattern' })
  })

  it('goes on past a file that turns out to be binary', async () => {
    const { search, at } = await given(String.raw`(echo hit; seq 100000; printf '\0') > a; echo hit > b`)
    expect((await search('hit')).at(-1)).toEqual({ path: at('b'), line: 1, text: 'hit' })
  })
}
