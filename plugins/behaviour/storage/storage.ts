import { definePlugin, DshError } from 'dsh'
import type {} from './contract.ts'
import { StoredFile } from './stored-file.ts'

/** Small versioned JSON values that plugins keep for the user or the project. */
export default definePlugin({
  name: 'storage',
  apply(ctx) {
    ctx.provide('storage', {
      open(options) {
        const { name, scope, version = 1, initial } = options
        const refuse = (why: string): DshError =>
          new DshError('storage', `cannot open the stored value ${JSON.stringify(name ?? options)}: ${why}`)
        if (typeof name !== 'string' || !/^[a-z\d][a-z\d_-]{0,63}$/.test(name))
          throw refuse('give a "name" of 1 to 64 lower-case letters, digits, "-" or "_"')
        if (scope !== 'user' && scope !== 'project') throw refuse('"scope" is "user" or "project"')
        if (!Number.isSafeInteger(version) || version < 1) throw refuse('"version" is a whole number from 1')
        if (initial === undefined) throw refuse('give an "initial" value')
        return new StoredFile(ctx.kernel, { ...options, version })
      },
    })
  },
})
