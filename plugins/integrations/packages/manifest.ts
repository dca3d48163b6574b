import { treeOf } from '../../../kernel/config/tree.ts'
import type { Manifest } from '../../launch/contract.ts'
import { mayEnablePlugins } from './startup-claude.ts'
import { followNamed, namedLayer, pluginPath } from './startup-named.ts'

export const packages: Manifest = {
  flags: [
    {
      name: 'plugin',
      value: '<path>',
      heading: 'The agent',
      description: "load a plugin's file or folder, or a package's folder, for this run",
      repeat: true,
      parse: pluginPath,
    },
  ],
  hints: { '--plugin-dir': '--plugin', '--extension': '--plugin' },
  loaders: ['package'],
  arrange(layers, sources) {
    // Lowest, so that the user's config can switch it off.
    const claude = mayEnablePlugins(sources)
      ? [{ tree: treeOf({ plugins: { 'claude-plugins': true } }, 'enabledPlugins'), dir: sources.cwd }]
      : []
    return [...claude, ...layers, ...(sources.flags.plugin ? [namedLayer(layers, sources)] : [])]
  },
  setUp: followNamed,
}
