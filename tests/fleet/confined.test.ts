import { describe, expect, test } from 'vitest'
import { source } from '../support/confined.ts'
import { lacking, startFleet, useServers } from './support.ts'

const servers = useServers()

describe.skipIf(lacking)('a confined extension', () => {
  test("runs in a worker's sandbox, and starts again on the next worker", async () => {
    const fleet = await startFleet(servers, { config: { preset: 'creator' } })
    const body = `tool('put', ({ path }) => (fs.writeFileSync(path, ''), 'written'))`
    const calls = [
      ['extension_define', { name: 'probe', source: source(body) }],
      ['extension_run', { name: 'probe' }],
      ['put', { path: '../outside' }],
    ]
    fleet.follow(...calls.map((call) => ({ calls: [call] })))
    const first = await fleet.worker()
    const id = await fleet.submit('Go.')
    await fleet.reaches(id, 'completed')
    first.child.kill('SIGKILL')

    fleet.follow(...calls, { calls: [['put', { path: 'inside' }]] })
    await fleet.worker()
    await fleet.submit('-r', id, 'Again.')
    await expect.poll(() => fleet.has('inside'), { timeout: 120_000 }).toBe(true)
    expect(fleet.has('../outside')).toBe(false)
  })
})
