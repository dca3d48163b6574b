// Compiled plugins on disk, so that a start with unchanged plugins need not launch esbuild.
import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import type { Kernel } from '../runtime/context.ts'
import { compile, isCurrent, stampOf, type Compiled } from './source.ts'

export type Rewrite = (compiled: Compiled) => Promise<Compiled>

/** Raise it when `Compiled`, or what `compile` makes of a source, changes. */
const FORMAT = 4

/** FNV-1a. Two plugins that collide only evict each other. */
function nameFor(text: string): string {
  let hash = 0x811c9dc5
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193)
  return `${(hash >>> 0).toString(36)}.json`
}

export async function compileCached(
  target: string,
  dir: string,
  dirs: Kernel['dirs'],
  last?: Rewrite,
): Promise<Compiled> {
  const file = join(dirs.cache, 'plugins', nameFor(`${target}\0${dir}`))
  const key = JSON.stringify([FORMAT, process.version, stampOf([join(dirs.install, 'package.json')]), target, dir])
  try {
    const stored: { key: string; compiled: Compiled } = JSON.parse(readFileSync(file, 'utf8'))
    if (stored.key === key && isCurrent(stored.compiled)) return stored.compiled
  } catch {
    // Absent or damaged.
  }
  const compiled = await compile(target, dir).then(last)
  try {
    if (!isCurrent(compiled)) return compiled
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 })
    writeFileSync(`${file}.${process.pid}`, JSON.stringify({ key, compiled }), { mode: 0o600 })
    renameSync(`${file}.${process.pid}`, file)
  } catch {
    // A read-only or full disk costs only time.
  }
  return compiled
}
