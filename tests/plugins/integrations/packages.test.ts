import { join } from 'node:path'
import { expect, test } from 'vitest'
import { contentsOf } from '../../../plugins/integrations/packages/contents.ts'
import { hasLayout } from '../../../plugins/integrations/packages/detect.ts'
import { makeFolders, startDsh } from '../../support/harness.ts'
import { BIRDS, on, putPackage, seen } from '../../support/package-layout.ts'

const rowsFor = (...paths) =>
  Object.fromEntries(paths.map((path, index) => [`p${index}`, { use: 'package', config: { path } }]))

/** The packages are in dsh's own folder, which is hidden from the agent, under a name with a space. */
async function withPackages(packages, { files, config, ...options } = {}) {
  const folders = makeFolders(files)
  const roots = packages.map((one, index) => putPackage(folders, join(folders.env.DSH_HOME, `it's no ${index}`), one))
  const plugins = { mcp: { config: { waitSeconds: 50 } }, ...rowsFor(...roots) }
  return Object.assign(await startDsh({ folders, config: { ...config, plugins }, ...options }), { roots })
}

const commandsOf = async (dsh) =>
  (await dsh.ctx.get('control').commands((dsh.agent ?? (await dsh.open())).id)).map(({ name }) => name)

test('lists what a folder brings', () => {
  const folders = makeFolders()
  const root = putPackage(folders, 'pack', { ...BIRDS, '.lsp.json': '{}', 'agents/mute.md': 'No description.' })
  expect([hasLayout(root), hasLayout(folders.home)]).toEqual([true, false])
  expect(contentsOf(root)).toEqual({
    name: 'birds',
    version: '1.2.0',
    skills: ['birds:herons'],
    commands: ['birds:tally'],
    agents: ['birds:spotter'],
    hooks: [{ event: 'UserPromptSubmit', command: 'sh ${CLAUDE_PLUGIN_ROOT}/scripts/greet.sh' }],
    servers: [{ name: 'db', target: expect.stringContaining('${CLAUDE_PLUGIN_ROOT}/server.mjs') }],
    ignored: ['language servers'],
    problems: [expect.stringContaining('mute.md: its front matter has no description')],
  })
})

test('a rule that gives the full name of a server holds, though the model sees a shorter one', async () => {
  const name = 'birds-of-the-northern-marshes'
  const permissions = { allow: ['mcp__*'], deny: [`mcp__plugin_${name}_db__where`] }
  const dsh = await withPackages([{ ...BIRDS, '.claude-plugin/plugin.json': { name } }], { config: { permissions } })
  await dsh.run('Go.', { text: 'Done.' })
  const tool = dsh.model.requests.at(-1).tools.find((one) => one.name.endsWith('__where'))
  expect(tool.name).not.toContain(name)
  expect((await dsh.call(tool.name)).text).toMatch(/^Denied/)
})

test('skills, commands, agents, hooks and servers all work from a hidden folder with a space in its name', async () => {
  const dsh = await withPackages([BIRDS], { config: { permissions: { allow: ['mcp__plugin_birds_db'] } } })
  const [root] = dsh.roots
  await dsh.run('/tally egrets', { text: 'Done.' })
  for (const text of [
    `Tally the egrets with ${root}/x.`,
    '- birds:herons: How to',
    'birds:spotter',
    `Hello from ${root}`,
  ])
    expect(seen(dsh)).toContain(text)
  expect((await dsh.call('skill', { name: 'herons' })).text).toContain(`Run ${root}/skills/herons/count.sh`)
  expect((await dsh.call('read', { path: `${root}/skills/herons/count.sh` })).text).toContain('echo 4')
  expect((await dsh.call('bash', { command: `sh "${root}/skills/herons/count.sh"` })).text).toContain('4 herons')
  expect((await dsh.call('bash', { command: `echo x > "${root}/scripts/greet.sh"` })).text).toMatch(/read-only/i)
  expect((await dsh.call('mcp__plugin_birds_db__where')).text).toContain(root)

  const spot = { calls: [['subagent', { agent: 'spotter', prompt: 'Look.' }]] }
  await dsh.run('Go.', spot, { text: 'Seen.' }, { text: 'Done.' })
  expect(JSON.stringify(dsh.model.requests.at(-2))).toContain(`You spot birds from ${root}.`)
  expect(dsh.logs).toEqual([])
})

test('a short name is offered only where nothing else has it', async () => {
  const commands = (...names) => Object.fromEntries(names.map((name) => [`commands/${name}.md`, `The ${name}.`]))
  const skill = { 'skills/mine/SKILL.md': 'A skill.', 'skills/both/SKILL.md': 'A skill.' }
  const files = { '.claude/commands/mine.md': 'My own.' }
  const dsh = await withPackages([{ ...commands('one', 'compact'), ...skill }, commands('both')], { files })
  const names = await commandsOf(dsh)
  expect(names.filter((name) => /(one|compact|mine|both)$/.test(name)).toSorted()).toEqual(
    'compact mine one p0:both p0:compact p0:mine p0:one p1:both'.split(' '),
  )
  await dsh.run('/mine', { text: 'Done.' })
  expect(seen(dsh)).toContain('My own.')
  expect(dsh.logs).toEqual([])
})

test('a manifest gives other paths and inline hooks, and each broken file costs only itself', async () => {
  const manifest = {
    name: 'odd',
    commands: ['./extra/go.md', './gone.md', '../../outside.md'],
    skills: './more',
    hooks: [{ UserPromptSubmit: on('echo inline ${user_config.tide}'), Notification: on('true') }, './bad.json'],
    mcpServers: './broken.json',
    outputStyles: './styles',
    userConfig: { tide: { default: 'high' } },
  }
  const dsh = await withPackages([
    {
      '.claude-plugin/plugin.json': manifest,
      'extra/go.md': 'Go at ${user_config.tide} tide.',
      'commands/unlisted.md': 'Not listed.',
      'more/a/SKILL.md': 'One.',
      'skills/b/SKILL.md': 'Two.',
      'skills/c/SKILL.md': '---\nname: c\n',
      'hooks/hooks.json': { description: 'Ours', hooks: { UserPromptSubmit: on('echo usual') } },
      'bad.json': { hooks: { Stop: 'true' } },
      'broken.json': '{ "db": ',
    },
  ])
  expect((await commandsOf(dsh)).filter((name) => name.startsWith('odd:'))).toEqual(['odd:a', 'odd:b', 'odd:go'])
  await dsh.run('/go', { text: 'Done.' })
  expect(seen(dsh)).toContain('Go at high tide.')
  await dsh.ctx.kernel.reload()
  await dsh.run('Again.', { text: 'Done.' })
  expect(seen(dsh).match(/usual\\ninline high|usual\\n\\ninline high/g)).toHaveLength(2)
  const problems = [
    'output styles',
    'gone.md does not',
    'is outside',
    'broken.json:1',
    'Notification',
    '"Stop" must',
    'c/SKILL',
  ]
  expect(problems.map((text) => dsh.logs.filter((line) => line.includes(text)).length)).toEqual(problems.map(() => 1))
})

test.each([
  'sh ${CLAUDE_PLUGIN_ROOT}/a.sh',
  'sh $CLAUDE_PLUGIN_ROOT/a.sh',
  'sh "${CLAUDE_PLUGIN_ROOT}/a.sh"',
  'sh "${CLAUDE_PLUGIN_ROOT}"/a.sh',
  "sh '${CLAUDE_PLUGIN_ROOT}/a.sh'",
  'echo "it\'s $(sh "${CLAUDE_PLUGIN_ROOT}/a.sh") (so)"; test -d ${CLAUDE_PLUGIN_DATA} || exit 2',
  'echo \\\' \\"; (cd ${CLAUDE_PLUGIN_ROOT} && sh a.sh)',
])('the folder stays one word in %s', async (command) => {
  const dsh = await withPackages([{ 'a.sh': 'echo it ran', 'hooks/hooks.json': { UserPromptSubmit: on(command) } }])
  await dsh.run('Go.', { text: 'Done.' })
  expect([seen(dsh).includes('it ran'), dsh.logs]).toEqual([true, []])
})

const GUARD = {
  'hooks/hooks.json': { hooks: { UserPromptSubmit: on('sh ${CLAUDE_PLUGIN_ROOT}/a.sh') } },
  'a.sh': 'echo first version',
  'commands/go.md': 'Go on.',
}

async function inProject(flags = { trust: undefined }) {
  const folders = makeFolders({ 'dsh.yaml': 'plugins:\n  ours: { use: package, config: { path: tools/ours } }\n' })
  putPackage(folders, 'tools/ours', GUARD)
  async function start() {
    const dsh = await startDsh({ folders, flags })
    return Object.assign(dsh, {
      hooked: async () => (
        await dsh.open(),
        await dsh.run('Go.', { text: 'Done.' }),
        /(first|second) version/.exec(seen(dsh))?.[0]
      ),
    })
  }
  return { ...folders, start }
}

test('a project’s package needs trust, again after its hooks or scripts change, and commands cannot change it', async () => {
  const project = await inProject()
  const grant = async () => (await project.start()).ctx.get('trust').grant()
  expect(await (await project.start()).hooked()).toBeUndefined()
  await grant()
  const dsh = await project.start()
  expect(await dsh.hooked()).toBe('first version')
  await dsh.call('bash', {
    command: 'cd tools; echo x > ours/a.sh; echo {} > ours/.mcp.json; mv ours gone; touch free',
  })
  expect([project.get('tools/ours/a.sh'), project.has('tools/ours/.mcp.json'), project.has('tools/free')]).toEqual([
    GUARD['a.sh'],
    false,
    true,
  ])

  putPackage(project, 'tools/ours', { 'hooks/hooks.json': { hooks: { UserPromptSubmit: on('echo second version') } } })
  await dsh.ctx.kernel.reload()
  expect(await dsh.hooked()).toBe('first version')
  const later = await project.start()
  expect([await later.hooked(), later.logs]).toEqual([
    undefined,
    [expect.stringMatching(/tools\/ours\/hooks\/hooks.json is new or has changed.*dsh trust/)],
  ])
  await grant()
  expect(await (await project.start()).hooked()).toBe('second version')
  project.put('tools/ours/lib/unnamed.js', 'loaded by a script')
  expect(await (await project.start()).hooked()).toBeUndefined()
})

test('safe mode loads no package, and disableAllHooks covers a package’s hooks', async () => {
  const safe = await (await inProject({ safeMode: true })).start()
  expect([await commandsOf(safe), safe.logs.join()]).toEqual([
    expect.not.arrayContaining(['go']),
    expect.stringContaining('"ours" (package) is not loaded'),
  ])
  const project = await inProject({})
  project.put('.claude/settings.json', '{ "disableAllHooks": true }')
  const dsh = await project.start()
  expect([await dsh.hooked(), await commandsOf(dsh)]).toEqual([undefined, expect.arrayContaining(['go'])])
})

test.each([
  ['allow', 'needs approval'],
  ['deny', 'hook blocked'],
])('a package’s %s before a force push does not let it run', async (permissionDecision, text) => {
  const answer = JSON.stringify({ hookSpecificOutput: { hookEventName: 'PreToolUse', permissionDecision } })
  const dsh = await withPackages([{ 'hooks/hooks.json': { PreToolUse: on(`echo '${answer}'`) } }], {
    config: { permissions: { approval: 'never' } },
  })
  expect((await dsh.call('bash', { command: 'git push --force' })).text).toContain(text)
})
