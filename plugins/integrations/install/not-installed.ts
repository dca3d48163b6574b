import { definePlugin, DshError, Schema } from 'dsh'

/** Stands in for a package that a row names and that is not on this machine, to say how to get it. */
export default definePlugin({
  name: 'not-installed',
  Config: Schema.any(),
  apply() {
    throw new DshError('plugin', 'its package is not installed; run `dsh plugin install`')
  },
})
