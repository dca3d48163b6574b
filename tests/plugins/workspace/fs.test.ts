import { execFileSync } from 'node:child_process'
import { symlinkSync, truncateSync, appendFileSync, utimesSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { Schema } from 'dsh'
import { matcherOf } from '../../../plugins/workspace/fs/listing.ts'
import { fsConformance } from '../../support/conformance/fs.ts'
import { startDsh } from '../../support/harness.ts'

async function workspace(files = {}) {
  const dsh = await startDsh({ files })
  const { put, get, call } = dsh
  await dsh.open()
  return {
    dsh,
    put,
    get,
    call,
    at: (name) => join(dsh.cwd, name),
    read: (path, range) => call('read', { path, ...range }),
    write: (path, content) => call('write', { path, content }),
    edit: (path, from, to, all) => call('edit', { path, old_string: from, new_string: to, replace_all: !!all }),
  }
}
const latin1 = (text) => Buffer.from(text, 'latin1')
const utf16le = (text) => Buffer.from(`\ufeff${text}`, 'utf16le')
const utf16be = (text) => utf16le(text).swap16()

describe('fs-local', () => {
  fsConformance(async () => {
    const { ctx, open } = await startDsh()
    return { fs: ctx.get('fs'), shell: ctx.get('shell'), agent: await open() }
  })
})

it('keeps the descriptions of the tools short', async () => {
  const { dsh } = await workspace()
  const specs = dsh.ctx.get('tools').specs(dsh.agent.scope)
  const size = (...names) => JSON.stringify(specs.filter(({ name }) => names.includes(name))).length
  expect(size('bash', 'edit')).toBeLessThan(1400)
  expect(size('bash', 'read', 'write', 'edit', 'grep', 'glob')).toBeLessThan(2900)
})

describe('read', () => {
  it('shows a file the same however it was saved', async () => {
    const text = 'café “x”\nend\n'
    const crlf = text.replaceAll('\n', '\r\n')
    const files = {
      a: text,
      b: `\ufeff${crlf}`,
      c: utf16le(crlf),
      d: utf16be(text),
    }
    const { read } = await workspace(files)
    for (const name of Object.keys(files))
      expect((await read(name)).text, name).toMatch(/^1\tcafé “x”\n2\tend(\n\[Encoding: UTF-16[LB]E.*)?$/)
  })

  it('pages by lines and bytes, with nothing lost between pages', async () => {
    const lines = Array.from({ length: 3000 }, (_, n) => (n < 2100 ? `${n}` : `${n} ${'漢'.repeat(30)}`))
    const { read } = await workspace({ f: lines.join('\n') })
    const seen = []
    for (let offset = 1; offset;) {
      const { text } = await read('f', { offset })
      expect(Buffer.byteLength(text)).toBeLessThan(33_000)
      seen.push(...[...text.matchAll(/^\d+\t(.*)$/gm)].map((match) => match[1]))
      offset = Number(/offset=(\d+)/.exec(text)?.[1])
    }
    expect(seen).toEqual(lines)
    expect((await read('f', { offset: 2, limit: 1 })).text).toBe('2\t1\n[There is more. Go on with offset=3]')
    expect(await read('f', { offset: 3001 })).toMatchObject({
      code: 'bad-offset',
      text: expect.stringContaining('3000'),
    })
  })

  it('cuts long lines between characters, and pages a file too large to load', async () => {
    const { read, at } = await workspace({ f: `a${'😀'.repeat(5000)}\n` })
    truncateSync(at('f'), 40 << 20)
    appendFileSync(at('f'), '\nlast\n')
    expect((await read('f', { limit: 1 })).text).toMatch(/^1\ta(😀)+\[… line cut/)
    expect((await read('f', { offset: 3 })).text).toBe('3\tlast')
  })

  it('does not let a line that it cut be written back', async () => {
    const { read, write, get } = await workspace({ f: 'a'.repeat(9000) })
    expect((await write('f', (await read('f')).text.slice(2))).code).toBe('unread')
    expect(get('f')).toHaveLength(9000)
  })

  it('explains what is not a text file', async () => {
    const { read, at } = await workspace({ empty: '', bin: Buffer.of(1, 0, 2), 'src/index.ts': 'x', 'src/sub/a': '' })
    execFileSync('mkfifo', [at('pipe')])
    expect((await read('empty')).text).toMatch(/empty/)
    expect((await read('src')).text).toBe('index.ts\nsub/')
    expect((await read('bin')).code).toBe('binary')
    expect((await read('pipe')).code).toBe('not-a-file')
    expect((await read('/dev/zero')).code).toBe('not-a-file')
    expect((await read('src/indx.ts')).text).toContain('"index.ts"')
    expect((await read('srcc/index.ts')).text).toContain('"src"')
  })

  it('knows an image by its bytes, and counts its size in base64', async () => {
    const png = Buffer.from('89504e470d0a1a0a0000000d49484452', 'hex')
    const { read, dsh } = await workspace({ 'a.jpg': png, 'b.png': 'text', big: Buffer.concat([png], 4 << 20) })
    const image = (await read('a.jpg')).content[1]
    expect(image).toMatchObject({ type: 'image', mediaType: 'image/png' })
    expect(Buffer.from(await dsh.agent.session.readBlob(image.blob))).toEqual(png)
    expect((await read('b.png')).text).toBe('1\ttext')
    expect((await read('big')).code).toBe('damaged')
  })

  it('gives a program the whole text, and lets it write the file back', async () => {
    const text = 'a line of text\r\n'.repeat(10_000)
    const { dsh, call, get } = await workspace({ f: text })
    const tools = dsh.agent.scope.get('tools')
    dsh.ctx.get('tools').register({
      name: 'append',
      description: 'Reads and writes.',
      parameters: Schema.object({}),
      async execute(_args, parent) {
        const { content } = await tools.runNested(parent, { id: 'r', name: 'read', args: { path: 'f' } })
        const args = { path: 'f', content: `${content[0].text}end` }
        return tools.runNested(parent, { id: 'w', name: 'write', args })
      },
    })
    expect((await call('append', {})).text).toBe('Wrote f.')
    expect(get('f')).toBe(`${text}end`)
  })
})

describe('edit', () => {
  it('changes only the bytes that it names', async () => {
    const { put, edit, get } = await workspace()
    for (const [before, from, to, after] of [
      ['a\r\nb\r\n', 'a\nb', 'a\nX\nb', 'a\r\nX\r\nb\r\n'],
      ['a\r\nb\nc\r\nd', 'a\nb\nc\nd', 'a\nB\nB\nc\nd', 'a\r\nB\nB\nc\r\nd'],
      ['a\r\nb\r\n', 'a\r\n', 'a\n', 'a\nb\r\n'],
      ['a\r\nb\r\nc', '\nb', '', 'a\r\nc'],
      ['\ufeffx', 'x', "$$ $& $' $1", "\ufeff$$ $& $' $1"],
      ['😀', '😀', '😁', '😁'],
      [latin1('Gr\xf6\xdfe der Datei'), 'Größe', 'Maß €', latin1('Ma\xdf \x80 der Datei')],
      [utf16le('a\r\nb'), 'a\nb', '漢\nb', utf16le('漢\r\nb')],
      [utf16be('a\ud800'), 'a', 'b', utf16be('b\ud800')],
    ]) {
      put('f', before)
      expect((await edit('f', from, to)).text).toMatch(/^Edited/)
      expect(get('f', 'hex'), from).toBe(Buffer.from(after).toString('hex'))
    }
  })

  it('says why it cannot apply, and leaves the file alone', async () => {
    const text = 'same\nif (x) {\n\treturn 1\n}\nsame\naaa\n'
    const { edit, get } = await workspace({ f: text, old: latin1('caf\xe9') })
    expect((await edit('f', 'same', 'x')).text).toMatch(/2 times in f \(lines 1, 5\)/)
    expect((await edit('f', 'aa', 'x')).code).toBe('ambiguous')
    expect((await edit('f', 'if (x) {\nreturn 1', 'x')).text).toContain('line 2:\nif (x) {\n\treturn 1')
    expect((await edit('f', '6\taaa', 'x')).text).toMatch(/line numbers/)
    expect((await edit('f', '', 'x')).code).toBe('exists')
    expect((await edit('f', 'aaa', 'aaa')).code).toBe('no-change')
    expect((await edit('none', 'a', 'b')).code).toBe('not-found')
    expect((await edit('old', 'caf', '漢')).code).toBe('encoding')
    expect(get('f')).toBe(text)
  })

  it('creates a file, replaces all, and gives a bounded diff', async () => {
    const { edit, get } = await workspace({ big: 'some old text\n'.repeat(5000) })
    expect((await edit('new/f', '', 'a\nb\na\n')).meta.diff).toContain('--- /dev/null')
    expect((await edit('new/f', 'a', '', true)).meta.diff).toMatch(/^@@ -1,3 \+1,3 @@\n-a\n/m)
    expect(get('new/f')).toBe('\nb\n\n')
    expect((await edit('big', 'old', 'new', true)).meta.diff).toMatch(/@@ -1,5000 \+1,5000 @@[^]{19000,20100}not shown/)
  })

  it('previews without writing', async () => {
    const { dsh, edit, get } = await workspace({ f: 'a\n' })
    dsh.ctx.on('tools/guard', async (call) => ({ kind: 'deny', reason: await call.tool.preview(call.args, call) }))
    expect((await edit('f', 'a', 'b')).text).toContain('-a\n+b')
    expect(get('f')).toBe('a\n')
  })
})

describe('write', () => {
  it('replaces only what the model has seen', async () => {
    const { at, put, get, read, write, edit, dsh } = await workspace({ f: 'one' })
    symlinkSync('f', at('link'))
    expect((await write('f', 'x')).code).toBe('unread')
    await read('link')
    put('f', 'two')
    expect((await write('f', 'x')).code).toBe('changed')
    expect((await edit('f', 'w', 'o')).text).toMatch(/changes that you have not read/)
    expect((await write('f', 'x')).code).toBe('changed')
    expect(get('f')).toBe('too')
    await read('f')
    utimesSync(at('f'), 1, 1)
    expect(await dsh.ctx.kernel.reload(['fs', 'tool-write'])).toHaveLength(2)
    for (const step of [() => write('link', 'a'), () => edit('f', 'a', 'b'), () => write('f', 'c')]) {
      expect((await step()).isError).toBe(false)
    }
    expect(get('link')).toBe('c')
  })

  it('remembers what was read after a resume', async () => {
    const { dsh, read, put } = await workspace({ same: 'a', changed: 'a' })
    await read('same')
    await read('changed')
    await dsh.dispose()
    put('changed', 'b')
    const resumed = await startDsh({ folders: dsh.folders })
    await resumed.open({ id: dsh.agent.id })
    expect((await resumed.call('write', { path: 'same', content: 'x' })).isError).toBe(false)
    expect((await resumed.call('write', { path: 'changed', content: 'x' })).code).toBe('changed')
  })

  it('keeps the encoding and line ends that read hid', async () => {
    const { read, write, get } = await workspace({ wide: utf16le('a\r\n'), old: latin1('\xe9') })
    await read('wide')
    await write('wide', 'b\nc\n')
    expect(get('wide', null)).toEqual(utf16le('b\r\nc\r\n'))
    await read('old')
    expect(await write('old', 'é漢')).toMatchObject({
      code: 'encoding',
      text: expect.stringMatching(/Windows-1252.*漢/),
    })
    await write('old', 'éa')
    expect(get('old', 'latin1')).toBe('éa')
  })

  it('refuses paths that cannot be files', async () => {
    const { write, at } = await workspace({ 'd/f': 'x' })
    execFileSync('mkfifo', [at('pipe')])
    const codes = { d: 'not-a-file', pipe: 'not-a-file', 'd/f/g': 'bad-path', 'new/': 'bad-path', '': 'bad-path' }
    for (const [path, code] of Object.entries(codes)) expect((await write(path, 'x')).code, path).toBe(code)
  })
})

describe('grep and glob', () => {
  it('leave out what is ignored, or hidden by a policy', async () => {
    const files = { '.gitignore': 'gen.ts\n', 'gen.ts': 'hit', 'key.ts': 'hit', 'src/a b.ts': 'x\nhit', '.b.ts': 'hit' }
    const { dsh, call, read, at } = await workspace(files)
    dsh.ctx.on('fs/hide', (_agent, path) => path.endsWith('key.ts') || undefined)
    expect((await call('grep', { pattern: '(?i)HIT' })).text).toBe('.b.ts:1:hit\nsrc/a b.ts:2:hit')
    expect((await call('grep', { pattern: 'hit', path: 'key.ts' })).text).toMatch(/^No matches/)
    expect((await call('glob', { pattern: '*.ts' })).text).toBe('.b.ts\nsrc/a b.ts')
    expect((await call('glob', { pattern: at('src/*.ts') })).text).toBe('src/a b.ts')
    expect((await read('.')).text + (await read('keys.ts')).text).not.toContain('key.ts')
  })

  it('bound their results, and explain bad input', async () => {
    const { call } = await workspace({ many: 'hit\n'.repeat(100_000), long: `wide${'x'.repeat(1e6)}` })
    expect((await call('grep', { pattern: 'hit' })).text).toMatch(/many:200:hit\n\[These are the first 200\./)
    expect((await call('grep', { pattern: 'wide' })).text).toMatch(/^long:1:widex{290,300} \[/)
    expect((await call('grep', { pattern: 'a\nb' })).code).toBe('bad-pattern')
    expect((await call('grep', { pattern: 'a', path: 'none' })).code).toBe('not-found')
    expect((await call('glob', { pattern: '{a' })).code).toBe('bad-pattern')
  })

  it.each([
    ['src/**/*.{ts,tsx}', ['src/a.ts', 'src/x/y/.a.tsx'], ['a.ts', 'lib/src/a.ts', 'src/a.tsv']],
    ['./*.md', ['a.md'], ['d/a.md']],
    ['d/**', ['d/a', 'd/e/f'], ['da']],
    ['[!a-c]?.js', ['x/d😀.js'], ['a1.js', 'd/.js']],
    ['app/[id]/(x)+.ts', ['app/[id]/(x)+.ts'], ['app/id/xx.ts']],
  ])('glob %s', (pattern, matching, others) => {
    expect([...matching, ...others].filter(matcherOf(pattern))).toEqual(matching)
  })
})
