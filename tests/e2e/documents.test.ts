import { expect, it } from 'vitest'
import { API_KEY, startCli } from '../support/cli.ts'

it("a notebook's secrets stay out of requests, and its session replays", async () => {
  const outputs = [{ output_type: 'stream', name: 'stdout', text: [`${API_KEY}\n`] }]
  const cells = [
    { cell_type: 'code', metadata: {}, execution_count: 1, outputs, source: [`key = "${API_KEY}"\n`, 'n = 1'] },
  ]
  const path = 'Ann’s.ipynb'
  const cli = await startCli({
    files: { [path]: JSON.stringify({ nbformat: 4, nbformat_minor: 4, metadata: {}, cells }) },
  })
  cli.provider.script(
    { calls: [['read', { path: "Ann's.ipynb" }]] },
    { calls: [['edit', { path, old_string: 'n = 1', new_string: 'n = 2' }]] },
    { text: 'Done.' },
  )
  expect((await cli.dsh('-p', 'Go.')).code).toBe(0)
  expect(JSON.parse(cli.get(path)).cells[0].source).toEqual([`key = "${API_KEY}"\n`, 'n = 2'])
  const sent = JSON.stringify(cli.provider.requests.at(-1).body)
  expect(sent).toContain('# %% [code] cell 1')
  expect(sent + cli.get(cli.logs()[0])).not.toContain(API_KEY)
  expect(await cli.dsh('replay', /([^/]+)\.jsonl$/.exec(cli.logs()[0])[1])).toMatchObject({ code: 0 })
})
