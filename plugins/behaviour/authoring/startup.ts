// The config as the `dsh plugin` commands that edit it see it.
import { realpathSync } from 'node:fs'
import { branches, type Layer } from '../../../kernel/config/compose.ts'
import { readCompositions } from '../../../kernel/config/config.ts'
import { isPath, resolvePath } from '../../../kernel/config/presets.ts'
import type { Booted } from '../../../kernel/runtime/boot.ts'
import { entryOf, fileAt, findPackage, importsDsh, statOf } from '../../../kernel/source/packages.ts'
import { compile, locate } from '../../../kernel/source/source.ts'
import type { Launch, Launcher } from '../../launch/contract.ts'
import type { Composer } from './composer.ts'

function presetOnly(layer: Layer): Layer {
  const value = new Map([...branches(layer.tree, 'the file')].filter(([key]) => key === 'preset'))
  return { ...layer, tree: { ...layer.tree, value } }
}

function createComposer({ cwd, env }: Launch, launcher: Launcher): Composer {
  // Composing runs nothing, so the project can be read as if it were trusted.
  const options = launcher.options({ cwd, env, host: 'headless', flags: { trust: true } })
  const { dirs } = options
  return {
    builtins: options.vocabulary.builtins,
    rowsBelow(file) {
      const config = options.readConfig(options)
      const layers = config.layers.map((one) => (file === 'project' && one.dir === dirs.config ? one : presetOnly(one)))
      const { rows } = readCompositions({ ...options, readConfig: () => ({ ...config, layers }) })()
      return rows.map(({ id, use, required }) => ({ id, use: String(use), required }))
    },
    async verify(use, dir) {
      const { digests } = await compile(locate(use, dir, dirs.home), realpathSync(dir))
      return Object.keys(digests)
    },
    folderOf(use, dir) {
      if (!isPath(use)) return /^(@[^/]+\/)?[^/]+$/.test(use) ? findPackage(use, dir) : undefined
      const path = resolvePath(use, dir, dirs.home)
      return !fileAt(path) && statOf(path)?.isDirectory() ? path : undefined
    },
    entryOf,
    importsDsh,
  }
}

/** Starts with no config, since these commands must work when what dsh.yaml names breaks the start. */
export async function bootEditor(launch: Launch, launcher: Launcher): Promise<Booted> {
  const booted = await launcher.boot({ ...launch, bare: true })
  booted.ctx.provide('composer', createComposer(launch, launcher))
  return booted
}
