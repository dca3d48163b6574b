import { chmodSync, mkdirSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test, vi } from 'vitest'
import { findServer, workspaceAt } from '../../../plugins/integrations/lsp/find.ts'
import { languagesOf } from '../../../plugins/integrations/lsp/languages.ts'
import { checked, pair } from '../../../plugins/integrations/lsp/problems.ts'
import { makeFolders, startDsh } from '../../support/harness.ts'
import { startToy } from '../../support/lsp.ts'

const soon = (check) => vi.waitFor(check, { timeout: 60_000, interval: 20 })
const edit = (path, old_string, new_string) => ['edit', { path, old_string, new_string }]

test.each(['pull', 'numbered'])('an edit gets only the errors that it added (%s)', async (mode) => {
  const dsh = await startToy({ 'a.toy': 'top\nBAD old\nDEF x\n', 'b.toy': 'USE x\nBAD other\n' }, { mode })
  await dsh.call('read', { path: 'b.toy' })
  expect(dsh.pids()).toEqual([])
  expect(await dsh.edit('a.toy', 'top', 'top\nODD one\nBAD new')).toEqual(['a.toy:3: bad new'])
  expect(await dsh.edit('a.toy', 'DEF x', 'BAD old')).toEqual(['a.toy:5: bad old', 'b.toy:1: no x'])
})

test('what others broke, what a syntax error hid, and what the same reply mends are not told', async () => {
  const dsh = await startToy({ 'a.toy': 'one\nBAD old\n' })
  expect(await dsh.edit('a.toy', 'one', 'SYNTAX')).toEqual(['a.toy:1: syntax'])
  expect(await dsh.edit('a.toy', 'SYNTAX', 'one')).toEqual([])
  dsh.put('a.toy', 'one\nBAD mine\n')
  dsh.put('new.toy', '')
  expect(await dsh.edit('a.toy', 'one', 'CHANGED')).toEqual([expect.stringContaining('1:new.toy')])
  await dsh.run(
    'Go.',
    { calls: [edit('a.toy', 'CHANGED', 'USE y\nBAD z'), edit('new.toy', '', 'DEF y')] },
    { text: '.' },
  )
  const [first, second] = dsh.results().slice(-2)
  expect(first.text).not.toContain('error')
  expect(second.text).toBe('Wrote new.toy.\nThe language server finds 1 new error:\na.toy:2: bad z')
})

test('a slow server holds up no edit, and its errors are told once, if they still hold', async () => {
  const dsh = await startToy({ 'a.toy': 'one\n' }, { lsp: { waitSeconds: 0.5 } })
  expect(await dsh.edit('a.toy', 'one', 'AWAIT go\nBAD kept\nBAD mended')).toEqual([])
  dsh.put('a.toy', 'top\nBAD kept\n')
  dsh.put('go', '')
  await soon(async () => expect((await dsh.run('Next.', { text: '.' }), dsh.late())).toHaveLength(1))
  await dsh.run('Next.', { text: '.' })
  expect(dsh.late()).toEqual([expect.stringMatching(/1 new error:\n> a.toy:2: bad kept\s*(<|$)/)])
})

test('a server that crashes or talks garbage is started again, a few times', async () => {
  const dsh = await startToy({ 'a.toy': 'one\n' }, { mode: 'pull' })
  expect(await dsh.edit('a.toy', 'one', 'GARBAGE')).toEqual([])
  expect(await dsh.write('b.toy', 'CRASH')).toEqual([])
  expect(await dsh.lsp('references', 'a.toy', 'GARBAGE')).toContain('it ended 4 times')
  expect(dsh.logs.join('\n')).toContain('the language server for toy has stopped')
  await soon(() => expect(dsh.pids()).toEqual([]))
})

test('the tool is offered only where a server is installed for a language of the workspace', async () => {
  const toolOf = async (dsh) => {
    await dsh.run('Hi.', { text: '.' })
    return dsh.model.requests.at(-1).tools.find(({ name }) => name === 'lsp')
  }
  const { name, description, parameters } = await toolOf(await startToy({ 'src/a.toy': '' }))
  expect(JSON.stringify({ type: 'function', function: { name, description, parameters } }).length).toBeLessThan(400)
  const dsh = await startToy({ 'a.txt': '' })
  expect(await toolOf(dsh)).toBeUndefined()
  dsh.put('a.toy', '')
  expect(await toolOf(dsh)).toBeUndefined()
})

test('a server in config needs a command and extensions', async () => {
  const dsh = await startDsh({ config: { languageServers: { zig: { command: ['zls'] } } } })
  const failure = await dsh.open().then(() => dsh.logs.join('\n'), String)
  expect(failure).toContain('"zig" needs a command and extensions')
})

describe('telling old errors from new', () => {
  /** Each line with a `!` has the error that follows it. Returns the lines of the new ones. */
  function added(before, after) {
    const check = (lines) =>
      checked(
        lines.join('\n'),
        lines.flatMap((text, line) =>
          text.includes('!') ? { range: { start: { line } }, message: text.split('!')[1] } : [],
        ),
      )
    const now = check(after)
    const pairs = pair(check(before), now, [])
    return now.problems.filter((one) => !pairs.has(one)).map(({ line }) => line)
  }
  test.each([
    ['moved down', ['a!x'], ['b', 'a!x'], []],
    ['moved past others', ['a!x', 'b', 'c', 'd'], ['b', 'c', 'd', '  a!x'], []],
    ['on a line that was changed', ['b', 'a!x', 'c'], ['b', 'aa!x', 'c'], []],
    ['the same again, above', ['b', 'c', 'a!x'], ['a!x', 'b', 'c', 'a!x'], [0]],
    ['mended here and made there', ['a!x', 'b', 'c', 'd'], ['a', 'b', 'c', 'e!x', 'd'], [3]],
    ['another on the same line', ['a!x'], ['a!y'], [0]],
  ])('%s', (_, before, after, expected) => expect(added(before, after)).toEqual(expected))
})

describe('finding a server', () => {
  function finder(files, programs) {
    const { cwd, home, put } = makeFolders(files)
    for (const path of programs) chmodSync(join(cwd, (put(path, ''), path)), 0o755)
    const kernel = { env: { PATH: `${cwd}/first:${cwd}/bin` }, dirs: { home } }
    function find(path, servers = {}) {
      const language = languagesOf(servers).find(({ ids }) => ids[path.slice(path.lastIndexOf('.'))])
      const found = language && findServer(workspaceAt(kernel, cwd, false), language, join(cwd, path))
      return found && JSON.parse(JSON.stringify(found).replaceAll(cwd, '.'))
    }
    return { cwd, home, put, find }
  }

  test("TypeScript's depends on the project's compiler", () => {
    const compiler = (version) => JSON.stringify({ version })
    const files = {
      'node_modules/typescript/package.json': compiler('5.9.3'),
      'new/node_modules/typescript/package.json': compiler('7.0.1'),
    }
    const { find } = finder(files, ['bin/typescript-language-server'])
    expect(find('old/a.ts')).toMatchObject({ root: '.', command: ['./bin/typescript-language-server', '--stdio'] })
    expect(find('new/src/a.tsx')).toMatchObject({
      root: './new',
      command: ['./new/node_modules/typescript/bin/tsc', '--lsp', '--stdio'],
    })
    expect(find('old/a.ts', { typescript: false })).toBeUndefined()
  })

  test("a project's own comes before PATH, and each has the right root", () => {
    const files = {
      'api/pyproject.toml': '',
      'go/go.work': '',
      'go/m/go.mod': '',
      'rs/Cargo.lock': '',
      'rs/c/Cargo.toml': '',
    }
    const { find } = finder(files, [
      'bin/pyright-langserver',
      'api/.venv/bin/pyright-langserver',
      'bin/gopls',
      'bin/rust-analyzer',
    ])
    expect(find('api/app/a.py')).toMatchObject({
      root: './api',
      command: ['./api/.venv/bin/pyright-langserver', '--stdio'],
      settings: { python: { pythonPath: './api/.venv/bin/python' } },
    })
    expect(find('a.py')).toMatchObject({ root: '.', command: ['./bin/pyright-langserver', '--stdio'] })
    expect([find('go/m/a.go').root, find('rs/c/src/a.rs').root, find('a.ts')]).toEqual(['./go', './rs', undefined])
  })

  test("rustup's stub counts only if a toolchain has the server", () => {
    const { cwd, home, put, find } = finder({}, ['first/rustup'])
    symlinkSync('rustup', join(cwd, 'first/rust-analyzer'))
    mkdirSync(join(home, '.rustup/toolchains/stable/bin'), { recursive: true })
    expect(find('a.rs')).toBeUndefined()
    const real = join(home, '.rustup/toolchains/stable/bin/rust-analyzer')
    chmodSync((put(real, ''), real), 0o755)
    expect(find('a.rs').command).toEqual(['./first/rust-analyzer'])
  })
})
