import { definePlugin, Schema } from 'dsh'
import { recentSteps, warnModelOnce, type StepRecord } from './recent-steps.ts'

const LONGEST_CYCLE = 6
/** A round that takes less has waited for nothing. */
const SHORTEST_WAIT_MS = 100

/** The cycle that the steps end in, and how many times it has gone round with the same calls and the same results. */
function findCycle(steps: readonly StepRecord[]): { rounds: number; steps: StepRecord[] } {
  const alike = (a: StepRecord, b?: StepRecord): boolean => a.calls === b?.calls && a.results === b.results
  let best = { rounds: 1, steps: steps.slice(-1) }
  for (let length = 1; length <= LONGEST_CYCLE; length++) {
    let matched = 0
    while (matched < steps.length && alike(steps.at(-1 - matched)!, steps.at(-1 - matched - length))) matched++
    const rounds = 1 + Math.floor(matched / length)
    if (rounds > best.rounds) best = { rounds, steps: steps.slice(-matched - length) }
  }
  return best
}

/** Stops a model that goes round in circles. A new result, new work or a wait for a running job is no repeat. */
export default definePlugin({
  name: 'guard-repeats',
  Config: Schema.object({
    warnAt: Schema.natural().min(2).default(3).description('Identical rounds before the model is warned.'),
    stopAt: Schema.natural().min(2).max(30).default(5).description('Identical rounds before the turn is stopped.'),
  }),
  apply(ctx, { warnAt, stopAt }) {
    ctx.on('agent/pre-step', (step, next) => {
      const { rounds, steps } = findCycle(step.agent.session.project(recentSteps).steps)
      if (rounds < Math.min(warnAt, stopAt)) return next()
      const polls = steps.some(({ pending }) => pending)
      if (polls && steps.reduce((ms, one) => ms + one.ms, 0) >= rounds * SHORTEST_WAIT_MS) return next()
      const names = [...new Set(steps.map((one) => one.names))].join(', ')
      const what = `the same calls (${names}) ${rounds} times with the same results`
      const advice = polls ? 'To wait for a job, give wait' : 'Try another way, or say what blocks you'
      const warning = `You have repeated ${what}. ${advice}; if you keep repeating them, the turn will be stopped.`
      const warned = warnModelOnce(ctx, step, steps[0]!.seq, warning)
      return warned && rounds >= stopAt ? { stop: `the model repeated ${what}`, code: 'loop' } : next()
    })
  },
})
