// Where secrets are found, and where they must not arrive. Every value here is made up.
import { execFileSync } from 'node:child_process'
import { mkdirSync, renameSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { definePlugin } from 'dsh'
import { describe, expect, test } from 'vitest'
import { makeFolders, startDsh } from '../../support/harness.ts'

const secret = (number) => `madeup${number}Hq2xPw`
const attended = definePlugin({ name: 'attended', apply: (ctx) => ctx.on('control/attended', () => true) })
const bash = async (dsh, command, more) => (await dsh.call('bash', { command, ...more })).text
const everything = (dsh) => JSON.stringify([dsh.agent.session.events, dsh.model.requests])

describe('files', () => {
  test('are found at any depth of the repository, from a subfolder too, and commands still get their values', async () => {
    const names = ['.env.local', 'api/.env', 'web/deep/er/prod.env', 'web/.envrc']
    const folders = makeFolders(Object.fromEntries(names.map((name, at) => [name, `VENDOR=${secret(at)}\n`])))
    execFileSync('git', ['init', '-q'], { cwd: folders.cwd, env: folders.env })
    const dsh = await startDsh({ folders: { ...folders, cwd: join(folders.cwd, 'api') } })
    expect(await bash(dsh, 'grep -rh VENDOR .. | cut -d= -f2')).toBe('[redacted:VENDOR]\n'.repeat(4))
    expect(await bash(dsh, '. ./.env; echo ${#VENDOR}')).toBe(`${secret(1).length}\n`)
  })

  test.each([3, 120])('that a command or the user has just made are found among %i folders', async (count) => {
    const dsh = await startDsh({ files: { halves: `madeup1\nHq2xPw\n` } })
    for (let at = 0; at < count; at++) mkdirSync(join(dsh.cwd, `d/${at}`), { recursive: true })
    await bash(dsh, 'true')
    const make = 'mkdir d/2/new; n=env; echo "MADE=$(tr -d "\\n" < halves)" > d/2/new/.$n; grep -rh MADE d'
    expect(await bash(dsh, make)).toBe('MADE=[redacted:MADE]\n')
    dsh.put('d/1/.env.test', `SAVED=${secret(2)}`)
    expect((await dsh.call('grep', { pattern: 'SAVED' })).text).toContain('SAVED=[redacted:SAVED]')
    dsh.put('d/0/.env', `PASTED=${secret(3)}`)
    await new Promise((heard) => setImmediate(() => setImmediate(heard)))
    await dsh.run(`Try ${secret(3)}.`, { text: 'No.' })
    for (const number of [1, 2, 3]) expect(everything(dsh)).not.toContain(secret(number))
  })

  test('outside the project count once a call names them', async () => {
    const dsh = await startDsh({ files: { '../other/.env': `VENDOR=${secret(1)}\n` } })
    expect((await dsh.call('read', { path: '../other/.env' })).text).toBe('1\tVENDOR=[redacted:VENDOR]')
  })

  test('that are examples hold no secret, and nor does a default that was copied from one', async () => {
    const text = 'SECRET_KEY=dev-secret-4-local\n'
    const dsh = await startDsh({
      files: { '.env.example': `${text}VENDOR=${secret(1)}`, '.env': `${text}A=${secret(2)}` },
    })
    const find = async (added) => dsh.ctx.serial('credentials/find', dsh.agent ?? (await dsh.open()), added)
    expect(await find(dsh.get('.env.example'))).toEqual([])
    expect(await find(dsh.get('.env'))).toEqual(['A'])
  })

  test('stay redacted after they are renamed and the session resumes, though the log has no value', async () => {
    const first = await startDsh({ files: { 'api/.env': `VENDOR=${secret(1)}\nDB_PASSWORD=otter\n` } })
    await first.run('Hello.', { text: 'Hello.' })
    const { id } = first.agent
    await first.dispose()
    renameSync(join(first.cwd, 'api/.env'), join(first.cwd, 'notes'))
    const dsh = await startDsh({ folders: first.folders })
    await dsh.open({ id })
    expect(await bash(dsh, 'cat notes')).toBe('VENDOR=[redacted:VENDOR]\nDB_PASSWORD=[redacted:DB_PASSWORD]\n')
    expect(everything(dsh)).not.toMatch(/madeup|otter/)
    expect(dsh.events('credentials/seen')).toHaveLength(1)
  })

  test('need a yes before a file tool changes them, unless they are examples or a rule allows it', async () => {
    const dsh = await startDsh({ config: { permissions: { allow: ['Edit(./web/**)', 'Edit(./.env)'] } } })
    const codes = []
    for (const path of ['.env', '.env.local', 'api/.env', '.env.example', 'web/.env']) {
      codes.push((await dsh.call('write', { path, content: 'A=1\n' })).code)
    }
    expect(codes).toEqual(['denied', 'denied', 'denied', undefined, undefined])
  })

  test('that git ignores come back with a rewind, which leaves a new one', async () => {
    const dsh = await startDsh({ files: { '.gitignore': '.env*\n', 'api/.env.local': `VENDOR=${secret(1)}\n` } })
    await bash(dsh, 'rm api/.env.local; echo A=1 > .env.new')
    expect(dsh.has('api/.env.local')).toBe(false)
    await dsh.ctx.get('control').send(dsh.agent.id, '/rewind 1 --yes')
    expect([dsh.get('api/.env.local'), dsh.get('.env.new')]).toEqual([`VENDOR=${secret(1)}\n`, 'A=1\n'])
  })
})

test('a token that the model makes up for a fixture is written, and read back, as it is', async () => {
  const dsh = await startDsh()
  const content = `const token = 'ghp_${secret(1).repeat(3).slice(0, 36)}'`
  await dsh.call('write', { path: 'fixture.js', content })
  expect([dsh.get('fixture.js'), await bash(dsh, 'cat fixture.js')]).toEqual([content, content])
})

describe('a secret that is cut in two', () => {
  const files = { '.env': `VENDOR=${secret(1)}\n`, start: secret(1).slice(0, 9), end: secret(1).slice(9) }
  const inHalves = 'printf "a "; cat start; until [ -e go ]; do sleep 0.01; done; cat end'

  test('is not streamed in a reply or its thinking', async () => {
    const spelling = definePlugin({
      name: 'spelling',
      apply: (ctx) =>
        ctx.on('model/stream', (_, options, next) => {
          for (const type of ['thinking', 'text'])
            for (const text of `a ${secret(1)} mad`) options.onDelta({ type, text })
          return next()
        }),
    })
    const dsh = await startDsh({ files, plugins: [spelling] })
    const streamed = { thinking: '', text: '' }
    dsh.ctx.on('agent/delta', (_, { type, text }) => void (streamed[type] += text))
    await dsh.run('Go.', { text: '.' })
    expect(streamed).toEqual({ thinking: 'a [redacted:VENDOR] mad', text: 'a [redacted:VENDOR] mad.' })
  })

  test('is not in a command’s live output', async () => {
    const dsh = await startDsh({ files })
    let live = ''
    dsh.ctx.on('tools/progress', (_, text) => ((live += text), dsh.put('go', '')))
    await bash(dsh, inHalves)
    expect(live).toBe('a [redacted:VENDOR]')
  })

  test('is not in two reads of a job', async () => {
    const dsh = await startDsh({ files })
    await bash(dsh, inHalves, { background: true })
    await expect.poll(async () => (await dsh.call('job', { id: 1 })).text).toMatch(/^a\n/)
    dsh.put('go', '')
    await dsh.call('job', { id: 1, wait: 10 })
    expect(everything(dsh)).toContain('[redacted:VENDOR]')
    expect(everything(dsh)).not.toMatch(/madeup|2xPw/)
  })

  test('is not at the end of a line that grep shortens', async () => {
    const line = (before) => `needle${before.repeat(284)}${secret(1)} and more\n`
    const dsh = await startDsh({ files: { ...files, long: line(' ') + line('(') } })
    const { text } = await dsh.call('grep', { pattern: 'needle' })
    expect(text).toMatch(/needle +\[\.\.\. omitted.*\n.*\(\[redacted:VENDOR\] \[\.\.\. omitted/)
  })
})

describe('credentials in the environment', () => {
  const env = { GITHUB_TOKEN: secret(1), AWS_SECRET_ACCESS_KEY: secret(2), GEMINI_API_KEY: secret(3) }
  const lengths = 'echo ${#GITHUB_TOKEN} ${#AWS_SECRET_ACCESS_KEY} ${#GEMINI_API_KEY}'
  const asking = `export GITHUB_TOKEN=$GITHUB_TOKEN; ${lengths}`

  test('are withheld from commands, and the model is told their names', async () => {
    const dsh = await startDsh({ env })
    expect(await bash(dsh, lengths)).toBe('0 0 0\n')
    expect(await bash(dsh, 'cat /proc/*/environ 2> /dev/null | grep -ac madeu[p]; true')).toBe('0\n')
    expect(dsh.model.requests[0].system).toContain('Withheld from commands: AWS_SECRET_ACCESS_KEY, GITHUB_TOKEN.')
    expect(await bash(dsh, 'echo "$GITHUB_TOKEN"')).toContain('GITHUB_TOKEN was withheld')
    expect(await dsh.call('bash', { command: asking })).toMatchObject({ code: 'denied' })
  })

  test('are passed to one command by a yes', async () => {
    const dsh = await startDsh({ env, plugins: [attended], config: { permissions: { allow: ['Bash'] } } })
    const calls = [asking, lengths].map((command) => ({ calls: [['bash', { command }]] }))
    const { questions } = await dsh.run('Go.', ...calls, { text: 'Done.' })
    const control = dsh.ctx.get('control')
    await control.answer(dsh.agent.id, questions[0].seq, { allow: true })
    await control.resume(dsh.agent.id)
    await control.whenIdle(dsh.agent.id)
    expect(dsh.results().map(({ text }) => text)).toEqual(['13 0 0\n', '0 0 0\n'])
  })

  test('are passed on by passEnv, though never a provider’s key, and stay redacted', async () => {
    const dsh = await startDsh({ env, config: { permissions: { passEnv: ['G*'] } } })
    expect(await bash(dsh, `${lengths} $GITHUB_TOKEN`)).toBe('13 0 0 [redacted:GITHUB_TOKEN]\n')
  })

  test('are not passed on by an untrusted project', async () => {
    const files = { 'dsh.yaml': "permissions: { passEnv: ['*'] }" }
    expect(await bash(await startDsh({ env, files, flags: { trust: undefined } }), lengths)).toBe('0 0 0\n')
  })

  test('still reach hooks and the user’s own commands', async () => {
    const hooks = { PreToolUse: [{ hooks: [{ type: 'command', command: `${lengths} > seen` }] }] }
    const dsh = await startDsh({ env, files: { '.claude/settings.json': JSON.stringify({ hooks }) } })
    await bash(dsh, 'true')
    await dsh.ctx.get('control').shell(dsh.agent.id, lengths)
    expect([dsh.get('seen'), dsh.events('control/shell')[0].output]).toEqual(['13 13 0\n', '13 13 0'])
  })
})

test('histories and registry logins are hidden, wherever variables move them', async () => {
  const folders = makeFolders()
  const files = ['.m2/settings.xml', '.python_history', 'data/fish/fish_history', 'gradle/gradle.properties', 'psql']
  for (const name of files) folders.put(join(folders.home, name), 'PRIVATE')
  const moved = { XDG_DATA_HOME: 'data', GRADLE_USER_HOME: 'gradle', PSQL_HISTORY: 'psql' }
  const env = Object.fromEntries(Object.entries(moved).map(([name, path]) => [name, join(folders.home, path)]))
  const dsh = await startDsh({ folders, env })
  for (const name of files) expect((await dsh.call('read', { path: `~/${name}` })).text).toContain('hidden')
})

describe('a deny with a wildcard holds for commands', () => {
  test('at any depth, in added folders, where its pattern starts, and for files that come later', async () => {
    const names = ['a/b/k.pem', 'node_modules/x/k.pem', 'a/notes', '../added/k.pem', '../home/docs/x.txt', 'a/keys/k']
    const folders = makeFolders({ ...Object.fromEntries(names.map((name) => [name, 'WORD\n'])), open: 'WORD\n' })
    const deny = ['Read(*.pem)', 'Read(notes)', 'Read(~/docs/*.txt)', 'Read(keys/)']
    const dsh = await startDsh({ folders, config: { permissions: { deny, addDirs: ['../added'] } } })
    const search = 'grep -rls WORD . ../added ~/docs; true'
    expect(await bash(dsh, search)).toBe('./open\n')
    dsh.put('later/new.pem', 'WORD\n')
    rmSync(join(dsh.cwd, 'a/b'), { recursive: true })
    expect(await bash(dsh, search)).toBe('./open\n')
  })

  test('without git taking a hidden file for an emptied one', async () => {
    const dsh = await startDsh({
      files: { 'a/k.pem': 'WORD', b: '1' },
      config: { permissions: { deny: ['Read(*.pem)'] } },
    })
    const git = (line) => execFileSync('bash', ['-ec', line], { cwd: dsh.cwd, env: dsh.env, encoding: 'utf8' })
    git('git init -q; git config user.name A; git config user.email a@example.org; git add .; git commit -qm 1')
    await bash(dsh, 'echo 2 > b; git commit -qam 2')
    expect(git('git show HEAD:a/k.pem')).toBe('WORD')
  })

  test('that would change a file', async () => {
    const dsh = await startDsh({ files: { 'a/x.lock': 'old' }, config: { permissions: { deny: ['Edit(*.lock)'] } } })
    await bash(dsh, 'find . -type f | xargs truncate -s 0')
    expect(dsh.get('a/x.lock')).toBe('old')
  })

  test('or else they are refused, with the rule named', async () => {
    const files = Object.fromEntries(Array.from({ length: 1001 }, (_, at) => [`k/${at}.pem`, '']))
    const dsh = await startDsh({ files, config: { permissions: { deny: ['Read(*.pem)', 'Read(*.key)'] } } })
    const { code, text } = await dsh.call('bash', { command: 'touch ran' })
    expect([code, dsh.has('ran')]).toEqual(['too-many-files', false])
    expect(text).toMatch(/deny Read\(\*\.pem\) \([^)]*\), because over 1000 files match/)
  })
})
