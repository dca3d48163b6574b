// PDFs, images and notebooks that other programs make, and check.
import { execFileSync, spawnSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { truncateSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { deflateSync } from 'node:zlib'
import { describe, expect, it, onTestFinished } from 'vitest'
import { lacksChromium, launchBrowser } from '../support/browser.ts'
import { startDsh } from '../support/harness.ts'
import { rough } from '../support/mcp.ts'
import { images } from '../support/provider-images.ts'

const PYTHON = '/usr/bin/python3'
const lacks = (...argv) => !process.env.CI && spawnSync(argv[0], argv.slice(1)).status !== 0

async function workspace(options) {
  const dsh = await startDsh(options)
  const run = (file, args, input) =>
    execFileSync(file, args, { cwd: dsh.cwd, env: dsh.env, input, encoding: 'utf8', stdio: 'pipe' })
  return {
    dsh,
    read: (path, range) => dsh.call('read', { path, ...range }),
    python: (script) => run(PYTHON, ['-'], script),
    gs: (name, script, ...flags) => run('gs', ['-q', '-sDEVICE=pdfwrite', '-o', name, ...flags, '-'], script),
  }
}

/** With no cross-reference table, which readers rebuild. */
function handMade(font, stream, filter = '') {
  return Buffer.from(
    `%PDF-1.4\n1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj\n2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 300 200]/Contents 4 0 R/Resources<</Font<</F ${font}>>>>
/Annots[<</Subtype/Widget/FT/Tx/T(bird)/V(heron)/Rect[0 0 9 9]>>]>> endobj
4 0 obj <</Length ${stream.length}${filter}>> stream\n${stream}\nendstream endobj\ntrailer <</Root 1 0 R>>\n`,
    'latin1',
  )
}

describe.skipIf(lacks('gs', '--version'))('PDFs, given Ghostscript', () => {
  const say = (text, y = 700) => `/Helvetica 9 selectfont 20 ${y} moveto (${text}) show\n`

  it('pages through a long one with nothing lost', async () => {
    const { read, gs } = await workspace()
    const wanted = Array.from({ length: 1200 }, (_, n) => `Line ${n} says that herons wade at dawn and at dusk`)
    gs('a.pdf', wanted.map((line, n) => say(line, 700 - (n % 40) * 12) + (n % 40 === 39 ? 'showpage\n' : '')).join(''))
    const seen = []
    for (let offset = 1; offset;) {
      const { text } = await read('a.pdf', { offset })
      expect(Buffer.byteLength(text)).toBeLessThan(33_000)
      seen.push(...text.match(/^Line.*/gm))
      offset = Number(/offset=(\d+)/.exec(text)?.[1])
    }
    expect(seen).toEqual(wanted)
    expect((await read('a.pdf', { offset: 2, limit: 1 })).text).toMatch(/^\[Page 2\]\nLine 40 [^[]*\[.*30 pages.*=3\]$/)
    expect((await read('a.pdf', { offset: 31 })).code).toBe('bad-offset')
  })

  it('answers briefly for one that is scanned, encrypted, damaged or huge', async () => {
    const { read, gs, dsh } = await workspace()
    const page = `${say('Herons')} showpage\n`
    gs('scan.pdf', page.repeat(3), '-sDEVICE=pdfimage8', '-r30')
    gs('locked.pdf', page, '-sOwnerPassword=a', '-sUserPassword=b')
    gs('no-copying.pdf', page, '-sOwnerPassword=a', '-dPermissions=-64')
    dsh.put('noise.pdf', Buffer.concat([Buffer.from('%PDF-1.5\n'), randomBytes(9000)]))
    dsh.put('huge.pdf', '%PDF-1.5\n')
    truncateSync(join(dsh.cwd, 'huge.pdf'), 101 << 20)
    expect((await read('scan.pdf')).text).toMatch(/^\[Pages 1-3: no text\]\n\n.*scan/)
    expect((await read('no-copying.pdf')).text).toContain('Herons')
    expect((await read('locked.pdf')).code).toBe('encrypted')
    expect((await read('noise.pdf')).code).toBe('damaged')
    expect((await read('huge.pdf')).code).toBe('too-large')
  })

  it("keeps code's indentation", async () => {
    const { read, gs } = await workspace()
    gs('a.pdf', '/Courier 10 selectfont 20 700 moveto (if ready:) show 44 688 moveto (launch) show showpage')
    expect((await read('a.pdf')).text).toContain('\nif ready:\n    launch\n')
  })

  it('fetches one', async () => {
    const { dsh, gs } = await workspace({ config: { permissions: { allow: ['WebFetch(domain:127.0.0.1)'] } } })
    gs('a.pdf', `${say('Herons')} showpage`)
    const server = createServer((_, response) => response.end(dsh.get('a.pdf', null))).listen(0, '127.0.0.1')
    onTestFinished(() => void server.close())
    await once(server, 'listening')
    const { text } = await dsh.call('web_fetch', { url: `http://127.0.0.1:${server.address().port}/a` })
    expect(text).toMatch(/<web-content>\s*\[Page 1\]\nHerons/)
  })
})

it.skipIf(lacksChromium)("reads what Chromium prints, and a table's columns", async () => {
  const { read, dsh } = await workspace()
  const browser = await launchBrowser()
  onTestFinished(() => browser.close())
  const page = await browser.newPage()
  const table = '<table cellpadding=20 style="break-before: page"><tr><td>grey heron<td>12</table>'
  await page.setContent(`<p>The office’s café. Цапля.${table}`)
  dsh.put('a.pdf', await page.pdf())
  expect((await read('a.pdf')).text).toContain('[Page 1]\nThe office’s café. Цапля.\n\n[Page 2]\ngrey heron  12\n')
})

it('reads Japanese in a font that is not embedded, and a filled form', async () => {
  const system = '/CIDSystemInfo<</Registry(Adobe)/Ordering(Japan1)/Supplement 2>>'
  const descendant = `<</Subtype/CIDFontType0/BaseFont/Ryumin-Light${system}/FontDescriptor<</FontName/Ryumin-Light>>>>`
  const font = `<</Subtype/Type0/BaseFont/Ryumin-Light/Encoding/90ms-RKSJ-H/DescendantFonts[${descendant}]>>`
  const { read } = await workspace({ files: { a: handMade(font, 'BT /F 12 Tf 20 100 Td <93fa967b8cea> Tj ET') } })
  expect((await read('a')).text).toContain('日本語\n[Field bird: heron]')
})

it('stops a PDF that inflates without end', async () => {
  // Two bytes of run-length code make 128.
  const stream = deflateSync(Buffer.alloc(60 << 20, '\x81 ', 'latin1')).toString('latin1')
  const { read } = await workspace({ files: { a: handMade('<<>>', stream, '/Filter[/FlateDecode/RunLengthDecode]') } })
  expect((await read('a')).code).toBe('too-large')
})

it('refuses an image bomb by its header, and says that a large image is damaged', async () => {
  const { read } = await workspace({ files: { bomb: images(60_000, 60_000).png, bad: images(3000, 3000).png } })
  expect(await read('bomb')).toMatchObject({ code: 'too-large', text: expect.stringContaining('60000x60000') })
  expect((await read('bad')).code).toBe('damaged')
})

describe.skipIf(lacks(PYTHON, '-c', 'import PIL'))('images, given Pillow', () => {
  const PILLOW = 'import os\nfrom PIL import Image, ImageOps, ImageChops, ImageStat\n'
  const keep = async ({ agent, put }, name, content) =>
    put(name, await agent.session.readBlob(content.find(({ blob }) => blob).blob))

  it('scales and turns each type as Pillow does', async () => {
    const { read, python, dsh } = await workspace()
    const names = ['2.jpg', '3.jpg', '4.jpg', '5.jpg', '6.jpg', '7.jpg', '8.jpg', '6.png', '8.webp', '1.gif']
    python(`${PILLOW}
image = Image.new('RGB', (2400, 120), 'white')
image.paste('red', (0, 0, 1200, 60)); image.paste('blue', (0, 60, 600, 120))
for name in ${JSON.stringify(names)}:
    exif = Image.Exif(); exif[0x112] = int(name[0]); image.save(name, exif=exif)`)
    for (const name of names) {
      const { text, content } = await read(name)
      expect(text).toContain(name > '5' ? 'from 120x2400 to 100x2000' : 'from 2400x120 to 2000x100')
      await keep(dsh, `${name}.out`, content)
    }
    const worst = python(`${PILLOW}
def error(name):
    got = Image.open(name + '.out').convert('RGB')
    wanted = ImageOps.exif_transpose(Image.open(name)).convert('RGB').resize(got.size)
    return max(ImageStat.Stat(ImageChops.difference(got, wanted)).mean)
print(max(map(error, ${JSON.stringify(names)})))`)
    expect(Number(worst)).toBeLessThan(5)
  })

  it('scales the first frame of an animation', async () => {
    const { read, python } = await workspace()
    python(`${PILLOW}
first, second = (Image.new('RGBA', (2400, 60), colour) for colour in ('#ff000080', 'blue'))
for name in ('a.gif', 'a.webp', 'a.png'): first.save(name, save_all=True, append_images=[second])`)
    for (const name of ['a.gif', 'a.webp', 'a.png']) expect((await read(name)).text).toContain('to 2000x50')
  })

  it('compresses one with too many bytes, on white where it was clear', async () => {
    const { read, python, dsh } = await workspace()
    python(`${PILLOW}
image = Image.frombytes('RGBA', (1200, 1000), os.urandom(4800000))
image.paste((0, 0, 0, 0), (0, 0, 64, 64)); image.save('a.png')`)
    const { text, content } = await read('a.png')
    expect(text).toMatch(/1200x1000, compressed/)
    await keep(dsh, 'out', content)
    expect(dsh.get('out', null).length).toBeLessThan(2 << 20)
    expect(python(`${PILLOW}print(min(Image.open('out').getpixel((9, 9))) > 250)`)).toBe('True\n')
  })

  it("scales an attachment and an MCP server's image", async () => {
    const plugins = { mcp: { config: { waitSeconds: 50 } } }
    const config = { mcpServers: { s: rough() }, permissions: { allow: ['mcp__*'] }, plugins }
    const { python, dsh } = await workspace({ config })
    python(`${PILLOW}Image.frombytes('RGB', (9000, 150), os.urandom(4050000)).save('a.png')`)
    const data = dsh.get('a.png', 'base64')
    const result = await dsh.call('mcp__s__reply', { content: [{ type: 'image', mimeType: 'image/png', data }] })
    const [control, { id }] = [dsh.ctx.get('control'), dsh.agent]
    dsh.model.script({ text: 'Seen.' })
    await control.send(id, 'Look.', { attach: [await control.attach(id, 'a.png')] })
    await control.whenIdle(id)
    for (const { content } of [result, dsh.events('user/message').at(-1)]) {
      expect(content.at(-2).text).toContain('from 9000x150 to 2000x33')
      await keep(dsh, 'out', content)
      expect(python(`${PILLOW}print(Image.open('out').size)`)).toBe('(2000, 33)\n')
    }
  })
})

it.skipIf(lacks(PYTHON, '-c', 'import nbclient, ipykernel'))(
  'edits a notebook that Jupyter ran, as Jupyter would save it, given nbclient',
  async () => {
    const { read, python, dsh } = await workspace()
    const JUPYTER = 'from nbformat.v4 import *\nimport nbformat, nbclient\n'
    python(`${JUPYTER}
cells = [new_markdown_cell('# Héron'), new_code_cell('n = 6\\nprint(n * 7)'), new_code_cell('1 / 0'), new_code_cell('n')]
nbformat.write(nbclient.execute(new_notebook(cells=cells), allow_errors=True), 'a.ipynb')`)
    const view = (await read('a.ipynb')).text.replace(/^\d+\t/gm, '')
    expect(view).toMatch(/#> 42\n[^]*#> ZeroDivisionError: division by zero/)
    const edits = [
      { old_string: 'n = 6', new_string: 'word = "é"\n# %% [code]\nn = 7' },
      { old_string: /# %% .*\n1 \/ 0\n(#>.*\n)+/.exec(view)[0], new_string: '' },
      { old_string: '[markdown]', new_string: '[code]' },
    ]
    expect((await dsh.call('edit', { path: 'a.ipynb', edits })).isError).toBe(false)
    const said = python(`${JUPYTER}
import json
text = open('a.ipynb').read()
nbformat.validate(json.loads(text))
notebook = nbformat.reads(text, 4)
print(nbformat.writes(notebook) + '\\n' == text, [len(cell.outputs) for cell in notebook.cells])
print(nbclient.execute(notebook).cells[2].outputs[0].text)`)
    expect(said).toBe('True [0, 0, 0, 1]\n49\n\n')
  },
)
