// The supervisor of each outside plugin. None of this domain is loaded until the first such plugin is.
import timers from 'node:timers'
import type { Context } from 'dsh'
import type { Listener, Supervisor } from '../../../kernel/runtime/supervisor.ts'
import { positionIn } from '../../../kernel/source/source.ts'
import type { Outside } from '../../../kernel/source/version.ts'
import type { Launch } from '../../launch/contract.ts'
import { checkCode, checkedApi, checkImports } from './advice.ts'
import { guardListener, guardRegistered } from './calls.ts'
import { Leftovers } from './leftovers.ts'
import { guardCleanUp, guardedContext, guardStart } from './lifecycle.ts'
import { isDebugged, watchLoops } from './loops.ts'
import { unheard } from './names.ts'
import { watchProcess } from './process.ts'
import { cancelled } from './waits.ts'
import { siteIn, Watched } from './watched.ts'

/** The longest that a timer can wait. */
const FOR_EVER = 2 ** 31 - 1

/** For each kernel, the checks that wait until a preset's rows have loaded, since one may dispatch the event. */
const deferred = new WeakMap<object, Set<() => void>>()

function checksOf(ctx: Context): Set<() => void> {
  const known = deferred.get(ctx.kernel)
  if (known) return known
  const checks = new Set<() => void>()
  deferred.set(ctx.kernel, checks)
  const run = (): void => checks.forEach((check) => (checks.delete(check), check()))
  ctx.on('kernel/changed', () => void (ctx.kernel.plugins().some(({ scope }) => scope !== 'host') && run()))
  ctx.on('agent/busy', run)
  ctx.on('agent/cancel', cancelled)
  return checks
}

function reservedBy({ host, flags }: Launch): ('stdout' | 'stderr')[] {
  if (host === 'tui') return ['stdout', 'stderr']
  return flags.json || String(flags.outputFormat).endsWith('json') ? ['stdout'] : []
}

export function supervise(launch: Launch, { id, compiled, onHost, ctx, owner }: Outside): Supervisor {
  const position = (stack: string): string | undefined => positionIn(compiled, { stack }, ctx.kernel.cwd)
  const plugin = new Watched(id, ctx, compiled.entry, compiled.code, position, owner)
  const leftovers = new Leftovers(plugin)
  const checks = checksOf(ctx)
  const globals = leftovers.timers()
  const module = { ...timers, ...globals }
  const atStop = new Set<Listener>()
  const kept: unknown[] = []
  let started = false
  checkImports(plugin)
  checks.add(() => checkCode(plugin))
  watchLoops(plugin)
  watchProcess(reservedBy(launch))
  return {
    tag: `~${plugin.serial}`,
    globals,
    modules: { dsh: checkedApi, timers: module, 'node:timers': module },
    context: guardedContext(plugin),
    start(apply) {
      started = true
      atStop.clear()
      leftovers.restarting(kept)
      return guardStart(plugin, () => leftovers.during('apply', apply))
    },
    keep(create) {
      const value = leftovers.during('keep', create)
      kept.push(value)
      return value
    },
    listener(event, given) {
      const site = siteIn(plugin)
      const listener = guardListener(plugin, event, given, site)
      checks.add(() => {
        const problem = unheard(plugin, event, onHost)
        if (problem) plugin.warn(site, problem)
      })
      if (event !== 'kernel/stopping' || onHost) return listener
      // A preset's rows go with its last session, which is usually before dsh stops.
      const once = (): unknown => atStop.delete(once) && listener()
      atStop.add(once)
      return once
    },
    registered: (...entry) => guardRegistered(plugin, ...entry) as never,
    cleanUp: (undo) => guardCleanUp(plugin, undo),
    deadline: (ms) => (isDebugged() ? FOR_EVER : ms),
    async closing() {
      for (const ended of await Promise.allSettled([...atStop].map((listener) => listener())))
        if (ended.status === 'rejected') ctx.logger.error('%s', ctx.kernel.explain(ended.reason))
    },
    unloaded: (values) => (plugin.tell(!started), leftovers.unloaded(values)),
  }
}
