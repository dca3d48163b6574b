// `createAgent({ bare, system })`, in a program whose every opened file is recorded.
import { execFile } from 'node:child_process'
import { join, relative } from 'node:path'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { root } from '../../config/tooling/build-support.mjs'
import { createAgent } from '../../plugins/frontends/sdk/sdk.ts'
import { startCli } from '../support/cli.ts'
import { on, putPackage } from '../support/package-layout.ts'
import { providerConfig } from '../support/provider.ts'

const SECRET = 'Zq8vLm3Xw9Rt5Kp2Nd7Hs4'
const settings = {
  hooks: { UserPromptSubmit: on('echo THEIRS') },
  permissions: { deny: ['refund'] },
  enabledPlugins: { 'a@b': true },
}
const THEIRS = {
  '.git/HEAD': 'ref: refs/heads/main\n',
  '.env': `STRIPE_SECRET_KEY=${SECRET}`,
  '.mcp.json': { mcpServers: { db: { command: 'false' } } },
  '.claude/settings.json': settings,
  '.claude/skills/s/SKILL.md': 'THEIRS',
  '.claude/agents/a.md': '---\ndescription: THEIRS\n---\n',
  'AGENTS.md': 'THEIRS',
  'dsh.yaml': 'preset: minimal',
  '../home/.claude/settings.json': settings,
  '../home/.claude/CLAUDE.md': 'THEIRS',
  '../home/.claude/plugins/installed_plugins.json': { version: 2, plugins: {} },
  '../home/dsh/.env': 'OTHER_KEY=theirs',
  '../home/dsh/credentials.json': { version: 1, secrets: {} },
  '../home/dsh/AGENTS.md': 'THEIRS',
  '../home/dsh/skills/t/SKILL.md': 'THEIRS',
}

const PROGRAM = `import fs from 'node:fs'
import { syncBuiltinESMExports } from 'node:module'
const opened = new Set()
for (const api of [fs, fs.promises])
  for (const name of Object.keys(api).filter((one) => /^(open|readFile|readdir|opendir|createReadStream)(Sync)?$/.test(one))) {
    const real = api[name]
    api[name] = (path, ...rest) => (opened.add(String(path)), real(path, ...rest))
  }
syncBuiltinESMExports()
const { createAgent } = await import(process.argv[2])
const tools = { refund: { description: 'Refund.', parameters: { type: 'object', properties: {} }, execute: () => 'refunded' } }
const agent = await createAgent({ tools, ...JSON.parse(process.argv[3]) })
await agent.run('Hello.')
await agent.close()
console.log(JSON.stringify({ id: agent.id, opened: [...opened] }))`

async function setUp() {
  const cli = await startCli()
  putPackage(cli, '.', { ...THEIRS, '../bot.mjs': PROGRAM })
  async function run(options, ...calls) {
    cli.provider.script(...calls.map((call) => ({ calls: [call] })), { text: 'Done.' })
    const given = { system: 'You sell kites.', config: providerConfig(cli.provider.url, 'openai-chat'), ...options }
    const args = ['../bot.mjs', join(root, 'dist/index.js'), JSON.stringify(given)]
    const env = { ...cli.env, GITHUB_TOKEN: `ghp_${SECRET}${SECRET}` }
    const { stdout, stderr } = await promisify(execFile)(process.execPath, args, { cwd: cli.cwd, env })
    const { id, opened } = JSON.parse(stdout)
    const { body, results } = cli.provider.requests.at(-1)
    const paths = opened.filter((path) => path.startsWith(cli.root)).map((path) => relative(cli.cwd, path))
    return {
      id,
      stderr,
      results,
      system: body.messages[0].content,
      sent: JSON.stringify(body),
      tools: body.tools.map((tool) => tool.function.name),
      read: paths.filter((path) => path in THEIRS || /dsh\.yaml$|memory/.test(path)),
    }
  }
  return { cli, run }
}

test('a bare agent has its own prompt and tools alone, and opens none of the user’s or the project’s files', async () => {
  const { run } = await setUp()
  const expected = { system: 'You sell kites.', tools: ['refund'], read: [], stderr: '' }
  expect(await run({ bare: true }, ['refund', {}])).toMatchObject({ ...expected, results: ['refunded'] })
  const { id } = await run({ bare: true, preset: 'standard' })
  expect(await run({ bare: true, session: id })).toMatchObject(expected)
})

test('with a preset it has that preset’s tools, and secrets in the workspace are still masked', async () => {
  const { run } = await setUp()
  const idle = await run({ bare: true, preset: 'standard' }, ['refund', {}])
  expect(idle).toMatchObject({
    read: [],
    stderr: '',
    results: ['refunded'],
    tools: expect.arrayContaining(['bash', 'read']),
  })
  const { sent, results } = await run({ bare: true, preset: 'standard' }, ['bash', { command: 'cat .e*' }])
  expect(results[0]).toContain('STRIPE_SECRET_KEY=')
  expect(sent).not.toMatch(new RegExp(`THEIRS|You are dsh|${SECRET}`))
})

test('without bare, system replaces the main prompt alone', async () => {
  const { system } = await (await setUp()).run({ preset: 'standard' })
  expect(system).toMatch(/^You sell kites\.[^]*THEIRS/)
  expect(system).not.toContain('You are dsh')
})

test.each([{ bare: 'yes' }, { system: ['a'] }, { bare: true, trust: true }])('%j is refused', (options) =>
  expect(createAgent(options)).rejects.toMatchObject({ code: 'usage' }),
)
