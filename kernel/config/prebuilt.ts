import type { Tree } from './tree.ts'

/** The build fills this with the shipped presets, by their text, so that a start need not parse them. */
export const PREBUILT = new Map<string, (file: string) => Tree>()
