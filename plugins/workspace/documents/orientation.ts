// Which way up an image is, by its EXIF data.
import { jpegSegments, type ImageType } from '../../providers/wire/image-size.ts'

const ORIENTATION_TAG = 0x0112
const PREFIX = 'Exif\0\0'

/** Where the EXIF data starts. */
function exifAt(bytes: Buffer, type: ImageType): number | undefined {
  const has = (at: number, text: string): boolean => bytes.toString('latin1', at, at + text.length) === text
  if (type === 'jpeg') {
    const segment = jpegSegments(bytes).find(({ marker, at }) => marker === 0xe1 && has(at + 4, PREFIX))
    return segment && segment.at + 4 + PREFIX.length
  }
  if (type === 'png') {
    for (let at = 8; at + 12 <= bytes.length; at += 12 + bytes.readUInt32BE(at)) if (has(at + 4, 'eXIf')) return at + 8
  }
  if (type === 'webp') {
    for (let at = 12; at + 8 <= bytes.length; at += 8 + Math.ceil(bytes.readUInt32LE(at + 4) / 2) * 2)
      if (has(at, 'EXIF')) return at + 8 + (has(at + 8, PREFIX) ? PREFIX.length : 0)
  }
}

/** From 1 to 8. It is 1, upright, if the image does not say. */
export function orientationOf(bytes: Buffer, type: ImageType): number {
  const start = exifAt(bytes, type)
  if (start === undefined || start + 8 > bytes.length) return 1
  const exif = new DataView(bytes.buffer, bytes.byteOffset + start, bytes.length - start)
  const little = exif.getUint16(0) === 0x4949
  const table = exif.getUint32(4, little) + 2
  const end = table > exif.byteLength ? 0 : table + 12 * exif.getUint16(table - 2, little)
  for (let at = table; at + 12 <= Math.min(end, exif.byteLength); at += 12) {
    const value = exif.getUint16(at + 8, little)
    if (exif.getUint16(at, little) === ORIENTATION_TAG && value >= 1 && value <= 8) return value
  }
  return 1
}
