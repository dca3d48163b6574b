import fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import { Schema } from 'dsh'
import { editNotebook } from '../../../plugins/workspace/documents/notebook-edit.ts'
import { Notebook } from '../../../plugins/workspace/documents/notebook-view.ts'
import { startDsh } from '../../support/harness.ts'
import { images } from '../../support/provider-images.ts'

const lines = (text) => (text ? text.split(/(?<=\n)/) : [])
const printed = (text) => ({ name: 'stdout', output_type: 'stream', text: lines(text) })
const shown = (data) => ({ data, metadata: {}, output_type: 'display_data' })
const prose = (id, text) => ({ cell_type: 'markdown', id, metadata: {}, source: lines(text) })
const code = (id, text, ...outputs) => ({
  cell_type: 'code',
  execution_count: outputs.length ? 1 : null,
  id,
  metadata: {},
  outputs,
  source: lines(text),
})
const notebook = (cells, minor = 5) => ({ cells, metadata: { name: 'birds' }, nbformat: 4, nbformat_minor: minor })
const saved = (...args) => `${JSON.stringify(notebook(...args), null, 1)}\n`

const [A, B, C] = [
  prose('a', '# Birds'),
  code('b', 'bird = "heron"\nprint(bird)', printed('heron\n')),
  code('c', 'count = 2\ncount', shown({ 'text/plain': ['2'] })),
]

async function workspace(text = saved([A, B, C])) {
  const dsh = await startDsh({ files: { 'n.ipynb': text } })
  const path = 'n.ipynb'
  return {
    dsh,
    text: () => dsh.get(path),
    cells: () => JSON.parse(dsh.get(path)).cells,
    read: (range) => dsh.call('read', { path, ...range }),
    edit: (from, to, more) => dsh.call('edit', { path, old_string: from, new_string: to, ...more }),
  }
}

describe('reading', () => {
  it('shows cells and outputs, and the JSON to whoever names an encoding', async () => {
    const { read } = await workspace()
    const { text } = await read()
    expect(text.replace(/^\d+\t/gm, '').split('\n[A notebook of 3 cells')[0]).toBe(
      '# %% [markdown] cell a\n# Birds\n# %% [code] cell b\nbird = "heron"\nprint(bird)\n#> heron\n' +
        '# %% [code] cell c\ncount = 2\ncount\n#> 2',
    )
    expect((await read({ offset: 4, limit: 1 })).text).toMatch(/^4\tbird = "heron"\n.*offset=5/)
    expect((await read({ encoding: 'utf-8' })).text).toContain('"nbformat": 4')
  })

  it('bounds outputs, has no base64, and shows a picture on request', async () => {
    const [png, noise] = [images().png, 'QUJD'.repeat(5000)]
    const error = { output_type: 'error', ename: 'E', evalue: '', traceback: ['\x1b[31mKeyError\x1b[0m: 7'] }
    const { read, edit, dsh, cells } = await workspace(
      saved([
        code('a', 'plot()', shown({ 'image/png': png.toString('base64'), 'text/plain': '<Figure>' })),
        code('b', 'loop()', printed(`first\n${'again\n'.repeat(9000)}1%\r50%\r100%\n`), error),
        code('c', 'html()', shown({ 'text/html': `<img src="data:image/png;base64,${noise}"> x` })),
        prose('d', `![old](data:image/png;base64,${noise})`),
      ]),
    )
    const { text, content } = await read()
    expect(content).toHaveLength(1)
    expect(text.length).toBeLessThan(1500)
    expect(text).toMatch(/3\t#> \[Picture: image\/png\][^]*#> first[^]*lines left out[^]*#> 100%\n\d+\t#> KeyError: 7/)
    const [, picture] = (await read({ offset: 3, limit: 1 })).content
    expect(Buffer.from(await dsh.agent.session.readBlob(picture.blob))).toEqual(png)
    await edit('![old]', '![new]')
    expect(cells()[3].source).toEqual([`![new](data:image/png;base64,${noise})`])
  })

  it('treats a broken notebook as text, so that it can be mended', async () => {
    const { read, edit, text } = await workspace(`<<<<<<< ours\n${saved([A])}`)
    expect((await read()).text).toMatch(/^1\t<<<<<<< ours/)
    await edit('<<<<<<< ours\n', '')
    expect(text()).toBe(saved([A]))
  })
})

describe('editing', () => {
  const fresh = (cell) => ({ ...cell, id: expect.stringMatching(/^[\da-f]{8}$/) })
  const egret = code('b', 'bird = "egret"\nprint(bird)')
  it.each([
    ['changes a source, though its output has the same word', 'heron', 'egret', [A, egret, C]],
    ['takes outputs as context', '"heron"\nprint(bird)\n#> heron', '"egret"\nprint(bird)\n#> heron', [A, egret, C]],
    ['keeps a backslash', 'print(bird)', "print('\\n')", [A, code('b', `bird = "heron"\nprint('\\n')`), C]],
    ['adds after a cell', 'print(bird)', 'print(bird)\n\n# %% [markdown]\nTall.', [A, B, fresh(prose('', 'Tall.')), C]],
    ['adds at the start', '# %% [markdown]', '# %% [code]\nx\n\n# %% [markdown]', [fresh(code('', 'x')), A, B, C]],
    ['deletes a cell', '# %% [code] cell c\ncount = 2\ncount', '', [A, B]],
    ['deletes a cell with its output', '# %% [code] cell c\ncount = 2\ncount\n#> 2\n', '', [A, B]],
    ['makes code into prose', '[code] cell c', '[markdown] cell c', [A, B, prose('c', 'count = 2\ncount')]],
    ['makes prose into code', '[markdown] cell a', '[code] cell a', [code('a', '# Birds'), B, C]],
    ['splits a cell', '2\ncount', '2\n# %% [code]\ncount', [A, B, code('c', 'count = 2'), fresh(code('', 'count'))]],
    ['edits the JSON', 'bird = \\"heron\\"', 'bird = \\"egret\\"', [A, { ...B, source: egret.source }, C]],
    ['takes escapes for JSON', '= 2', '= \\"2\\"', [A, B, { ...C, source: ['count = "2"\n', 'count'] }]],
  ])('%s', async (_, from, to, expected) => {
    const { edit, cells, text } = await workspace()
    expect((await edit(from, to)).isError).toBe(false)
    expect(cells()).toEqual(expected)
    expect(text()).toBe(saved(expected.map((cell, at) => ({ ...cell, id: cells()[at].id }))))
  })

  it("replaces all in the sources, and not in a cell's id or output", async () => {
    const { edit, text } = await workspace(saved([code('0df1', 'df = 1'), code('x', 'y', printed('df'))]))
    await edit('df', 'table', { replace_all: true })
    expect(text()).toBe(saved([code('0df1', 'table = 1'), code('x', 'y', printed('df'))]))
  })

  it('says what became of the cells, and shows a diff of them', async () => {
    const result = await (await workspace()).edit('heron', 'egret')
    expect(result.text).toBe('Edited n.ipynb (line 4). Changed cell b. Cleared the outputs of cell b.')
    expect(result.meta.diff).toContain('-bird = "heron"\n+bird = "egret"\n print(bird)\n-#> heron')
  })

  it('refuses what would damage the notebook, or be lost', async () => {
    const { edit, text } = await workspace()
    for (const [from, to, said] of [
      ['[code] cell c', '[python] cell c', 'code, markdown or raw'],
      ['#> 2', '#> 3', 'outputs'],
      ['#> 2\n', '', 'clear-output'],
      ['# Birds\n', '# Fish', 'line break'],
      ['# %% [markdown] cell a\n', '', 'in no cell'],
      ['"nbformat": 4,', '"nbformat": 4', 'valid JSON'],
      ['count', 'total', 'lines 8, 9'],
      ['stork', 'crane', 'not found'],
    ]) {
      expect(await edit(from, to), from).toMatchObject({ isError: true, text: expect.stringContaining(said) })
    }
    expect(text()).toBe(saved([A, B, C]))
  })

  it('keeps cells that have no ids apart, even if the model renumbers them', async () => {
    const [a, b, c] = [A, B, C].map((cell) => ({ ...cell, id: undefined }))
    const { edit, text } = await workspace(saved([a, b, c], 2))
    const result = await edit('# %% [code] cell 2', '# %% [code] cell 2\nx\n# %% [code] cell 3')
    expect(result.text).toContain('Added cell 2. The cells have new numbers.')
    expect(text()).toBe(saved([a, code(undefined, 'x'), b, c], 2))
  })

  it.each([
    ['one line', (json) => JSON.stringify(json)],
    ['tabs and CRLF', (json) => JSON.stringify(json, null, '\t').replaceAll('\n', '\r\n')],
    ['a byte-order mark', (json) => `\ufeff${JSON.stringify(json, null, 2)}`],
    ['escapes', (json) => JSON.stringify(json, null, 1).replaceAll('é', '\\u00e9').replaceAll('<', '\\u003c')],
  ])('keeps the layout of a file with %s', async (_, print) => {
    const cell = (word) => ({ source: ['é < 1\n', word], metadata: { z: 'NUMBER', 7: 1 }, cell_type: 'raw', id: 'x' })
    const file = (word) => print(notebook([cell(word), B])).replace('"NUMBER"', '1.0')
    const { edit, text } = await workspace(file('old'))
    await edit('old', 'été')
    expect(text()).toBe(file('été'))
  })

  it('writes cells as read shows them, to a new notebook too, and refuses other text', async () => {
    const { dsh, read, cells } = await workspace()
    const write = (path, content) => dsh.call('write', { path, content })
    const content = '# %% [code] cell b\nbird = "heron"\nprint(bird)\n# %% [markdown]\nEnd\n'
    expect((await write('n.ipynb', content)).code).toBe('unread')
    await read()
    expect((await write('n.ipynb', 'print(1)')).code).toBe('bad-notebook')
    await write('n.ipynb', content)
    expect(cells()).toEqual([B, fresh(prose('', 'End'))])
    await write('new.ipynb', '# %% [code]\nx\n')
    await dsh.call('edit', { path: 'other.ipynb', old_string: '', new_string: '# %% [code]\nx\n' })
    for (const name of ['new.ipynb', 'other.ipynb'])
      expect(JSON.parse(dsh.get(name))).toMatchObject({ nbformat: 4, cells: [fresh(code('', 'x'))] })
  })

  it('is undone by a rewind', async () => {
    const { dsh, edit, text } = await workspace()
    await edit('heron', 'egret')
    await dsh.ctx.get('control').send(dsh.agent.id, '/rewind 1 yes')
    expect(text()).toBe(saved([A, B, C]))
  })

  it('takes a patch of the cells', async () => {
    const { dsh, cells } = await workspace()
    const hunk = '@@\n # %% [code] cell b\n-bird = "heron"\n+bird = "egret"\n print(bird)'
    await dsh.call('apply_patch', { input: `*** Begin Patch\n*** Update File: n.ipynb\n${hunk}\n*** End Patch` })
    expect(cells()).toEqual([A, egret, C])
  })

  it('gives a program the JSON, and takes its edits as JSON', async () => {
    const { dsh, cells } = await workspace()
    const tools = dsh.ctx.get('tools')
    tools.register({
      name: 'program',
      description: 'Edits and reads.',
      parameters: Schema.object({}),
      async execute(_args, parent) {
        const args = { path: 'n.ipynb', old_string: '# Birds', new_string: '# Birds\\nTall' }
        await tools.runNested(parent, { id: 'e', name: 'edit', args })
        return tools.runNested(parent, { id: 'r', name: 'read', args: { path: 'n.ipynb' } })
      },
    })
    expect(JSON.parse((await dsh.call('program')).text).cells).toEqual(cells())
    expect(cells()[0].source).toEqual(['# Birds\nTall'])
  })

  it('changes only the cell that is edited, whatever the sources hold', () => {
    const piece = fc.constantFrom(
      '\n',
      '\r\n',
      '# %% [code] cell 1',
      '# %%% [raw]',
      '#> 1',
      '#1> ',
      ' ',
      '"',
      '\\',
      '😀',
    )
    const source = fc.array(piece, { maxLength: 6 }).map((pieces) => pieces.join(''))
    fc.assert(
      fc.property(source, source, source, (before, around, after) => {
        const cells = (middle) => [code('a', before, printed('1\n')), middle, prose('c', after)]
        const text = saved(cells(code('b', `${around}OLD${around}`, printed('OLD\n'))))
        const change = (view) => ({ after: view.replace('OLD', 'NEW') })
        const made = editNotebook(text, change, { name: 'n.ipynb', program: false })
        expect(made.after).toBe(saved(cells(code('b', `${around}NEW${around}`))))
        expect(made.shown.after).toBe(Notebook.from(made.after).view())
      }),
    )
  })
})
