import { definePlugin, DshError, Registry, Service, type Dispose } from 'dsh'
import type { WebRoute, WebRoutes } from './contract.ts'

class RouteService extends Service implements WebRoutes {
  readonly registry = new Registry<WebRoute>('route')

  add(route: WebRoute): Dispose {
    const { method, path, handle } = route
    const refuse = (why: string): DshError => new DshError('plugin', `cannot add the route ${method} ${path}: ${why}`)
    if (!/^(GET|POST|PUT|PATCH|DELETE)$/.test(method)) throw refuse('"method" is GET, POST, PUT, PATCH or DELETE')
    if (!/^(\/[\w-][\w.-]*)+$/.test(path)) throw refuse('"path" is such as /ci/failed, with no parameters or wildcards')
    if (typeof handle !== 'function') throw refuse('it has no handle function')
    const { row } = this.ctx
    const blamed: WebRoute['handle'] = (request) => row.run(() => route.handle(request))
    return this.registry.add(this.ctx, `${method} ${path}`, { method, path, handle: blamed })
  }
}

/** The routes that plugins add to `dsh web`. Every host has this, so that those plugins start everywhere. */
export default definePlugin({
  name: 'routes',
  apply(ctx) {
    const { registry } = new RouteService(ctx, 'routes')
    ctx.on('web/routes', (scope, next) => [
      ...next(),
      ...registry.list(scope).map(({ value, by }) => ({ ...value, by })),
    ])
  },
})
