import type { Manifest } from '../../launch/contract.ts'
import { withPackages } from './startup-rows.ts'

export const install: Manifest = { arrange: withPackages }
