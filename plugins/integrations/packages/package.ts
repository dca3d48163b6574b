import { resolve } from 'node:path'
import { definePlugin, Schema, type Json } from 'dsh'
import { expandHome } from '../../lib/paths.ts'
import { loadPackage, offerPackages } from './load.ts'

/** Loads the skills, commands, agents, hooks and MCP servers of a folder in Claude Code's plugin layout. */
export default definePlugin({
  name: 'package',
  inject: ['trust'],
  Config: Schema.object({
    path: Schema.string().required().description('The folder, from the file that has this row, or from ~.'),
    options: Schema.dict(Schema.any<Json>()).description("Values for the userConfig of the package's manifest."),
  }),
  apply(ctx, { path, options }) {
    const folder = resolve(ctx.row.dir, expandHome(path, ctx.kernel.dirs.home))
    offerPackages(ctx, () => [loadPackage(ctx, { folder, name: ctx.row.id, options })])
  },
})
