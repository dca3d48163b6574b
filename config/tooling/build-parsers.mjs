// Builds dist/parsers: the programs that extract a PDF's text and scale an image, and the data that they load.
import { readdirSync, readFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { build } from 'esbuild'
import { emit, notices, root } from './build-support.mjs'

/** The tables that give the characters of Chinese, Japanese and Korean fonts, with their licence. */
const CMAPS = 'node_modules/pdfjs-dist/cmaps'
const WASM = 'node_modules/@silvia-odwyer/photon-node/photon_rs_bg.wasm'

export async function buildParsers() {
  const { outputFiles, metafile } = await build({
    absWorkingDir: root,
    entryPoints: ['pdf', 'scale'].map((name) => `plugins/workspace/documents/child/${name}.ts`),
    outdir: 'dist/parsers',
    outExtension: { '.js': '.cjs' },
    bundle: true,
    platform: 'node',
    format: 'cjs',
    target: 'node20.19',
    // With no URL, pdf.js cannot look for its optional native canvas.
    define: { 'import.meta.url': 'undefined' },
    minify: true,
    lineLimit: 200,
    legalComments: 'eof',
    metafile: true,
    write: false,
    logLevel: 'warning',
  })
  for (const { path, contents } of outputFiles) emit(`dist/parsers/${basename(path)}`, contents)
  emit(`dist/parsers/${basename(WASM)}`, readFileSync(join(root, WASM)))
  for (const name of readdirSync(join(root, CMAPS)))
    emit(`dist/parsers/cmaps/${name}`, readFileSync(join(root, CMAPS, name)))
  emit('dist/parsers/licenses.txt', notices(root, Object.keys(metafile.inputs)))
}
