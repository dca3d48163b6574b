// Real language servers: typescript-language-server, pyright, and TypeScript 7's own.
import { execFileSync } from 'node:child_process'
import { existsSync, mkdirSync, symlinkSync } from 'node:fs'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { describe, expect, test } from 'vitest'
import { startDsh } from '../support/harness.ts'
import { withEdits } from '../support/lsp.ts'

/** An npm prefix. `.ci/run` fills the default one. */
const SERVERS =
  process.env.LANGUAGE_SERVERS ??
  join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'dsh-ci/language-servers')
const lacksServers = !process.env.CI && !existsSync(SERVERS)

async function start(files) {
  const env = { PATH: `${SERVERS}/node_modules/.bin:${process.env.PATH}` }
  return withEdits(await startDsh({ files, env, config: { plugins: { lsp: { config: { waitSeconds: 120 } } } } }))
}

const listing = (dsh) =>
  execFileSync('find', ['.', '-type', 'f'], { cwd: dsh.cwd, encoding: 'utf8' }).trim().split('\n').sort()

describe.skipIf(lacksServers)('real servers (.ci/run installs them)', () => {
  test.each([
    ['typescript-language-server', join(SERVERS, 'node_modules/typescript')],
    ['TypeScript 7', fileURLToPath(new URL('../../node_modules/typescript', import.meta.url))],
  ])('%s', async (_, compiler) => {
    const dsh = await start({
      'app/tsconfig.json': '{ "compilerOptions": { "strict": true } }',
      'app/math.ts': 'export const old: string = 1\nexport function add(a: number, b: number) {\n  return a + b\n}\n',
      'app/use é.ts': "// add them\r\nimport { add } from './math'\r\nexport const sum = ['🐦🐦🐦🐦🐦', add(1, 2)]\r\n",
      'app/limit.ts': 'export const limit = 1\n',
    })
    mkdirSync(join(dsh.cwd, 'node_modules'))
    symlinkSync(compiler, join(dsh.cwd, 'node_modules/typescript'))
    const files = listing(dsh)
    await dsh.call('read', { path: 'app/use é.ts' })
    expect(
      await dsh.edit(
        'app/math.ts',
        'export const old',
        'let unused = 1\nexport const flag: boolean = 2\nexport const old',
      ),
    ).toEqual(["app/math.ts:2: Type 'number' is not assignable to type 'boolean'."])
    expect(await dsh.edit('app/math.ts', 'b: number', 'b: number, c: number')).toEqual([
      'app/use é.ts:3: Expected 3 arguments, but got 2.',
    ])
    expect(await dsh.edit('app/math.ts', 'a + b', 'a + c')).toEqual([])

    await dsh.call('bash', {
      command: `echo 'export const limit = "x"' > app/limit.ts; echo 'export const n = 1' > app/made.ts`,
    })
    const uses =
      "import { limit } from './limit'\nimport { n } from './made'\nexport const top: number[] = [n, limit]\n"
    expect(await dsh.write('app/new.ts', uses)).toEqual([
      "app/new.ts:3: Type 'string' is not assignable to type 'number'.",
    ])

    const definition = 'app/math.ts:4:export function add(a: number, b: number, c: number) {'
    expect(await dsh.lsp('definition', 'app/use é.ts', 'add', 3)).toBe(definition)
    expect(await dsh.lsp('definition', 'app/use é.ts', 'add')).toBe(definition)
    expect((await dsh.lsp('references', 'app/math.ts', 'add')).match(/^.*?:\d/gm)).toEqual([
      'app/math.ts:4',
      'app/use é.ts:2',
      'app/use é.ts:3',
    ])
    expect((await dsh.lsp('symbols', 'app/math.ts')).match(/(?<=ts:)\d/g)).toEqual(['1', '2', '3', '4'])
    expect(await dsh.lsp('symbols', 'app', 'flag')).toBe('app/math.ts:2:export const flag: boolean = 2')
    expect(await dsh.lsp('definition', 'app/math.ts', 'subtract')).toContain('subtract does not occur in app/math.ts')
    expect(listing(dsh)).toEqual([...files, './app/made.ts', './app/new.ts'].sort())

    const move = '*** Update File: app/math.ts\n*** Move to: app/sums.ts\n@@\n-let unused = 1\n+let unused = 2'
    const { text } = await dsh.call('apply_patch', { input: `*** Begin Patch\n${move}\n*** End Patch` })
    expect(text).toMatch(/1 new error:\napp\/use é.ts:2: Cannot find module '.\/math'.*$/)
  })

  test('pyright', async () => {
    const dsh = await start({
      'api/pyproject.toml': '',
      'api/shapes.py':
        'old: str = 1\n\nclass Box:\n    def area(self, side: int) -> int:\n        square = side * side\n        return square\n',
      'api/main.py': 'from shapes import Box\n\nprint("🐦🐦🐦🐦🐦🐦", Box().area(2))\n',
      'api/limits.py': 'LIMIT = 1\n',
    })
    await dsh.call('read', { path: 'api/main.py' })
    expect(await dsh.edit('api/shapes.py', 'old:', 'import os\nprint(missing)\nold:')).toEqual([
      'api/shapes.py:2: "missing" is not defined',
    ])
    expect(await dsh.edit('api/shapes.py', 'side: int', 'side: int, unit: str')).toEqual([
      'api/main.py:3: Argument missing for parameter "unit"',
    ])
    expect(await dsh.write('api/first.py', 'from limits import LIMIT\nprint(LIMIT + 1)\n')).toEqual([])
    await dsh.call('bash', { command: `echo 'LIMIT = "x"' > api/limits.py; echo 'N = 1' > api/made.py` })
    expect(
      await dsh.write('api/new.py', 'from limits import LIMIT\nfrom made import N\ntop: int = LIMIT\nprint(N)\n'),
    ).toEqual([expect.stringMatching(/^api\/new.py:3: Type .* is not assignable to declared type "int"/)])
    expect(await dsh.lsp('definition', 'api/main.py', 'Box.area', 3)).toBe(
      'api/shapes.py:6:def area(self, side: int, unit: str) -> int:',
    )
    expect((await dsh.lsp('references', 'api/shapes.py', 'area')).match(/^.*?:\d/gm)).toEqual([
      'api/main.py:3',
      'api/shapes.py:6',
    ])
    expect((await dsh.lsp('symbols', 'api/shapes.py')).match(/(?<=py:)\d/g)).toEqual(['3', '5', '6'])
    expect(listing(dsh)).toHaveLength(7)
    const { text } = await dsh.call('apply_patch', {
      input: '*** Begin Patch\n*** Delete File: api/made.py\n*** End Patch',
    })
    expect(text).toMatch(/1 new error:\napi\/new.py:2: Import "made" could not be resolved$/)
  })
})
