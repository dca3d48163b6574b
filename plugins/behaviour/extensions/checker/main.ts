// The checker's process: a job on stdin, and its problems on stdout. The build makes it dist/checker/main.cjs.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { json } from 'node:stream/consumers'
import type { Job } from './job.ts'
import { findProblems } from './problems.ts'
import { Library } from './program.ts'

const library = new Library(JSON.parse(readFileSync(join(import.meta.dirname, 'declarations.json'), 'utf8')))
void json(process.stdin).then((job) => process.stdout.write(JSON.stringify(findProblems(library, job as Job))))
