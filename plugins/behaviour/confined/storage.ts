// A confined row's stored values. They are kept together in one value of dsh's, so it reaches no other plugin's.
import { Schema, type Infer, type Json } from 'dsh'
import { sha256 } from '../../lib/files.ts'
import type { StoredValue } from '../storage/contract.ts'
import { serviceOf, type Confined } from './confined.ts'

/** `revision` counts the updates. */
export type Stored = { name: string; revision: number; version: number; value: Json }

const place = {
  name: Schema.string()
    .pattern(/^[a-z\d][a-z\d_-]{0,63}$/)
    .required(),
  scope: Schema.union(['user', 'project']).required(),
}
export const StoredName = Schema.object(place)
/** `revision` is the one that was read. Without it, the value is deleted. */
export const StoredChange = Schema.object({
  ...place,
  revision: Schema.natural(),
  version: Schema.natural().min(1).default(1),
  value: Schema.any<Json>(),
})

function valuesOf(plugin: Confined, scope: 'user' | 'project'): StoredValue<Stored[]> {
  // What an extension stored would outlast its session, and nobody has approved that.
  if (!plugin.origin) throw plugin.refusal('use the service "storage" until it is saved, but it can use the log')
  const name = `confined-${sha256(plugin.origin).slice(0, 24)}`
  return serviceOf(plugin, 'storage').open<Stored[]>({ name, scope, initial: [] })
}

export const readStored = (plugin: Confined, { name, scope }: Infer<typeof StoredName>): Stored | undefined =>
  valuesOf(plugin, scope)
    .get()
    .find((one) => one.name === name)

/** False if another update came first. */
export async function writeStored(plugin: Confined, change: Infer<typeof StoredChange>): Promise<boolean> {
  const { name, scope, revision, version, value = null } = change
  let isCurrent = true
  await valuesOf(plugin, scope).update((all) => {
    const others = all.filter((one) => one.name !== name)
    if (revision === undefined) return others
    isCurrent = revision === (all.find((one) => one.name === name)?.revision ?? 0)
    return isCurrent ? [...others, { name, revision: revision + 1, version, value }] : all
  })
  return isCurrent
}
