// `ctx.storage` in a confined plugin. It holds no lock in dsh, so an update that another overtakes is made again.
import { DshError } from 'dsh'
import { taskQueue } from '../../../lib/waits.ts'
import type { PluginStorage, StorageOptions } from '../../storage/contract.ts'
import type { Stored } from '../storage.ts'
import type { Runtime } from './runtime.ts'

export const storageOf = ({ link }: Runtime): PluginStorage => ({
  open<T>({ name, scope, initial, version = 1, migrate }: StorageOptions<T>) {
    const refusal = (why: string): DshError => new DshError('storage', `"${name}" is left as it is: ${why}`)
    const read = (): Stored | undefined => link.askNow('stored', { name, scope })
    function valueOf(stored: Stored | undefined): T {
      if (!stored) return structuredClone(initial)
      if (stored.version === version) return stored.value as T
      const migrated = stored.version < version ? migrate?.(stored.value, stored.version) : undefined
      if (migrated !== undefined) return migrated
      throw refusal(`it has version ${stored.version}, which the plugin cannot turn into its version ${version}`)
    }
    async function update(change: (value: T) => T | void): Promise<T> {
      const stored = read()
      const before = valueOf(stored)
      const returned = change(before)
      const value = returned === undefined ? before : returned
      if (value instanceof Promise) throw refusal('the update must not be async')
      if (typeof before === 'object' && before && typeof value !== 'object')
        throw refusal(`the update returned a ${typeof value} in place of an object; put braces round its body`)
      const isStored = await link.ask('store', { name, scope, revision: stored?.revision ?? 0, version, value })
      return isStored ? value : update(change)
    }
    // Whatever stands in the way shows at the start.
    read()
    const inTurn = taskQueue()
    return {
      get: () => valueOf(read()),
      update: (change: (value: T) => T | void) => inTurn(() => update(change)),
      clear: () => inTurn(async () => void (await link.ask('store', { name, scope }))),
    }
  },
})
