// One vocabulary for every provider. All of it but the callbacks is plain JSON, because it is stored in the log.
import type { Dispose, Json, JsonObject, Scope } from 'dsh'

export type TextBlock = { type: 'text'; text: string }
/** `blob` names the bytes in the session's store; `mediaType` was worked out from them. */
export type ImageBlock = { type: 'image'; mediaType: string; blob: string }
export type Content = TextBlock | ImageBlock

/** What a provider wants back with a block, such as a signature. Only the adapter that wrote it reads it. */
type Echo = { echo?: Json }

export type CallBlock = Echo & {
  type: 'call'
  /** Unique in the session, and matches `[a-zA-Z0-9_-]{1,40}`. */
  id: string
  name: string
  args: JsonObject
  /** Why the call must not run (its arguments were not a JSON object, or were cut off). `args` is then empty. */
  invalid?: string
}
export type ReplyBlock = (TextBlock & Echo) | ({ type: 'thinking'; text: string } & Echo) | CallBlock

/** Messages are frozen and keep their identity from step to step, so an adapter can serialise each one once. */
export type Message =
  | { role: 'user'; seq: number; content: readonly Content[]; source: 'user' | 'harness' }
  | { role: 'assistant'; seq: number; content: readonly ReplyBlock[]; model: string; api: string }
  | { role: 'tool'; seq: number; content: readonly Content[]; id: string; name: string; isError: boolean }

export type ToolSpec = { name: string; description: string; parameters: JsonObject }

export type Thinking = 'off' | 'low' | 'medium' | 'high' | 'max'

/** USD a million tokens. */
export type Price = {
  input: number
  output: number
  cacheRead?: number
  cacheWrite?: number
  /** The rates for the whole of a request whose input is `above` so many tokens, in rising order. */
  tiers?: { above: number; input: number; output: number; cacheRead?: number; cacheWrite?: number }[]
  /** The cost that the provider reports, if it does, takes precedence over these rates. */
  approximate?: boolean
}

/** A resolved model: all that decides a request's bytes, and no secret. */
export type Route = {
  /** `provider/id` */
  model: string
  /** The adapter's name. */
  api: string
  contextWindow: number
  maxOutput: number
  price?: Price
  /** Absent means the provider's default. */
  thinking?: Thinking
  /** How this provider and model depart from the plain wire format. Only adapters read it. */
  dialect: JsonObject
}

export type Usage = {
  /** Input tokens that were neither read from nor written to the cache. */
  input: number
  output: number
  cacheRead: number
  cacheWrite: number
  /** The cost of the tokens whose price is known. */
  costUsd: number
  /** Some tokens had no known price, so the cost is shown as unknown. */
  unpriced?: boolean
  /** The provider sent no counts, and these are estimates. */
  estimated?: boolean
}

/** Frozen all the way down. */
export interface ModelRequest {
  readonly route: Route
  readonly system: string
  readonly tools: readonly ToolSpec[]
  /** Each call is followed directly by its one result, in the order of the calls. */
  readonly messages: readonly Message[]
  /** The prefix last changed at this seq: thinking in an earlier message is bound to a conversation that is gone. */
  readonly prefixSeq: number
  /** Set on a request that is no agent step (a summary, a review), and sent as `x-dsh-purpose`. */
  readonly purpose?: string
  /** The same for every request of a session, so that a provider can keep them on one cache. */
  readonly cacheKey?: string
  /** The model must answer in words. The tools are still listed, because the history and the cache depend on them. */
  readonly noCalls?: boolean
  readBlob(blob: string): Promise<Uint8Array>
}

export type Delta = { type: 'text' | 'thinking'; text: string } | { type: 'call'; name: string }

export interface StreamOptions {
  /** Adapters and providers are looked up from here, and `model/stream` is dispatched here. */
  readonly scope: Scope
  /** Aborting rejects at once with the signal's reason, and closes the connection. */
  readonly signal: AbortSignal
  /** Call ids that the session has used, which the reply must not repeat. */
  readonly usedIds?: ReadonlySet<string>
  /** Called with what has arrived, batched: neighbouring text from one network read is one delta. */
  onDelta?(delta: Delta): void
}

export type Reply = {
  content: readonly ReplyBlock[]
  stop: 'end' | 'calls' | 'length' | 'refusal'
  usage: Usage
  /** The reason that the provider gave for a refusal. */
  refusal?: string
  /** What the provider's own search tool did, where `dialect.body` gave it one. A page may be named more than once. */
  web?: { searches: number; pages: readonly { url: string; title: string; quote: string }[]; error?: string }
}

/** A failed attempt: a DshError whose message gives the provider's own words and the next step. */
export interface ModelError extends Error {
  readonly code:
    | 'auth'
    | 'quota'
    | 'overflow'
    | 'stale-thinking'
    | 'bad-request'
    | 'rate-limit'
    | 'server'
    | 'network'
    | 'stall'
    | 'bad-stream'
    | 'empty-reply'
  readonly retryable: boolean
  readonly retryAfterMs?: number
  /** The HTTP status of a refused request. */
  readonly status?: number
  /** What the failed attempt was billed for. */
  readonly usage?: Usage
}

/** Where a provider is, and its key. Never logged. */
export interface Endpoint {
  readonly baseUrl: string
  readonly apiKey?: string
  /** The variable that holds the key, for messages. */
  readonly keyName?: string
  /** Send the key as a bearer token, even in a format that has a header of its own for keys. */
  readonly bearer?: boolean
  /** Names are in lower case. */
  readonly headers: Readonly<Record<string, string>>
  /** An attempt fails when the provider has been silent for this long. */
  readonly stallMs: number
}

/** One wire format. */
export interface Adapter {
  /** A provider that uses this adapter must have a `baseUrl`. Otherwise the endpoint's may be empty. */
  readonly needsBaseUrl?: boolean
  /** The body's bytes: a pure function of the request, so the log can rebuild it. */
  encode?(request: ModelRequest): Promise<Uint8Array>
  /** One attempt, with no retry. `models` prices the usage and repairs call ids afterwards. */
  stream(request: ModelRequest, endpoint: Endpoint, options: StreamOptions): Promise<Reply>
}

/** An entry of `providers` in dsh.yaml. */
export interface Provider {
  api: string
  baseUrl?: string
  /** The variable that holds the key. With none, the provider needs no key. */
  apiKeyEnv?: string
  /** For a plugin's provider: the slash command that stores the key, such as `/login`. It is named when there is none. */
  signIn?: string
  headers?: Record<string, string>
  /** Becomes the route's dialect, with the model's own laid over it. */
  dialect?: JsonObject
  /** The first is the provider's default. */
  models?: Record<string, { contextWindow?: number; maxOutput?: number; price?: Price; dialect?: JsonObject }>
}

/** A model that is known by name. */
export type ModelInfo = Pick<Route, 'model' | 'contextWindow' | 'maxOutput' | 'price'> & {
  images: boolean
  /** The provider's name alone means this model. */
  default: boolean
  usable: boolean
}

export interface Models {
  addAdapter(api: string, adapter: Adapter): Dispose
  addProvider(name: string, provider: Provider): Dispose
  /**
   * With no model named: the configured one, or else the first provider that has a key.
   * Rejects with the code `config`, and how to set a key, when there is none or the provider is unknown.
   * So it does for a likely typo of a known model's name, unless the name ends in `!`.
   * With `keyless`, the route is only to be looked at, so its key is not asked for.
   */
  resolve(scope: Scope, choice?: { model?: string; thinking?: Thinking; keyless?: boolean }): Promise<Route>
  /**
   * Every model known by name, as `provider/id`, and whether its provider has the key that it needs.
   * A local server is asked only if it has been set up or used. With `provider`, only that one's models are listed, and
   * a server that is down is an error.
   */
  list(scope: Scope, provider?: string): Promise<{ model: string; usable: boolean }[]>
  /** As `list`, with each model's limits and price. */
  describe(scope: Scope, provider?: string): Promise<ModelInfo[]>
  /** The provider that a word stands for, such as `llamacpp` for `llama.cpp`. One that takes a key may not need it. */
  provider(scope: Scope, word: string): { name: string; needsKey: boolean } | undefined
  /** The name of every variable that may hold a provider's key, whether it is set or not. */
  keyNames(scope: Scope): string[]
  /** For each provider, the variables that may hold its key: the first that is set wins, and the last is the usual one. */
  providerKeys(scope: Scope): Map<string, string[]>
  /** One attempt, through `model/stream`. Rejects with a ModelError. A reply has some text or a call. */
  stream(request: ModelRequest, options: StreamOptions): Promise<Reply>
  /** The body that `stream` sends for this request. Needs no key. */
  encode(request: ModelRequest, scope: Scope): Promise<Uint8Array>
}

declare module 'dsh' {
  interface Services {
    models: Models
  }
  interface Events {
    /** waterfall: round each attempt. A listener may answer in the provider's place, but not change the request. */
    'model/stream'(request: ModelRequest, options: StreamOptions, next: () => Promise<Reply>): Promise<Reply>
  }
}
