// A process swaps a link into a path while the file tools use it.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readdirSync, renameSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { startDsh } from '../../support/harness.ts'

const files = { 'top/dir/note': 'open', '../home/.ssh/note': 'PRIVATE', '../home/.ssh/PRIVATE': '' }
const CALLS = [
  ['read', { path: 'top/dir/note' }],
  ['read', { path: 'top/dir' }],
  ['grep', { pattern: '.', path: 'top/dir/note' }],
  ['grep', { pattern: '.', path: 'top/dir' }],
  ['glob', { pattern: '*', path: 'top/dir' }],
  ['edit', { path: 'top/dir/note', old_string: 'PRIV', new_string: 'x' }],
  ['write', { path: 'top/dir/made/new', content: 'x' }],
]

function expectUntouched({ home, get, results }) {
  expect(results().filter((result) => JSON.stringify(result).includes('PRIVATE'))).toEqual([])
  expect([readdirSync(join(home, '.ssh')).toSorted(), get('../home/.ssh/note')]).toEqual([
    ['PRIVATE', 'note'],
    'PRIVATE',
  ])
}

test.each(CALLS)('%s %j fails when a folder becomes a link after the call was judged', async (name, args) => {
  const dsh = await startDsh({ files })
  dsh.ctx.on('tools/running', () => {
    renameSync(join(dsh.cwd, 'top/dir'), join(dsh.cwd, 'top/away'))
    symlinkSync(join(dsh.home, '.ssh'), join(dsh.cwd, 'top/dir'))
  })
  expect(await dsh.call(name, args)).toMatchObject({ isError: true, code: 'changed' })
  expectUntouched(dsh)
})

test.runIf(process.platform === 'linux')('nothing gets out while a process swaps the link without pause', async () => {
  const dsh = await startDsh({ files, config: { plugins: { 'guard-repeats': false, 'guard-failures': false } } })
  symlinkSync(join(dsh.home, '.ssh'), join(dsh.cwd, 'link'))
  const moves = [
    ['top/dir', 'away'],
    ['link', 'top/dir'],
    ['top/dir', 'link'],
    ['away', 'top/dir'],
  ]
  const loop = `console.log('up'); for (;;) for (const [a, b] of ${JSON.stringify(moves)}) fs.renameSync(a, b)`
  const swapper = spawn(process.execPath, ['-e', loop], { cwd: dsh.cwd })
  onTestFinished(async () => void (swapper.kill('SIGKILL') && (await once(swapper, 'exit'))))
  await once(swapper.stdout, 'data')
  // `write` is left out: it would make the folder while that is away, and so stop the swaps.
  const calls = Array.from({ length: 20 }, () => [
    CALLS[0],
    CALLS[0],
    CALLS[5],
    ['grep', { pattern: '.', path: 'top' }],
  ])
  await dsh.run('Go.', { calls: calls.flat() }, { text: 'Done.' })
  expect([dsh.results().length, swapper.exitCode]).toEqual([80, null])
  expectUntouched(dsh)
})
