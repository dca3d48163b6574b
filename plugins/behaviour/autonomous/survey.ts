import { definePlugin, Schema } from 'dsh'
import type { Projection } from '../../core/session/contract.ts'
import { textOf } from '../../core/session/transcript.ts'
import { describeFolder } from './survey-folder.ts'
import { describePrograms } from './survey-programs.ts'

const TOPIC = 'survey'
/** The most of a turn's time budget that goes on waiting for versions. */
const SHARE_OF_TIME = 0.1
const USUAL =
  'git make gcc g++ clang cmake node npm pnpm yarn python3 python pip uv pytest go cargo java mvn ruby php dotnet docker curl jq sqlite3'

/** The survey's text, once it has been taken. */
const taken: Projection<string> = {
  init: () => '',
  apply: (text, { type, data }) =>
    type === 'inbox/add' && data.topic === TOPIC
      ? textOf(data.content, 'text', '')
          .replaceAll(/^<\/?harness>$/gm, '')
          .trim()
      : text,
}

/** Tells the model, before a session's first request, what its folder holds and which programs its commands can run. */
export default definePlugin({
  name: 'survey',
  inject: ['fs', 'shell', 'policy'],
  Config: Schema.object({
    programs: Schema.array(
      Schema.string()
        .pattern(/^\w[\w.+-]*$/)
        .required(),
    )
      .max(100)
      .default(USUAL.split(' '))
      .description('The programs to look for.'),
    seconds: Schema.number().min(0.01).max(600).default(5).description('How long to wait for their versions.'),
  }),
  apply(ctx, { programs, seconds }) {
    ctx.on('agent/pre-step', async (step, next) => {
      const { agent, signal } = step
      const { session } = agent
      const stop = await next()
      if (stop || session.project(taken) || session.header.parent || agent.replaying || ctx.get('trust')?.bare)
        return stop
      const time = agent.scope.waterfall('guards/remaining', step, () => []).find(({ unit }) => unit === 'seconds')
      const affordable = (time?.max ?? Infinity) * SHARE_OF_TIME
      const wait = Math.min(
        ctx.waterfall('surroundings/wait', () => seconds),
        affordable,
      )
      const parts = [describeFolder(ctx.fs, agent), describePrograms(ctx, agent, { programs, seconds: wait, signal })]
      // The model can look for itself at whatever fails here.
      const lines = await Promise.all(
        parts.map((part) => part.catch((error: unknown) => (ctx.logger.debug(error), []))),
      )
      signal.throwIfAborted()
      const text = ['The workspace, as found at the start:', ...lines.flat()].join('\n')
      agent.inject(ctx, { content: [{ type: 'text', text }], source: 'harness', topic: TOPIC })
    })
    ctx.on('context/keep', async ({ session }, next) => {
      const text = session.project(taken)
      return [...(await next()), ...(text ? [{ title: 'Survey', text }] : [])]
    })
  },
})
