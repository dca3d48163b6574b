// The disk fills while a package is installed.
import { randomBytes } from 'node:crypto'
import { existsSync, readdirSync } from 'node:fs'
import { expect, test } from 'vitest'
import { probe, startPackages } from '../support/packages.ts'
import { lacksNamespaces, smallDisk } from './small-disk.ts'

test.skipIf(lacksNamespaces).each(['home', 'cwd'])('a full %s folder is named, and keeps nothing', async (folder) => {
  const w = await startPackages()
  w.publish({ name: 'lib', version: '1.0.0' })
  const files = { 'package.json': { name: 'a', dependencies: { lib: '1' } }, 'index.ts': probe(1) }
  w.commit('a', { ...files, data: randomBytes(1 << 16).toString('hex') })
  w.files.set('/a.tgz', w.tarball(files))
  await w.ok('trust')
  const disk = await smallDisk(w[folder])
  const dsh = (...args) => w.start(args, { wrap: disk.wrap(w.cwd) }).done
  const seen = (path) => (path.startsWith(w[folder]) ? disk.inside(path) : path)
  disk.fill()
  for (const use of [`git+${w.url}/git/a`, `${w.url}/a.tgz`]) {
    expect(await dsh('plugin', 'add', use)).toMatchObject({ code: 1, stderr: expect.stringMatching(/no space left/i) })
    expect(existsSync(seen(w.store))).toBe(false)
    expect(readdirSync(seen(w.cwd)).filter((name) => name.startsWith('dsh'))).toEqual([])
  }
  disk.free()
  await dsh('plugin', 'add', `${w.url}/a.tgz`)
  expect(await dsh('-p', '/probe')).toMatchObject({ stdout: '1\n' })
})
