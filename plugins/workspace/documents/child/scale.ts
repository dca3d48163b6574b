// Makes a smaller, upright copy of an image.
import { PhotonImage, resize, SamplingFilter } from '@silvia-odwyer/photon-node'
import { serve } from './serve.ts'

/** `orientation` is EXIF's, from 1 to 8. A `lossless` image stays so if it then fits in `bytes`. */
export type ScaleJob = { data: Uint8Array; orientation: number; side: number; bytes: number; lossless: boolean }
export type Scaled = { data: Uint8Array; type: 'png' | 'jpeg'; width: number; height: number }

const JPEG_QUALITIES = [85, 60, 30]

function upright(image: PhotonImage, orientation: number): PhotonImage {
  if (orientation === 1) return image
  const [width, height] = [image.get_width(), image.get_height()]
  const [mirrored, flipped] = [[2, 3, 7, 8].includes(orientation), [3, 4, 6, 7].includes(orientation)]
  const turned = orientation > 4
  const from = new Uint32Array(image.get_raw_pixels().buffer)
  const to = new Uint32Array(from.length)
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      const [column, row] = [mirrored ? width - 1 - x : x, flipped ? height - 1 - y : y]
      to[turned ? column * height + row : row * width + column] = from[y * width + x]!
    }
  }
  return new PhotonImage(new Uint8Array(to.buffer), turned ? height : width, turned ? width : height)
}

/** JPEG has no transparency, and clear pixels are usually black underneath. */
function onWhite(image: PhotonImage): PhotonImage {
  const pixels = image.get_raw_pixels()
  for (let at = 0; at < pixels.length; at += 4) {
    const alpha = pixels[at + 3]! / 255
    if (alpha < 1) for (let part = at; part < at + 3; part++) pixels[part] = 255 - (255 - pixels[part]!) * alpha
    pixels[at + 3] = 255
  }
  return new PhotonImage(pixels, image.get_width(), image.get_height())
}

function decode(data: Uint8Array): PhotonImage {
  try {
    return PhotonImage.new_from_byteslice(data)
  } catch {
    // The library's own error is only "unreachable".
    throw new Error('its pixels cannot be decoded')
  }
}

void serve(({ data, orientation, side, bytes, lossless }: ScaleJob): Scaled => {
  const original = decode(data)
  const ratio = side / Math.max(original.get_width(), original.get_height())
  const scaled = (length: number): number => Math.max(1, Math.round(length * ratio))
  const small =
    ratio < 1
      ? resize(original, scaled(original.get_width()), scaled(original.get_height()), SamplingFilter.Triangle)
      : original
  const image = upright(small, orientation)
  const size = { width: image.get_width(), height: image.get_height() }
  const png = lossless && image.get_bytes()
  if (png && png.length <= bytes) return { data: png, type: 'png', ...size }
  const opaque = onWhite(image)
  let jpeg!: Uint8Array
  for (const quality of JPEG_QUALITIES) if ((jpeg = opaque.get_bytes_jpeg(quality)).length <= bytes) break
  return { data: jpeg, type: 'jpeg', ...size }
})
