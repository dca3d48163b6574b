// How another plugin adds MCP servers.
import type { Written } from 'dsh'

/** Hand over the same object until it changes. */
export interface ServerSource {
  /** Servers by name: what .mcp.json has under `mcpServers`. */
  readonly servers: Written
  /** Goes before each name. */
  readonly prefix: string
  /** What `${NAME}` stands for, before the environment. A stdio server gets them too. */
  readonly env: Readonly<Record<string, string>>
}

declare module 'dsh' {
  interface Events {
    /** waterfall: more servers for a preset's agents. One of the same name in .mcp.json or dsh.yaml replaces its own. */
    'mcp/sources'(next: () => ServerSource[]): ServerSource[]
  }
}
