import { definePlugin, DshError, Schema } from 'dsh'
import { warnOnce } from '../../lib/warnings.ts'
import { enabledPlugins } from './claude-enabled.ts'
import { loadPackage, type Package } from './load.ts'
import { offerPackages } from './offer.ts'

/** Loads the plugins that are enabled in Claude Code, as packages. It is mounted if there may be any. */
export default definePlugin({
  name: 'claude-plugins',
  inject: ['trust'],
  Config: Schema.object({
    skip: Schema.array(Schema.string().required()).description('Plugins to leave out, as NAME or NAME@MARKETPLACE.'),
  }),
  apply(ctx, { skip }) {
    function unlessBroken<T>(read: () => T[]): T[] {
      try {
        return read()
      } catch (error) {
        warnOnce(ctx, DshError.describe(error))
        return []
      }
    }
    offerPackages(ctx, (): Package[] =>
      unlessBroken(() => enabledPlugins(ctx, skip)).flatMap((wanted) => unlessBroken(() => [loadPackage(ctx, wanted)])),
    )
  },
})
