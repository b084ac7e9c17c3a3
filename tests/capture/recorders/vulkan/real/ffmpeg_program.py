"""Blurs and then mirrors three frames with FFmpeg's Vulkan filters. Saves their planes in an .npz."""

import subprocess
import sys
import tempfile

import numpy as np

WIDTH, HEIGHT, FRAMES = 128, 96, 3


def main(output: str) -> None:
    with tempfile.NamedTemporaryFile() as video:
        command = (
            f"ffmpeg -v error -nostdin -y -init_hw_device vulkan=vk -filter_hw_device vk"
            f" -f lavfi -i testsrc=s={WIDTH}x{HEIGHT} -frames:v {FRAMES}"
            f" -vf format=yuv444p,hwupload,gblur_vulkan,hflip_vulkan,hwdownload,format=yuv444p -f rawvideo"
        )
        subprocess.run([*command.split(), video.name], check=True)
        planes = np.fromfile(video.name, np.uint8).reshape(FRAMES * 3, HEIGHT, WIDTH)
    if min(plane.std() for plane in planes) < 10:
        sys.exit("FFmpeg wrote a blank plane")
    mirrored = {f"after_mirrored_{i}": plane for i, plane in enumerate(planes)}
    np.savez(output, **mirrored)


if __name__ == "__main__":
    main(sys.argv[1])
