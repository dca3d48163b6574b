import { definePlugin, Schema } from 'dsh'

/** Stops a turn once it has taken its steps. */
export default definePlugin({
  name: 'guard-steps',
  Config: Schema.object({ max: Schema.natural().min(1).description('Model requests in one turn.') }),
  apply(ctx, { max }) {
    if (max === undefined) return
    ctx.on('agent/pre-step', ({ turn }, next) =>
      turn.steps < max ? next() : { stop: `reached the limit of ${max} steps`, code: 'budget' },
    )
    ctx.on('guards/remaining', ({ turn }, next) => [...next(), { unit: 'steps', max, used: turn.steps, perStep: 1 }])
  },
})
