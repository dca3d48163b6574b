import { resolve } from 'node:path'
import { definePlugin, Schema, type Json } from 'dsh'
import { expandHome } from '../../lib/paths.ts'
import { loadPackage } from './load.ts'
import { offerPackages } from './offer.ts'

/** Loads the skills, commands, agents, hooks and MCP servers of a folder in Claude Code's plugin layout. */
export default definePlugin({
  name: 'package',
  inject: ['trust'],
  Config: Schema.object({
    path: Schema.string().required().description('The folder, from the file that has this row, or from ~.'),
    name: Schema.string().description("Its name, if its manifest gives none; by default the row's id."),
    options: Schema.dict(Schema.any<Json>()).description("Values for the userConfig of the package's manifest."),
  }),
  apply(ctx, { path, name = ctx.row.id, options }) {
    const folder = resolve(ctx.row.dir, expandHome(path, ctx.kernel.dirs.home))
    offerPackages(ctx, () => [loadPackage(ctx, { folder, name, options })])
  },
})
