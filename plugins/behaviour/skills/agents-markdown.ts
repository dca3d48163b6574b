import { definePlugin } from 'dsh'
import { agentsIn } from './find.ts'
import { Sources } from './sources.ts'

/** Makes `agents/NAME.md` an agent that can be called on or handed off to. */
export default definePlugin({
  name: 'agents-markdown',
  apply(ctx) {
    ctx.on('subagent/definitions', async (agent, next) => {
      const sources = new Sources(ctx, agent)
      // What the config defines comes first, so that a project's file cannot replace it.
      const found = await next()
      const places = [...sources.places('agents', ['.dsh', '.claude']), ...sources.added('agents')]
      for (const { source, definition } of places.flatMap((place) => agentsIn(sources, place)))
        if (await sources.isAllowed(source)) found.push(definition)
      return found
    })
  },
})
