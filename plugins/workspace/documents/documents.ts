import { definePlugin } from 'dsh'
import type { Agent } from '../../core/agent/contract.ts'
import type { Content } from '../../core/model/contract.ts'
import type {} from './contract.ts'

const hasImage = (content: readonly Content[]): boolean => content.some(({ type }) => type === 'image')

/** Lets the file tools read PDFs and notebooks, and scales down large images in prompts and tools' results. */
export default definePlugin({
  name: 'documents',
  apply(ctx) {
    const { install } = ctx.kernel.dirs
    ctx.on('fs/format', async (path, start) => {
      if (/\.ipynb$/i.test(path)) return (await import('./notebook.ts')).notebookFormat(install)
      // The header may come after a little junk, but a text file may also mention it.
      const header = start.subarray(0, 1024).indexOf('%PDF-')
      if (header === 0 || (header > 0 && /\.pdf$/i.test(path))) return (await import('./pdf.ts')).pdfFormat(install)
    })

    async function fitted({ session }: Agent, content: readonly Content[], signal: AbortSignal): Promise<Content[]> {
      return (await import('./images.ts')).fitImages({ install, session, signal }, content)
    }
    ctx.on('agent/input', async ({ agent, signal }, { content }) => {
      if (hasImage(content)) return { content: await fitted(agent, content, signal) }
    })
    ctx.on('tools/post-execute', async ({ agent, signal }, next) => {
      const result = await next()
      return hasImage(result.content) ? { ...result, content: await fitted(agent, result.content, signal) } : result
    })
  },
})
