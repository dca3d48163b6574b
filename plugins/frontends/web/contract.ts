// What plugins add to the server of `dsh web`.
import type { Awaitable, Dispose, Json, Scope } from 'dsh'

/** It has passed the checks of token, host and origin. The token is not in it. */
export interface WebRequest {
  query: Readonly<Record<string, string>>
  /** By their lower-case names. */
  headers: Readonly<Record<string, string>>
  /** The body, of at most 1 MB, as UTF-8. */
  text: string
  /** The body, parsed, if its content type is JSON. */
  json?: Json
}

/** The status is 200 by default, and 204 with no body. `type` is the content type of `text`. */
export type WebReply = { status?: number; json?: Json; text?: string; type?: string }

export interface WebRoute {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE'
  /** Such as `/ci/failed`, which is served at `/plugins/ci/failed`. */
  path: string
  /** A string is plain text. A `DshError` with the code `usage` gives 400, and any other error 500. */
  handle(request: WebRequest): Awaitable<string | WebReply | void>
}

export interface WebRoutes {
  /** `dsh web` serves the routes of the host and of its default preset. Other front ends ignore them. */
  add(route: WebRoute): Dispose
}

declare module 'dsh' {
  interface Services {
    routes: WebRoutes
  }
  interface Events {
    /** waterfall: the routes that this scope sees. `by` is the id of the row. */
    'web/routes'(scope: Scope, next: () => (WebRoute & { by: string })[]): (WebRoute & { by: string })[]
  }
}
