// How large an image is, by its header.

/** Providers allow an image 5 MB after base64, which makes four bytes of three. */
export const IMAGE_BYTES = 3.75 * 2 ** 20

const MAX_SEGMENTS = 10_000

/** A JPEG's segments, up to the one that starts its pixels. Decoders pass over stray bytes between them. */
export function jpegSegments(bytes: Buffer): { marker: number; at: number }[] {
  const segments = []
  for (let at = 2; at + 4 <= bytes.length && segments.length < MAX_SEGMENTS;) {
    const marker = bytes.readUInt8(at + 1)
    if (bytes[at] !== 0xff || marker === 0xff || marker === 0) at++
    else {
      segments.push({ marker, at })
      if (marker === 0xda) break
      at += 2 + bytes.readUInt16BE(at + 2)
    }
  }
  return segments
}

function jpegSides(bytes: Buffer): number[] {
  const frame = jpegSegments(bytes).find(({ marker }) => marker >> 4 === 0xc && ![0xc4, 0xc8, 0xcc].includes(marker))
  return frame ? [7, 5].map((offset) => bytes.readUInt16BE(frame.at + offset)) : []
}

function webpSides(bytes: Buffer): number[] {
  const kind = bytes.toString('latin1', 12, 16)
  if (kind === 'VP8X') return [24, 27].map((at) => bytes.readUIntLE(at, 3) + 1)
  if (kind === 'VP8L') return [0, 14].map((shift) => ((bytes.readUInt32LE(21) >> shift) & 0x3fff) + 1)
  return [26, 28].map((at) => bytes.readUInt16LE(at) & 0x3fff)
}

const SIDES = {
  png: (bytes: Buffer) => [16, 20].map((at) => bytes.readUInt32BE(at)),
  gif: (bytes: Buffer) => [6, 8].map((at) => bytes.readUInt16LE(at)),
  jpeg: jpegSides,
  webp: webpSides,
}

export type ImageType = keyof typeof SIDES

/** The width and the height in pixels, or none if the header does not say. */
export function sidesOf(bytes: Buffer, type: ImageType): number[] {
  try {
    return SIDES[type](bytes)
  } catch {
    return []
  }
}

/** In pixels, or 0 if the header does not say. */
export const longestSide = (bytes: Buffer, type: ImageType): number => Math.max(0, ...sidesOf(bytes, type))
