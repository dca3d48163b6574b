import type { Manifest } from '../../launch/contract.ts'

export const lsp: Manifest = { keys: { languageServers: { path: ['lsp', 'servers'] } } }
