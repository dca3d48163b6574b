// What the kernel is booted with.
import { join } from 'node:path'
import type { BootOptions } from '../../kernel/runtime/boot.ts'
import { version } from '../../package.json'
import { builtins, manifests } from '../builtins.ts'
import { keyOf } from '../frontends/command-line/tree.ts'
import { Checkout } from './checkout.ts'
import type { Launch, Launcher, Sources } from './contract.ts'
import { readLayers, vocabularyOf } from './layers.ts'
import { findDirs } from './places.ts'

function flagsIn({ cwd, typedIn = cwd, flags }: Launch): Launch['flags'] {
  if (cwd === typedIn) return flags
  const local = manifests.flatMap((manifest) => manifest.flags ?? []).filter((flag) => flag.local)
  return { ...flags, ...Object.fromEntries(local.map((flag) => [keyOf(flag), undefined])) }
}

export function bootOptions(launch: Launch): BootOptions {
  const { cwd, env, plugins = [] } = launch
  const dirs = findDirs(env)
  const sources: Sources = { ...launch, flags: flagsIn(launch), dirs, manifests }
  const table = {
    ...builtins,
    ...Object.fromEntries(manifests.flatMap((manifest) => Object.entries(manifest.plugins?.(sources) ?? {}))),
    ...Object.fromEntries(plugins.map((plugin) => [plugin.name, async () => ({ default: plugin })])),
  }
  const leftOut = launch.flags.safeMode ? manifests.flatMap(({ loaders = [] }) => loaders) : []
  const checkout = new Checkout(dirs.install)
  if (launch.flags.watch) checkout.enable()
  return {
    version,
    cwd,
    env,
    dirs,
    builtins: table,
    vocabulary: vocabularyOf(
      manifests,
      Object.keys(table).filter((name) => !leftOut.includes(name)),
    ),
    host: join(dirs.install, 'presets/hosts', `${launch.host}.yaml`),
    builtinSource: (name) => checkout.changedSource(name),
    builtinFiles: () => checkout.files(),
    confine: async (row, compiled) => (await import('../behaviour/confined/startup.ts')).confine(row, compiled),
    setUp: (ctx) => manifests.forEach((manifest) => manifest.setUp?.(ctx, launch, launcher)),
    beforeReload() {
      checkout.enable()
      // From Node 22 on, V8 would keep the source of every version of a plugin.
      process.getBuiltinModule('node:v8').setFlagsFromString('--no-compilation-cache')
    },
    safeMode: Boolean(launch.flags.safeMode),
    defaultPreset: 'standard',
    ...manifests.find(({ project }) => project)!.project!(sources, () => readLayers(sources)),
    instrument: async (compiled) => (await import('../behaviour/watchdog/instrument.ts')).instrument(compiled),
    supervise: async (plugin) => (await import('../behaviour/watchdog/startup.ts')).supervise(launch, plugin),
    startMs: 10_000,
    drainMs: 60_000,
    log: (line) => void process.stderr.write(`${line}\n`),
  }
}

export const launcher: Launcher = {
  manifests,
  options: bootOptions,
  async boot(launch, change) {
    const options = bootOptions(launch)
    return (await import('../../kernel/runtime/boot.ts')).boot({ ...options, ...change?.(options) })
  },
}
