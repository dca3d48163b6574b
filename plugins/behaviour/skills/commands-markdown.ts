import { definePlugin } from 'dsh'
import { commandsIn } from './find.ts'
import type { Sources } from './sources.ts'
import { fill, firstOfEach, offerCommands, type Template } from './template.ts'

function findCommands(sources: Sources): Template[] {
  const places = [...sources.places('commands', ['.dsh', '.claude']), ...sources.added('commands')]
  const all = places.flatMap((place) => commandsIn(sources, place))
  return firstOfEach(sources, all)
}

/** Makes `commands/NAME.md` the prompt that `/NAME` sends. */
export default definePlugin({
  name: 'commands-markdown',
  inject: ['commands'],
  apply: (ctx) => offerCommands(ctx, findCommands, fill),
})
