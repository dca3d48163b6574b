// What an earlier dsh stored must open whole, and what a later one stored must be left alone. The samples of sessions,
// memory, boards and snapshots are opened by the tests of those areas.
import { createHash } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { readResults } from '../../../plugins/analysis/eval/results.ts'
import { loadGrant } from '../../../plugins/integrations/mcp/oauth.ts'
import { recordFile } from '../../../plugins/safety/trust/record.ts'
import { readEntry } from '../../../plugins/workspace/worktree/records.ts'
import { startCli } from '../../support/cli.ts'
import { hostFolders } from '../../support/git-world.ts'
import { makeFolders, startDsh, textOf } from '../../support/harness.ts'
import { say } from '../../support/rewinding.ts'

const sample = (name, cwd = '/workspace') =>
  readFileSync(new URL(`../../support/formats/${name}`, import.meta.url), 'utf8').replaceAll('/workspace', cwd)
const newer = (text) => text.replace(/"version": ?1/, '"version": 2')

test('a session in format 1 keeps its extension, todos, summary, rewind and open question', async () => {
  const dsh = await startDsh({
    config: { preset: 'creator', permissions: { approval: 'suspend', ask: ['Bash(touch *)'] } },
  })
  const [file, text] = [join(dsh.env.DSH_HOME, 'sessions/sample.jsonl'), sample('session-1-features.jsonl', dsh.cwd)]
  dsh.put(file, text)
  const control = dsh.ctx.get('control')
  const { id } = await dsh.open({ id: 'sample' })
  const { display, questions } = await control.status(id)
  expect(display.panels.find(({ name }) => name === 'todo').items.map(({ state }) => state)).toEqual(['done', 'active'])
  expect(questions).toMatchObject([{ text: expect.stringContaining('touch second') }])

  dsh.model.script({ calls: [['dice'], ['bash', { command: 'touch mark' }]] }, { text: 'Rolled.' })
  await control.answer(id, questions[0].seq, { allow: true })
  await control.resume(id)
  // The yes to `touch mark` was for the whole session.
  expect(await control.whenIdle(id)).toMatchObject({ status: 'completed', text: 'Rolled.' })
  expect([dsh.has('second'), dsh.has('mark'), dsh.results().at(-2).text]).toEqual([true, true, '4'])
  const history = dsh.model.requests.at(-1).messages.map(textOf).join('\n')
  expect(history).toMatch(/a die was made[^]*Hello from below[^]*One more mark/)
  expect(history).not.toContain('to take back')
  expect(dsh.get(file).slice(0, text.length)).toBe(text)
  expect(dsh.logs).toEqual([])
})

test('a confined extension in format 1 starts again in the sandbox, with its own events', async () => {
  const dsh = await startDsh({ config: { preset: 'creator' } })
  dsh.put(join(dsh.env.DSH_HOME, 'sessions/sample.jsonl'), sample('session-1-confined.jsonl', dsh.cwd))
  await dsh.open({ id: 'sample' })
  expect((await dsh.call('tally')).text).toBe('2')
  expect((await dsh.call('extension_list')).text).toContain('is running, confined')
})

test('an extension in a newer format is not run', async () => {
  const dsh = await startDsh({ config: { preset: 'creator' } })
  const text = sample('session-1-features.jsonl', dsh.cwd).replaceAll(/("extensions\/\w+".*"format":)1/g, '$12')
  dsh.put(join(dsh.env.DSH_HOME, 'sessions/sample.jsonl'), text)
  await dsh.open({ id: 'sample' })
  await dsh.ctx.get('control').cancel(dsh.agent.id)
  expect(await dsh.call('dice')).toMatchObject({ isError: true, text: expect.stringContaining('dice') })
})

test('credentials in format 1 give their keys and their sign-in to an MCP server', async () => {
  const dsh = await startDsh()
  const [file, text] = [join(dsh.env.DSH_HOME, 'credentials.json'), sample('credentials-1.json')]
  dsh.put(file, text)
  const credentials = dsh.ctx.get('credentials')
  expect(await credentials.get('DEEPSEEK_API_KEY')).toBe('sample-key-of-no-use')
  expect(await loadGrant(credentials, 'http://127.0.0.1:8080/mcp')).toEqual({
    redirectUrl: 'http://127.0.0.1:8081/callback',
    client: { client_id: 'sample', client_secret: 'sample-client-secret' },
    tokens: {
      access_token: 'sample-access-token',
      refresh_token: 'sample-refresh-token',
      token_type: 'Bearer',
      scope: 'read',
    },
    wantedScope: 'read write',
  })
  dsh.put(file, newer(text))
  await expect(credentials.set('OTHER_KEY', 'another-key-of-no-use')).rejects.toThrow('newer')
  expect(dsh.get(file)).toBe(newer(text))
})

test('a trust record in format 1 holds, and a newer one neither holds nor is replaced', async () => {
  const folders = makeFolders({ 'dsh.yaml': 'permissions: { network: true }\n', '.env': 'NAME=value\n' })
  const [file, text] = [recordFile(folders.cwd, folders.env.DSH_HOME), sample('trust-1.json', folders.cwd)]
  async function trustWith(record) {
    folders.put(file, record)
    return (await startDsh({ folders, flags: { trust: undefined } })).ctx.get('trust')
  }
  expect(recordFile('/workspace', '/data')).toBe('/data/trust/workspace-c1a2c0ef.json')
  const trust = await trustWith(text)
  expect([trust.trusted(), trust.read('.env')]).toEqual([true, 'NAME=value\n'])
  const later = await trustWith(newer(text))
  expect(later.trusted()).toBe(false)
  await expect(later.grant()).rejects.toMatchObject({ code: 'trust-newer' })
  expect(folders.get(file)).toBe(newer(text))
})

test("a trust record's former text and scripts, and a project's history, hold in format 1", async () => {
  const folders = makeFolders({ 'check.sh': 'changed' })
  const file = recordFile(folders.cwd, folders.env.DSH_HOME)
  folders.put(file, sample('trust-1-full.json', folders.cwd))
  folders.put(file.replace(/json$/, 'seen.json'), sample('trust-seen-1.json', folders.cwd))
  const { ctx } = await startDsh({ folders, flags: { trust: undefined } })
  expect(ctx.get('policy').rules.map(({ rule }) => rule)).toEqual(['Bash(a)', 'Bash(b)'])
  expect(ctx.get('trust').script(join(folders.cwd, 'check.sh'))).toBe('changed')
})

test("a worktree's record in format 1 is read whole, and a newer one is refused", async () => {
  const { ctx, cwd, put, get } = await startDsh()
  const [path, text] = [join(cwd, 'tree'), sample('worktree-1.json')]
  put('tree.json', text)
  expect(readEntry(ctx.kernel, path)).toEqual({ ...JSON.parse(text), path })
  put('tree.json', newer(text))
  expect(() => readEntry(ctx.kernel, path)).toThrow('from a newer dsh')
  expect(get('tree.json')).toBe(newer(text))
})

test('an eval suite and its results in format 1 give their report, and newer results are not mended', async () => {
  const text = sample('eval-results-1.jsonl')
  const cli = await startCli({ files: { 'suite.yaml': sample('eval-suite-1.yaml'), 'run/results.jsonl': text } })
  const { code, stdout, stderr } = await cli.dsh('eval', 'suite.yaml', '--resume', 'run', '--json')
  expect([code, cli.provider.requests], stderr).toEqual([0, []])
  expect(JSON.parse(stdout)).toMatchObject({
    suite: 'sample',
    variants: [{ outcome: { rate: 0.5 }, failures: { 'false-done': 1 } }],
  })
  const torn = `${newer(text)}{"type"`
  cli.put('run/results.jsonl', torn)
  expect(() => readResults(join(cli.cwd, 'run/results.jsonl'), true)).toThrow('another version of dsh')
  expect(cli.get('run/results.jsonl')).toBe(torn)
})

/** Puts a sample of the data folder in place. A file is named by its hash, which changes with the workspace's path. */
function putData(name, { cwd, env, put }) {
  const hashOf = (text) => createHash('sha256').update(text).digest('hex')
  let text = sample(name, cwd).replaceAll('STORE', hashOf(cwd).slice(0, 20))
  for (const [path, content] of Object.entries(JSON.parse(text))) {
    const id = /^(?:git-rewind\/.*|snapshots\/.*\/objects\/.)\/(\w+)(\.json)?$/.exec(path)?.[1]
    const now = id && hashOf(content).slice(0, id.length)
    if (id) text = text.replaceAll(`/objects/${id[0]}/${id}`, `/objects/${now[0]}/${now}`).replaceAll(id, now)
  }
  for (const [path, content] of Object.entries(JSON.parse(text))) put(join(env.DSH_HOME, path), content)
}

// In each sample, two turns made a commit each, and the second was rewound. Format 1 knows nothing of git.
test.each([
  ['rewind-1.json', 'echo 1 > a; rm b', '2\n1\n0\n'],
  ['rewind-2.json', 'git reset -q --hard HEAD~', '0\n'],
])('the rewind in %s can be undone, and its turns rewound', async (name, rewound, commits) => {
  const folders = hostFolders(`umask 022; git init -q; echo 0 > a; git add .; git commit -qm 0
    echo 1 > a; git commit -qam 1; echo 2 | tee a > b; git add .; git commit -qm 2; ${rewound}`)
  putData(name, folders)
  const dsh = await startDsh({ folders })
  await dsh.open({ id: 'sample' })
  await say(dsh, '/rewind undo yes')
  expect(folders.sh('cat a b; git status -s; git log --format=%s')).toBe('2\n2\n2\n1\n0\n')
  await say(dsh, '/rewind 2 yes')
  expect([folders.sh('ls; cat a'), folders.sh('git log --format=%s')]).toEqual(['a\n0\n', commits])
})
