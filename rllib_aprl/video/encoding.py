"""H.264 and GIF files, through the ffmpeg that imageio-ffmpeg brings."""

import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import imageio_ffmpeg
from PIL import Image

from rllib_aprl import files
from rllib_aprl.errors import RunError
from rllib_aprl.video.settings import Size

# With the index first and 4:2:0 colour, every browser can play it as it loads.
_H264 = "-c:v libx264 -crf 28 -preset slow -pix_fmt yuv420p -movflags +faststart -f mp4"
_GIF_FILTER = (
    "fps=20,scale='min(480,iw)':-2:flags=lanczos,split[a][b];"
    "[a]palettegen=max_colors=128[palette];[b][palette]paletteuse=dither=none:diff_mode=rectangle"
)


def encode(frames: Iterable[Image.Image], size: Size, rate: float, path: Path) -> None:
    source = f"-f rawvideo -pix_fmt rgb24 -s {size[0]}x{size[1]} -r {rate} -i pipe:0"
    _ffmpeg([*source.split(), *_H264.split()], path, (frame.tobytes() for frame in frames))


def shrink(source: Path, height: int, path: Path) -> None:
    _ffmpeg(["-i", f"file:{source}", "-vf", f"scale=-2:{height}", *_H264.split()], path)


def to_gif(source: Path, path: Path) -> None:
    _ffmpeg(["-i", f"file:{source}", "-vf", _GIF_FILTER, "-f", "gif"], path)


def _ffmpeg(arguments: list[str], path: Path, feed: Iterable[bytes] = ()) -> None:
    """`file:` keeps ffmpeg from reading a path as an option or an address."""
    with files.file_aside(path) as aside, tempfile.TemporaryFile() as log:
        program = imageio_ffmpeg.get_ffmpeg_exe()
        command = [program, "-y", "-loglevel", "error", *arguments, f"file:{aside}"]
        with subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stderr=log) as process:
            assert process.stdin is not None
            with suppress(BrokenPipeError):  # its log says why
                for chunk in feed:
                    process.stdin.write(chunk)
        if process.returncode:
            log.seek(0)
            raise RunError(f"ffmpeg could not write {path}: {log.read().decode(errors='replace')}")
