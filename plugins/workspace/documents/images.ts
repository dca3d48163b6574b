// Brings an image within what every provider takes.
import { DshError } from 'dsh'
import type { Content, ImageBlock } from '../../core/model/contract.ts'
import { imageType } from '../../core/model/images.ts'
import type { Session } from '../../core/session/contract.ts'
import { IMAGE_BYTES, sidesOf, type ImageType } from '../../providers/wire/image-size.ts'
import { orientationOf } from './orientation.ts'
import { parse, type Place } from './parser-process.ts'

/** The most that Anthropic takes once a request has over 20 images. Providers show a model about this much anyway. */
const SIDE = 2000
/** Below the limit, since every later request carries the copy too. */
const COPY_BYTES = 2 << 20
/** Checked in the header, before anything is decoded. */
const MEGAPIXELS = 110

type Where = Place & { session: Session }

/** A copy that fits, and what became of the original. Undefined if that fits as it is. */
async function smallerCopy(where: Where, bytes: Buffer, type: ImageType): Promise<[string, ImageBlock] | undefined> {
  const [width = 0, height = 0] = sidesOf(bytes, type)
  if (bytes.length <= IMAGE_BYTES && Math.max(width, height) <= SIDE) return
  if (width * height > MEGAPIXELS * 1e6) {
    throw new DshError('too-large', `it is ${width}x${height}, and only ${MEGAPIXELS} megapixels can be scaled down`)
  }
  const orientation = orientationOf(bytes, type)
  const job = { data: bytes, orientation, side: SIDE, bytes: COPY_BYTES, lossless: type !== 'jpeg' }
  const copy = await parse(where, 'scale', job)
  const [from, to] = [orientation > 4 ? `${height}x${width}` : `${width}x${height}`, `${copy.width}x${copy.height}`]
  const ratio = Math.max(width, height) / Math.max(copy.width, copy.height)
  const note =
    from === to
      ? `${from}, compressed to ${copy.data.length} bytes at the same size`
      : `scaled from ${from} to ${to}; multiply coordinates by ${Number(ratio.toFixed(3))}, or crop it for detail`
  const { blob } = await where.session.putBlob(copy.data, copy.type)
  return [note, { type: 'image', mediaType: `image/${copy.type}`, blob }]
}

/** Stores an image or a smaller copy, and returns it after a line that says which. */
export async function showImage(where: Where, name: string, bytes: Buffer, type: ImageType): Promise<Content[]> {
  const copy = await smallerCopy(where, bytes, type).catch((error: unknown) => {
    if (!(error instanceof DshError) || !['too-large', 'damaged'].includes(error.code)) throw error
    throw new DshError(error.code, `${name} cannot be shown: ${error.message}. Make a smaller copy with a command.`)
  })
  const mediaType = `image/${type}`
  return [
    { type: 'text', text: `${name} (${mediaType}, ${bytes.length} bytes${copy ? `, ${copy[0]}` : ''})` },
    copy?.[1] ?? { type: 'image', mediaType, blob: (await where.session.putBlob(bytes, type)).blob },
  ]
}

/** The same content, with each large image replaced by a note and a smaller copy, or by why there is none. */
export async function fitImages(where: Where, content: readonly Content[]): Promise<Content[]> {
  async function fit(block: ImageBlock): Promise<Content[]> {
    const stored = await where.session.readBlob(block.blob).catch(() => undefined)
    const type = stored && imageType(stored)
    if (!type) return [block]
    try {
      const copy = await smallerCopy(where, Buffer.from(stored.buffer, stored.byteOffset, stored.length), type)
      return copy ? [{ type: 'text', text: `[Image of ${stored.length} bytes, ${copy[0]}]` }, copy[1]] : [block]
    } catch (error) {
      return [{ type: 'text', text: `[image left out: ${DshError.describe(error)}]` }]
    }
  }
  const fitted: Content[] = []
  for (const block of content) fitted.push(...(block.type === 'image' ? await fit(block) : [block]))
  return fitted
}
