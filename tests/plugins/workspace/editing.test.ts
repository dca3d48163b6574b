// Several edits in one call, look-alike text, and patches.
import { chmodSync, lstatSync, readdirSync, statSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { DshError } from 'dsh'
import { diffOf } from '../../../plugins/frontends/acp/cards.ts'
import { familiesOf } from '../../../plugins/providers/catalog/shipped.ts'
import { parsePatch } from '../../../plugins/workspace/fs/patch-format.ts'
import { applyHunks } from '../../../plugins/workspace/fs/patch-hunks.ts'
import { replace } from '../../../plugins/workspace/fs/replace.ts'
import { startDsh } from '../../support/harness.ts'
import { outcome } from '../../support/property.ts'

const change = (old_string, new_string) => ({ old_string, new_string })
const envelope = (...parts) => `*** Begin Patch\n${parts.join('\n')}\n*** End Patch`
const update = (path, from, to) => `*** Update File: ${path}\n@@\n-${from}\n+${to}`

async function workspace(files, config = {}, env) {
  const models = { gpt: { dialect: { applyPatch: true } }, other: {} }
  const providers = { lab: { api: 'scripted', baseUrl: 'http://127.0.0.1:1', models } }
  const dsh = await startDsh({ files, env, config: { providers, ...config } })
  await dsh.open()
  const names = () => readdirSync(dsh.cwd, { recursive: true }).sort()
  return { dsh, ...dsh, names, patch: (...parts) => dsh.call('apply_patch', { input: envelope(...parts) }) }
}

describe('edits', () => {
  it('apply in order, with one diff, or not at all', async () => {
    const { call, get } = await workspace({ f: 'ant\r\nbee\r\ncat\r\n' })
    const edit = (...edits) => call('edit', { path: 'f', edits })
    expect((await edit(change('ant', 'x'), change('dog', 'y'))).text).toMatch(/^Edit 2 of 2 failed, so none was made/)
    expect((await edit(change('ant\nbee', 'x'), change('bee\ncat', 'y'))).text).toMatch(/overlaps edit 1/)
    expect((await edit(change('ant', 'bee'), change('bee', 'ant'))).text).toMatch(/result of those before[^]*2 times/)
    expect(get('f')).toBe('ant\r\nbee\r\ncat\r\n')
    const { text, meta } = await edit(change('cat', 'cow\npig'), change('ant', 'ape'), change('pig', 'hen'))
    expect([text, get('f')]).toEqual(['Edited f in 3 places (line 3; line 1; line 4).', 'ape\r\nbee\r\ncow\r\nhen\r\n'])
    expect(meta.diff.match(/^\+\+\+ /gm)).toHaveLength(1)
  })

  it('say when lines end in a lone CR', () => {
    expect(() => replace('a\rb\r', { path: 'f', ...change('a\nb', 'a\nc') })).toThrow(/lone CR/)
  })

  it('take either form, and say what to send', async () => {
    const { call, get } = await workspace()
    await call('edit', {
      path: 'f',
      ...change('', ''),
      edits: [change('', 'a a'), { ...change('a', 'b'), replace_all: true }],
    })
    await call('edit', { path: 'f', ...change('b b', 'c'), edits: [] })
    await call('MultiEdit', { file_path: 'f', edits: [{ oldText: 'c', newText: 'd' }] })
    for (const args of [{}, { edits: [] }, { old_string: 'd' }, { ...change('d', 'e'), edits: [change('d', 'f')] }])
      expect(await call('edit', { path: 'f', ...args })).toMatchObject({
        code: 'bad-arguments',
        text: expect.stringMatching(/Send path/),
      })
    expect(get('f')).toBe('d')
  })
})

describe('look-alikes', () => {
  const edited = (text, from, to) => outcome(() => replace(text, { path: 'f', ...change(from, to) }).after)
  it.each([
    [
      '\tif a {\n\t\tb(1)\n',
      '    if a {\n        b(1)',
      '    if a {\n        if c {\n            b(2)',
      '\tif a {\n\t\tif c {\n\t\t\tb(2)\n',
    ],
    ['  a\n    b\n', '\ta\n\t\tb', '\ta\n\t\t\tb', '  a\n      b\n'],
    ['a  \r\nb\t\r\nc', 'a\nb\nc', 'a\nB\nc', 'a  \r\nB\t\r\nc'],
    [
      'Press “Save” when it’s ready.',
      'Press "Save" when it\'s ready',
      'Press "Open" when it\'s green',
      'Press “Open” when it’s green.',
    ],
    ['1–2\u00a0km… ok', '1-2 km... ok', '1-3 km... fine', '1–3\u00a0km… fine'],
    ['x = fo\u200bo + 1', 'foo + 1', 'foo + 2', 'x = fo\u200bo + 2'],
    ['cafe\u0301 한 1'.normalize('NFD'), 'café 한 1', 'café 한 2', 'café 한 2'.normalize('NFD')],
    ['“a” – b', '"a" - b', '"a" — b', '“a” — b'],
  ])('edits %j in its own characters', (text, from, to, after) =>
    expect(edited(text, from, to)).toEqual({ value: after }),
  )

  it.each([
    ['“a” 1\n”a“ 1\n', '"a" 1', '"a" 2', /lines 1, 2 .*\\u201c[^]*“a” 1/],
    ["s = 'it’s'", "s = 'it's'", "s = 'it' + 'x'", /Copy it exactly:\ns = 'it’s'/],
    ['if a:\n    b\n    c\n', 'if a:\n    b\nc', 'if a:\n    b\nd', /nearest text/],
    ['if a:\n    b\n', 'if a:\n  b', 'if a:\n  b\n  c', /nearest text/],
    ['a\n\tb\n', 'a\n        b', 'a\n        b\n            c', /"\\t" for your/],
    ['x = "a  b"', 'x = "a b"', 'x = "a c"', /nearest text/],
    ['a "b"', 'a “b”', 'a "b"', /already reads/],
  ])('does not guess in %j', (text, from, to, said) => expect(edited(text, from, to).refusal).toMatch(said))
})

describe('hunks', () => {
  const patched = (text, body) =>
    outcome(() => applyHunks(text, parsePatch(envelope('*** Update File: f', body))[0].hunks, 'f').after)
  const classes = 'class A:\n  def f():\n    pass\nclass B:\n  def f():\n    pass\n'
  it.each([
    ['nested headers', classes, '@@ class B\n@@   def f():\n-    pass\n+    go\n', classes.replace(/pass\n$/, 'go\n')],
    ['a header repeated as context', classes, '@@ class A:\n class A:\n+  x = 1', classes.replace('A:', 'A:\n  x = 1')],
    ['an addition under a header', classes, '@@ class B:\n+  x = 1', classes.replace('B:', 'B:\n  x = 1')],
    ['one hunk for each repeat', 'a\nb\na\n', '@@\n-a\n+x\n@@\n-a\n+y', 'x\nb\ny\n'],
    ['the end of the file', 'a\nb\na\n', '-a\n+x\n*** End of File', 'a\nb\nx\n'],
    ['appending, with no last line end', 'a\r\nb', '@@\n+c\n*** End of File', 'a\r\nb\r\nc'],
    ['mixed line ends', 'a\r\nb\nc\r\n', ' a\n-b\n+x\n c', 'a\r\nx\nc\r\n'],
    ["git's headers", 'a\nb\na\n', '--- a/f\n+++ b/f\n@@ -3,1 +3,1 @@\n-a\n+x', 'a\nb\nx\n'],
    ['a header that is not there', 'a\n', '@@ the first part @@\n-a\n+b', 'b\n'],
    ['context with no sign', 'a\n\n  b\nc\n', 'a\n\n  b\n-c\n+d', 'a\n\n  b\nd\n'],
    [
      'hunks out of order, or with shared context',
      'a\nb\nc\nd\n',
      '@@\n-c\n+3\n d\n@@\n d\n+5\n@@\n-a\n+1',
      '1\nb\n3\nd\n5\n',
    ],
    [
      'look-alikes',
      '\tsay(“hi”) \n\tx = 1\n',
      '     say("hi")\n-    x = 1\n+    x = 2\n+        y',
      '\tsay(“hi”) \n\tx = 2\n\t\ty\n',
    ],
  ])('takes %s', (_, text, body, after) => expect(patched(text, body)).toEqual({ value: after }))

  it.each([
    [classes, '-    pass\n+    go', /fits at lines 3, 6/],
    [classes, '@@ def f():\n-    pass\n+    go', /fits at lines 3, 6/],
    ['a\nb\n', '@@ b\n-a\n+x', /not below/],
    ['f:\n “a”\ng:\n "a"\n', '@@ f:\n- "a"\n+ b', /fits at lines 2, 4/],
    ['a\n', '@@\n+x', /does not say where/],
    ['a\nb\nc\n', ' a\n-c\n+x', /none left out/],
    ['first\nsecond\n', ' first\n-secnod\n+x', /no line "secnod"[^]*first\nsecond/],
    ['a\nb\n', '-a\n+x\n@@\n-a\n+y', /another hunk/],
    ['a\n', ' a', /no line that starts/],
  ])('refuses what is not certain in %j: %j', (text, body, said) => expect(patched(text, body).refusal).toMatch(said))

  it('reads a patch in its wrappers, and refuses one that is cut short or in another format', () => {
    const plain = envelope('*** Add File: a b\n+x\n\n+y')
    const forms = [
      `%%bash\napply_patch <<"EOF"\n${plain}\nEOF\n`,
      `\`\`\`diff\n${plain}\n\`\`\``,
      plain.replaceAll('\n', '\r\n'),
      plain.replace('*** End', '+*** End'),
    ]
    for (const form of forms) expect(parsePatch(form)).toEqual([{ kind: 'add', path: 'a b', content: 'x\n\ny\n' }])
    for (const form of [
      '',
      plain.slice(0, -13),
      '--- a/f\n+++ b/f\n@@\n-a',
      `cd d\n${plain}`,
      envelope('*** Add File: a\nx'),
    ])
      expect(outcome(() => parsePatch(form)).refusal).toMatch(/^Nothing was changed/)
  })
})

describe('apply_patch', () => {
  it('adds, deletes, moves and edits, in any encoding, and a rewind takes it back', async () => {
    const wide = (text) => Buffer.from(`\ufeff${text}`, 'utf16le')
    const { dsh, patch, call, get, names, cwd } = await workspace({
      run: 'a\n',
      gone: 'x\n',
      wide: wide('é\r\n'),
      real: 'r\n',
    })
    chmodSync(join(cwd, 'run'), 0o755)
    symlinkSync('real', join(cwd, 'link'))
    const before = names()
    const parts = [
      '*** Update File: run\n*** Move to: bin/run\n-a\n+b',
      '*** Delete File: gone',
      '*** Add File: new\n+n',
    ]
    const { text, meta } = await patch(
      ...parts,
      update('wide', 'é', '漢'),
      update('link', 'r', 's'),
      update('real', 's', 't'),
    )
    expect(text).toBe('Moved run to bin/run, and edited it.\nDeleted gone.\nCreated new.\nEdited wide.\nEdited link.')
    expect(names()).toEqual(['bin', 'bin/run', 'link', 'new', 'real', 'wide'])
    expect([get('bin/run'), get('real'), get('wide', null)]).toEqual(['b\n', 't\n', wide('漢\r\n')])
    expect([statSync(join(cwd, 'bin/run')).mode & 0o777, lstatSync(join(cwd, 'link')).isSymbolicLink()]).toEqual([
      0o755,
      true,
    ])
    const paths = new Map(['run', 'bin/run', 'gone', 'new', 'wide', 'link'].map((name) => [name, `/w/${name}`]))
    expect(diffOf(meta.diff, paths).content.map(({ path }) => path)).toEqual([
      '/w/bin/run',
      '/w/gone',
      '/w/new',
      '/w/wide',
      '/w/link',
    ])
    expect((await call('write', { path: 'bin/run', content: 'c' })).isError).toBe(false)
    for (const _ of ['write', 'patch']) await dsh.ctx.get('control').send(dsh.agent.id, '/rewind yes')
    expect([names(), get('run'), get('gone'), get('real')]).toEqual([before, 'a\n', 'x\n', 'r\n'])
  })

  it('changes nothing if a part does not fit, or if a write fails', async () => {
    const { dsh, patch, get, names } = await workspace({ a: 'a\n', b: 'b\n', c: 'c\n', d: 'd\n' })
    const parts = [
      update('a', 'a', 'A'),
      '*** Delete File: b',
      '*** Update File: c\n*** Move to: b',
      '*** Add File: n\n+n',
    ]
    expect((await patch(...parts, update('d', 'x', 'y'))).text).toMatch(/^No file was changed[^]*Hunk 1 of 1 in d/)
    const fs = dsh.ctx.get('fs')
    const { write } = fs
    fs.write = (agent, path, ...rest) =>
      path.endsWith('/d') ? Promise.reject(new DshError('disk-full', 'Full.')) : write(agent, path, ...rest)
    expect((await patch(...parts, update('d', 'd', 'D'))).text).toBe('No file was changed. Full.')
    expect(names().map((name) => name + get(name))).toEqual(['aa\n', 'bb\n', 'cc\n', 'dd\n'])
    await patch(...parts)
    expect(names().map((name) => name + get(name))).toEqual(['aA\n', 'bc\n', 'dd\n', 'nn\n'])
  })

  it('does not destroy what the model has not seen', async () => {
    const { patch, call, get, put, cwd } = await workspace({ a: 'a\r\n', b: 'b\n' })
    symlinkSync('b', join(cwd, 'link'))
    expect((await patch('*** Add File: a\n+x')).code).toBe('unread')
    expect((await patch('*** Update File: a\n*** Move to: b')).code).toBe('exists')
    expect((await patch('*** Delete File: link')).text).toMatch(/symbolic link/)
    await call('read', { path: 'b' })
    put('b', 'b\nmine\n')
    expect((await patch(update('b', 'b', 'c'))).text).toMatch(/changes that you have not read/)
    for (const part of ['*** Delete File: b', '*** Add File: b\n+x']) expect((await patch(part)).code).toBe('changed')
    await patch('*** Delete File: a', '*** Add File: a\n+x')
    expect([get('a'), get('b')]).toEqual(['x\r\n', 'c\nmine\n'])
  })

  it('is judged by every path, by plan mode, and for markers of secrets', async () => {
    const permissions = { deny: ['Edit(./locked)', 'Read(./private)'] }
    const env = { MY_TOKEN: 'kq83Hs0aPzL2mXv91RtB' }
    const { dsh, patch, call, names } = await workspace(
      { a: 'a\n', private: 'p\n', key: env.MY_TOKEN },
      { permissions },
      env,
    )
    const marker = (await call('read', { path: 'key' })).text.slice(2)
    const moves = [
      'a\n*** Move to: locked',
      'private\n*** Move to: open',
      'a\n*** Move to: .git/hooks/pre-commit',
      'a\n*** Move to: ~/out',
    ]
    for (const part of [...moves.map((move) => `*** Update File: ${move}`), `*** Add File: m\n+${marker}`])
      expect((await patch('*** Add File: n\n+n', part)).code, part).toBe('denied')
    await dsh.ctx.get('control').send(dsh.agent.id, '/plan')
    expect((await patch('*** Delete File: a')).text).toMatch(/plan mode/)
    expect(names()).toEqual(['a', 'key', 'private'])
  })

  it.each(['deny', 'ask'])('adds no file against a bare Write under %s', async (effect) => {
    const { patch, get, has } = await workspace({ a: 'a\n' }, { permissions: { [effect]: ['Write'] } })
    await patch(update('a', 'a', 'b'))
    expect((await patch(update('a', 'b', 'c'), '*** Add File: n\n+n')).text).toContain(`${effect} rule Write`)
    expect([get('a'), has('n')]).toEqual(['b\n', false])
  })

  it("goes by the number in git's header, and not only by the function that it names", async () => {
    const { patch, get } = await workspace({ f: 'def f():\n  a()\n  b()\n  a()\n' })
    expect((await patch('*** Update File: f\n@@ -3,0 +4 @@ def f():\n+  c()')).text).toMatch(/does not say where/)
    await patch('*** Update File: f\n@@ -4 +4 @@ def f():\n-  a()\n+  z()')
    expect(get('f')).toBe('def f():\n  a()\n  b()\n  z()\n')
  })

  it('does not put a hunk with no context under another function than the one that it names', async () => {
    const { patch, get } = await workspace({ f: 'def a():\n  return 1\n' })
    expect((await patch('*** Update File: f\n@@ def c():\n-  return 1\n+  return 3')).text).toMatch(/not in the file/)
    expect(get('f')).toBe('def a():\n  return 1\n')
  })

  it('is offered in place of edit to the models that know it', async () => {
    const { dsh, model } = await workspace()
    for (const [id, tool] of [
      ['gpt', 'apply_patch'],
      ['other', 'edit'],
      ['gpt', 'apply_patch'],
    ]) {
      await dsh.ctx.get('control').send(dsh.agent.id, `/model lab/${id}`)
      await dsh.run('Go.', { text: 'Done.' })
      expect(
        model.requests
          .at(-1)
          .tools.map(({ name }) => name)
          .filter((name) => /edit|patch/.test(name)),
      ).toEqual([tool])
    }
    const knows = (id) => familiesOf(id, 'openai-chat').some(({ dialect }) => dialect?.applyPatch)
    const trained = [
      'gpt-4.1-mini',
      'gpt-5.2-codex',
      'openai/gpt-6-luna',
      '~openai/gpt-sol-latest',
      'o3',
      'codex-mini-latest',
    ]
    expect([...trained, 'gpt-4o', 'openai/gpt-oss-120b', 'claude-opus-5-5', 'o1'].filter(knows)).toEqual(trained)
  })

  it.each([
    [{ plugins: { 'tool-edit': false } }, undefined, false],
    [{ permissions: { deny: ['MultiEdit'] } }, undefined, false],
    [{}, { without: ['edit'] }, false],
    [{}, { tools: ['read', 'bash'] }, false],
    [{}, { tools: ['edit(src/**)'] }, true],
  ])('is withheld with edit: %j %j', async (config, role, inSource) => {
    const { dsh, patch, has } = await workspace({}, config)
    if (role) dsh.agent.session.append(dsh.ctx, 'subagent/role', { role: { name: 'r', ...role } })
    for (const path of ['a', 'src/a']) await patch(`*** Add File: ${path}\n+x`)
    expect([has('a'), has('src/a')]).toEqual([false, inSource])
  })

  it('runs when it is sent to bash, or says that it is a tool', async () => {
    const { call, get } = await workspace({ 'd/a': 'a\n' })
    const command = (to) => `cd d && apply_patch <<'EOF'\n${envelope(update('a', 'a', to))}\nEOF\n`
    expect((await call('bash', { command: `${command('b')}echo more` })).text).toMatch(/is a tool, not a program/)
    expect(await call('bash', { command: command('$HOME') })).toMatchObject({
      name: 'apply_patch',
      text: 'Edited d/a.',
    })
    await call('apply_patch', { patch: envelope(update('d/a', '$HOME', 'c')) })
    expect(get('d/a')).toBe('c\n')
  })
})

describe('hooks', () => {
  const on = (matcher, command) => ({ matcher, hooks: [{ command }] })
  const heard = (text) => text.trim().split('\n').map(JSON.parse)

  it('see each file of a patch, and can block all of it', async () => {
    const hooks = {
      PreToolUse: [on('Edit|Write', '! grep -q FORBIDDEN || exit 2')],
      PostToolUse: [on('Edit|Write', 'cat >> ../post')],
    }
    const { patch, get, cwd } = await workspace({ a: 'a\n', b: 'b\n' }, { hooks })
    expect((await patch(update('a', 'a', 'x'), '*** Add File: n\n+FORBIDDEN')).code).toBe('denied')
    await patch(update('a', 'a', 'x'), '*** Add File: n\n+n', '*** Update File: b\n*** Move to: c')
    expect(heard(get('../post'))).toMatchObject([
      { tool_name: 'Edit', tool_input: { file_path: `${cwd}/a`, ...change('a', 'x') } },
      { tool_name: 'Write', tool_input: { file_path: `${cwd}/n`, content: 'n\n' } },
      { tool_input: { file_path: `${cwd}/b`, deleted: true } },
      { tool_input: { file_path: `${cwd}/c`, moved_from: `${cwd}/b` } },
    ])
  })

  it('approve a patch only by allowing each file', async () => {
    const allow = `if grep -q 'free'; then echo '{"hookSpecificOutput":{"permissionDecision":"allow"}}'; fi`
    const hooks = {
      PermissionRequest: [
        on('Write', allow.replace('"permissionDecision":"allow"', '"decision":{"behavior":"allow"}')),
      ],
    }
    const { patch, names } = await workspace({}, { hooks, permissions: { ask: ['Edit'] } })
    await patch('*** Add File: free1\n+x', '*** Add File: other\n+x')
    await patch('*** Add File: free2\n+x', '*** Add File: free3\n+x')
    expect(names()).toEqual(['free2', 'free3'])
  })

  it('see several edits as MultiEdit if they ask for that, and otherwise as Edit', async () => {
    const hooks = { PreToolUse: [on('Edit|Write', 'cat >> ../edit'), on('MultiEdit', 'cat >> ../multi')] }
    const { call, get, cwd } = await workspace({ f: 'a b' }, { hooks })
    const edits = [change('a', 'x'), change('b', 'y')]
    await call('edit', { path: 'f', edits })
    await call('edit', { path: 'f', ...change('x', 'z') })
    expect(heard(get('../multi'))).toMatchObject([
      { tool_name: 'MultiEdit', tool_input: { file_path: `${cwd}/f`, edits } },
    ])
    expect(heard(get('../edit')).map(({ tool_name, tool_input }) => [tool_name, tool_input.new_string])).toEqual([
      ['Edit', 'x\ny'],
      ['Edit', 'z'],
    ])
  })
})
